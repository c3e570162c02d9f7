"""Host code follows a device pointer. This one ends the process, with or without the checker."""

import ctypes
import sys

import torch

import mapdevice  # noqa: F401

mapdev = torch.get_device_module("mapdev")


def bug() -> float:
    x = torch.full((256,), 1024.0, device="mapdev")
    return ctypes.c_float.from_address(x[3].data_ptr()).value


def fixed() -> float:
    x = torch.full((256,), 1024.0, device="mapdev").cpu()
    return ctypes.c_float.from_address(x[3].data_ptr()).value


if __name__ == "__main__":
    print(fixed() if sys.argv[1:] == ["fixed"] else bug())
