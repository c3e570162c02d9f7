# [15 compiler]
"""The stages that take a kernel from Triton's front end to our C."""

import dataclasses
import hashlib
from pathlib import Path
from typing import Any

from triton._C.libtriton import ir, passes
from triton.backends.compiler import BaseBackend, GPUTarget

from acme_triton import lowering


@dataclasses.dataclass(frozen=True)
class Options:
    """Triton reads these. Kernels are launched with the first three, which mean nothing here."""

    num_warps: int = 4
    num_ctas: int = 1
    num_stages: int = 1
    debug: bool = False
    sanitize_overflow: bool = False
    instrumentation_mode: str = ""
    supported_fp8_dtypes: tuple[str, ...] = ()

    def hash(self) -> str:
        return repr(self)


class Backend(BaseBackend):
    binary_ext = "c"

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return bool(target.backend == "acme")

    def hash(self) -> str:
        """Part of the key of Triton's cache, so that a change to our compiler takes effect."""
        sources = sorted(Path(__file__).parent.glob("*.py"))
        return hashlib.sha256(b"".join(it.read_bytes() for it in sources)).hexdigest()

    def parse_options(self, options: dict[str, Any]) -> Options:
        return Options()

    def add_stages(self, stages: dict[str, Any], options: Options, language: object) -> None:
        stages["ttir"], stages["c"] = self.simplify, self.lower

    def simplify(self, module: Any, metadata: dict[str, Any]) -> Any:
        manager = ir.pass_manager(module.context)
        passes.common.add_inliner(manager)
        passes.common.add_canonicalizer(manager)
        passes.common.add_symbol_dce(manager)
        manager.run(module, "simplify")
        return module

    def lower(self, module: Any, metadata: dict[str, Any]) -> bytes:
        metadata.update(name=module.get_entry_func_name(), shared=0)
        return lowering.lower(module.str_nodebug()).encode()

    def load_dialects(self, context: object) -> None:
        """We add no ops to Triton's own."""

    def get_module_map(self) -> dict[str, Any]:
        return {}

    def get_codegen_implementation(self, options: Options) -> dict[str, Any]:
        return {}

    def pack_metadata(self, metadata: object) -> tuple[()]:
        return ()
