"""Importing this builds and registers the device "toy". It shares nothing with mapdevice."""

import sys
from pathlib import Path

import torch
from torch.utils import cpp_extension


# These are the names that PyTorch looks for in `torch.toy`.
def is_available() -> bool:
    return True


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def synchronize(device: object = None) -> None:
    """Each op has finished by the time that it returns."""


def manual_seed_all(seed: int) -> None:
    """Random ops fall back, and so use the CPU's generator."""


def _is_in_bad_fork() -> bool:
    return False


if (_owner := torch.device("privateuseone").type) != "privateuseone":
    raise ImportError(f"A process has room for one such device, and {_owner!r} has taken it.")
_sources = [str(path) for path in sorted(Path(__file__).parent.glob("*.cpp"))]
cpp_extension.load("toy", _sources, extra_cflags=["-O1"], is_python_module=False)
torch.utils.rename_privateuse1_backend("toy")
torch._register_device_module("toy", sys.modules[__name__])
