"""A sum starts from whatever its memory held before, which in a fresh process is zeros."""

import sys

import torch

import mapdevice  # noqa: F401

mapdev = torch.get_device_module("mapdev")


def bug() -> float:
    total = torch.empty(1024, device="mapdev")
    total += 1
    return total.sum().item()


def fixed() -> float:
    total = torch.zeros(1024, device="mapdev")
    total += 1
    return total.sum().item()


if __name__ == "__main__":
    print(fixed() if sys.argv[1:] == ["fixed"] else bug())
