# [15 launcher]
"""What Triton asks of a device while the program runs."""

import struct
import sys
from typing import Any

from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase


class Launcher:
    """Sorts the arguments of `kernel[grid](...)` into tensors and numbers."""

    def __init__(self, source: Any, metadata: object) -> None:
        self.kinds: list[str] = list(source.signature.values())

    def __call__(self, x: int, y: int, z: int, stream: int, kernel: Any, *rest: Any) -> None:
        tensors, numbers = [], [x, y, z]
        arguments = rest[4:]  # Metadata and hooks come first.
        for kind, value in zip(self.kinds, arguments, strict=True):
            if kind.startswith("*"):
                tensors.append(value)
            elif kind.startswith("fp"):
                numbers += struct.unpack("q", struct.pack("d", value))
            elif kind != "constexpr":
                numbers.append(int(value))
        kernel(tensors, numbers)


# [15 driver]
class Utilities:
    def get_device_properties(self, device: int) -> dict[str, int]:
        return {"max_shared_mem": 0}

    def load_binary(self, name: str, source: bytes, shared: int, device: int) -> tuple[Any, ...]:
        """Returns a module, a function, its registers, its spills and its most threads."""
        from acme.jit import Kernel

        kernel = Kernel(name, source.decode())
        return kernel, kernel, 0, 0, 1024

    def unload_module(self, module: object) -> None:
        """It stays, since a queue or a graph may still hold its launches."""


class Driver(DriverBase):
    launcher_cls, utils = Launcher, Utilities()

    @classmethod
    def is_active(cls) -> bool:
        return "torch.acme" in sys.modules

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("acme", arch="c", warp_size=1)

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int) -> int:
        import torch

        return torch.accelerator.current_stream().stream_id

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("acme", 0)

    def get_benchmarker(self) -> Any:
        raise NotImplementedError("acme's Triton cannot time kernels, so it cannot autotune.")

    def map_python_to_cpp_type(self, ty: str) -> str:
        raise NotImplementedError("acme's Triton cannot compile ahead of time.")

    # [end]
