"""Every use of PyTorch's private Python API, and every patch, with the reason for each."""

import enum
import functools
import importlib
import warnings
from collections.abc import Callable
from types import ModuleType

import torch
from torch.utils.dlpack import DLDeviceType

from mapdevice._imports import after_import


def register_device_module(name: str, module: ModuleType) -> None:
    """The documented way to add `torch.<name>`, which has no public spelling."""
    torch._register_device_module(name, module)


def stream_from_id(cls: type[torch.Stream], device: int, stream_id: int) -> torch.Stream:
    """torch.Stream wraps an existing stream only by the number of its device type."""
    device_type = torch._C._autograd.DeviceType.PrivateUse1.value
    return torch.Stream.__new__(
        cls, stream_id=stream_id, device_index=device, device_type=device_type
    )


def register_with_compiler_when_loaded() -> None:
    """Dynamo and Inductor take seconds to import, so we wait until a program has done that.

    Inductor can also find a backend through attributes of torch.mapdev. But it looks only once,
    perhaps before we are imported, and takes no cache key that way. Dynamo does not look at all.
    """
    after_import("torch._dynamo", functools.partial(_load, "mapdevice.tracing"))
    after_import("torch._inductor.compile_fx", functools.partial(_load, "mapdevice.inductor"))


def _load(package: str) -> None:
    try:
        importlib.import_module(package)
    except (AttributeError, ImportError) as error:
        # These private interfaces change with each release, which must not stop CPU programs.
        warnings.warn(f"mapdev cannot use torch.compile with this PyTorch: {error}", stacklevel=1)


def apply_patches() -> None:
    _patch_byteswap()
    _patch_dlpack_device()


def _patch_byteswap() -> None:
    """UntypedStorage.byteswap reads its bytes on the host whatever its device, and has no hook.

    torch.load calls it for a file from a machine of the other byte order.
    """
    original: Callable[..., None] = torch.UntypedStorage.byteswap

    @functools.wraps(original)
    def byteswap(self: torch.UntypedStorage, dtype: torch.dtype) -> None:
        if self.device.type != "mapdev":
            original(self, dtype)
            return
        on_host = self.cpu()
        original(on_host, dtype)
        self.copy_(on_host)

    torch.UntypedStorage.byteswap = byteswap  # type: ignore[assignment, method-assign]


def _patch_dlpack_device() -> None:
    """Tensor.__dlpack_device__ knows PrivateUse1 only by a name that no renamed device has."""
    original = torch.Tensor.__dlpack_device__

    @functools.wraps(original)
    def dlpack_device(self: torch.Tensor) -> tuple[enum.IntEnum, int]:
        if self.device.type == "mapdev":
            return DLDeviceType.kDLExtDev, self.device.index
        return original(self)

    torch.Tensor.__dlpack_device__ = dlpack_device  # type: ignore[method-assign]
