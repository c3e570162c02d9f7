"""A tensor is freed, and its memory reused, while a side stream may still be reading it."""

import sys

import torch

import mapdevice  # noqa: F401

mapdev = torch.get_device_module("mapdev")


def bug() -> float:
    side = mapdev.Stream()
    x = torch.ones(1024, device="mapdev")
    side.wait_stream(mapdev.current_stream())
    with mapdev.stream(side):
        total = x.sum()
    del x
    torch.zeros(1024, device="mapdev")
    side.synchronize()
    return total.item()


def fixed() -> float:
    side = mapdev.Stream()
    x = torch.ones(1024, device="mapdev")
    side.wait_stream(mapdev.current_stream())
    with mapdev.stream(side):
        total = x.sum()
    x.record_stream(side)
    del x
    torch.zeros(1024, device="mapdev")
    side.synchronize()
    return total.item()


if __name__ == "__main__":
    print(fixed() if sys.argv[1:] == ["fixed"] else bug())
