"""Sends a device tensor to another process, by value. CUDA shares the memory instead."""

import ctypes
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.multiprocessing.reductions import reduce_storage

from mapdevice.device import synchronize


def register_reducer() -> None:
    # PyTorch takes any tensor apart into its storage, and would ask ours for a file descriptor.
    ForkingPickler.register(torch.UntypedStorage, _reduce)


def _reduce(storage: torch.UntypedStorage) -> Any:
    if storage.device.type != "mapdev":
        return reduce_storage(storage)
    # A queue pickles on a thread of its own, which does not know the sender's stream.
    synchronize(storage.device)
    on_host = storage.cpu()
    contents = (ctypes.c_char * on_host.nbytes()).from_address(on_host.data_ptr())
    return _rebuild, (bytearray(contents), storage.device.index)


def _rebuild(contents: bytearray, device: int) -> torch.UntypedStorage:
    on_host = torch.frombuffer(contents, dtype=torch.uint8) if contents else torch.empty(0)
    return on_host.to(torch.device("mapdev", device)).untyped_storage()
