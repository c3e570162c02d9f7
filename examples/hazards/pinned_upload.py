"""A pinned buffer is filled again while its last contents may still be on their way."""

import sys

import torch

import mapdevice  # noqa: F401

mapdev = torch.get_device_module("mapdev")


def bug() -> float:
    buffer = torch.ones(1024, pin_memory=True)
    batch = buffer.to("mapdev", non_blocking=True)
    buffer.fill_(2)
    return batch.sum().item()


def fixed() -> float:
    buffer = torch.ones(1024, pin_memory=True)
    batch = buffer.to("mapdev", non_blocking=True)
    mapdev.current_stream().record_event().synchronize()
    buffer.fill_(2)
    return batch.sum().item()


if __name__ == "__main__":
    print(fixed() if sys.argv[1:] == ["fixed"] else bug())
