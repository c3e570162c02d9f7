"""The host reads a non-blocking download that it has not waited for. The checker makes it NaN."""

import sys

import torch

import mapdevice  # noqa: F401

mapdev = torch.get_device_module("mapdev")


def bug() -> float:
    result = torch.ones(1024, device="mapdev").to("cpu", non_blocking=True)
    return result.sum().item()


def fixed() -> float:
    result = torch.ones(1024, device="mapdev").to("cpu", non_blocking=True)
    mapdev.current_stream().synchronize()
    return result.sum().item()


if __name__ == "__main__":
    print(fixed() if sys.argv[1:] == ["fixed"] else bug())
