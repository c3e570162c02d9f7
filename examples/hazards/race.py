"""A side stream reads a tensor that the default stream may not have written yet."""

import sys

import torch

import mapdevice  # noqa: F401

mapdev = torch.get_device_module("mapdev")


def bug() -> float:
    side = mapdev.Stream()
    x = torch.ones(1024, device="mapdev")
    with mapdev.stream(side):
        return x.sum().item()


def fixed() -> float:
    side = mapdev.Stream()
    x = torch.ones(1024, device="mapdev")
    side.wait_stream(mapdev.current_stream())
    with mapdev.stream(side):
        return x.sum().item()


if __name__ == "__main__":
    print(fixed() if sys.argv[1:] == ["fixed"] else bug())
