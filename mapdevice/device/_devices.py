"""Counting, choosing and describing devices."""

import operator
from dataclasses import dataclass
from typing import Any

import torch

from mapdevice import _C

Device = torch.device | str | int | None


def device_index(device: Device) -> int:
    """Return the checked index of `device`. None, or no index, means the current device."""
    if isinstance(device, str):
        device = torch.device(device)
    if isinstance(device, torch.device):
        if device.type != "mapdev":
            raise ValueError(f"Expected a mapdev device, but got: {device}")
        device = device.index
    return _C.resolve_device(-1 if device is None else operator.index(device))


def is_available() -> bool:
    """Return True, unless CUDA_VISIBLE_DEVICES hides all devices from --as-cuda."""
    return device_count() > 0


def device_count() -> int:
    """Return the number of devices, which MAPDEV_DEVICES sets."""
    return _C.device_count()


def init() -> None:
    """Start the driver now and not at first use."""
    # Going through a tensor also tells PyTorch, which keeps a flag of its own.
    torch.empty(0, device="mapdev")


def is_initialized() -> bool:
    """Return whether the driver has started in this process."""
    return _C.is_initialized()


def current_device() -> int:
    """Return the index of this thread's current device."""
    return _C.resolve_device(-1)


def _is_negative(device: Device) -> bool:
    return isinstance(device, int) and device < 0


def set_device(device: Device) -> None:
    """Make `device` current for this thread. A negative index does nothing."""
    if not _is_negative(device):
        _C.exchange_device(device_index(device))
        _C.initialize()  # As on CUDA. A DeviceMesh takes it for the sign that a device was chosen.


class device:  # noqa: N801
    """Make `device` current inside a `with` block. A negative index does nothing."""

    def __init__(self, device: Any) -> None:
        self.idx = -1 if _is_negative(device) else device_index(device)
        self._outer: list[int] = []

    def __enter__(self) -> None:
        self._outer.append(_C.exchange_device(self.idx))

    def __exit__(self, *exception: object) -> None:
        outer = self._outer.pop()
        if self.idx >= 0:
            _C.exchange_device(outer)


class device_of(device):  # noqa: N801
    """Make the device of a tensor or storage current, if that is a mapdev device."""

    def __init__(self, obj: torch.Tensor | torch.UntypedStorage) -> None:
        super().__init__(obj.device if obj.device.type == "mapdev" else -1)


def synchronize(device: Device = None) -> None:
    """Wait for all streams of `device`, and raise any error from their kernels."""
    _C.synchronize(device_index(device))


def can_device_access_peer(device: Device, peer_device: Device) -> bool:
    """Return whether a copy between the two needs no trip through the host."""
    return device_index(device) != device_index(peer_device)


@dataclass(frozen=True)
class _DeviceProperties:
    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int
    isa: str


def get_device_name(device: Device = None) -> str:
    """Return the device's name, which includes the instruction set of its kernels."""
    device_index(device)
    return f"mapdev ({_C.selected_isa()})"


def get_device_properties(device: Device = None) -> _DeviceProperties:
    """Return `name`, `major`, `minor`, `total_memory`, `multi_processor_count` and `isa`.

    The processors are the threads.
    """
    index = device_index(device)
    init()
    total = _C.capacity()
    name, (major, minor) = get_device_name(index), get_device_capability(index)
    return _DeviceProperties(name, major, minor, total, torch.get_num_threads(), _C.selected_isa())


def get_device_capability(device: Device = None) -> tuple[int, int]:
    """Return (8, 0). Scripts ask this to choose a dtype, and that is CUDA's first with bfloat16."""
    device_index(device)
    return 8, 0


def get_arch_list() -> list[str]:
    """Return the instruction sets that have kernels and can run here, best first."""
    return _C.usable_isas()


def is_tf32_supported() -> bool:
    """Return False: float32 is always computed in full."""
    return False


def ipc_collect() -> None:
    """Free the tensors that were kept only for other processes, and that those have dropped."""
    if is_initialized():
        _C.collect_loans()
