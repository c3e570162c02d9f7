"""What the build needs to know of this machine: compiler, Python, PyTorch and instruction sets."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from builder import BuildError
from builder.pytorch import REQUIREMENT, find_pytorch

# For each architecture, best first: the compiler's flags and the /proc/cpuinfo features they need.
ISAS: dict[str, dict[str, tuple[str, set[str]]]] = {
    "x86_64": {
        "avx512": (
            "-mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c -mprefer-vector-width=512",
            {"avx512f", "avx512bw", "avx512dq", "avx512vl"},
        ),
        # The default tuning splits each unaligned 32-byte load in two.
        "avx2": ("-mavx2 -mfma -mf16c -mtune=haswell", {"avx2", "fma", "f16c"}),
        "generic": ("", set()),
    },
    "aarch64": {"neon": ("", set()), "generic": ("", set())},
}


@dataclass(frozen=True)
class Toolchain:
    compiler: str
    ninja: str
    torch: Path
    torch_version: str
    isa_flags: dict[str, str]

    @classmethod
    def detect(cls) -> "Toolchain":
        if sys.platform != "linux" or platform.machine() not in ISAS:
            raise BuildError(
                f"mapdevice builds on Linux for x86-64 and Arm, and this is {platform.platform()}."
            )
        compiler = os.environ.get("CXX") or "c++"
        if not shutil.which(shlex.split(compiler)[0]):
            raise BuildError(f"no C++ compiler {compiler!r}: install g++ or Clang, or set CXX.")
        if not Path(sysconfig.get_path("include"), "Python.h").exists():
            raise BuildError("Python's headers are missing: install them (python3-dev on Debian).")
        search_path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
        ninja = shutil.which("ninja", path=search_path)
        if not ninja:
            raise BuildError("ninja is missing: pip install ninja")
        if not (torch := find_pytorch()):
            raise BuildError(f'PyTorch is missing: pip install "{REQUIREMENT}"')
        return cls(compiler, ninja, torch.folder, torch.version, _choose_isas())

    @cached_property
    def is_clang(self) -> bool:
        command = [*shlex.split(self.compiler), "--version"]
        return b"clang" in subprocess.run(command, capture_output=True, check=False).stdout

    @property
    def tag(self) -> str:
        return f"{sys.implementation.cache_tag}-torch{self.torch_version}"


def _choose_isas() -> dict[str, str]:
    known = ISAS[platform.machine()]
    wanted = os.environ.get("MAPDEV_BUILD_ISAS", "").lower().replace(",", " ").split()
    if wanted == ["all"]:
        wanted = list(known)
    features = set(Path("/proc/cpuinfo").read_text().split())
    best = next(isa for isa, (_, needs) in known.items() if needs <= features)
    wanted = [best if isa == "best" else isa for isa in wanted or ["best", "generic"]]
    for isa in wanted:
        if isa not in known:
            raise BuildError(
                f"MAPDEV_BUILD_ISAS names {isa!r}: use 'all', or any of best, {', '.join(known)}."
            )
    return {isa: f"{known[isa][0]} -DMAPDEV_{isa.upper()}".strip() for isa in wanted}
