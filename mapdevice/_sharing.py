"""Sends a device tensor to another process, by value. CUDA shares the memory instead."""

from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.multiprocessing.reductions import reduce_storage

from mapdevice import _C


def register_reducer() -> None:
    # PyTorch takes any tensor apart into its storage, and would ask ours for a file descriptor.
    ForkingPickler.register(torch.UntypedStorage, _reduce)


def _reduce(storage: torch.UntypedStorage) -> Any:
    if storage.device.type != "mapdev":
        return reduce_storage(storage)
    # A queue pickles on a thread of its own, where an error would be lost with the message.
    return _rebuild, (_C.read_storage(storage), storage.device.index)


def _rebuild(contents: bytearray, device: int) -> torch.UntypedStorage:
    on_host = torch.frombuffer(contents, dtype=torch.uint8) if contents else torch.empty(0)
    return on_host.to(torch.device("mapdev", device)).untyped_storage()
