"""Lets multiprocessing send tensors and events as handles to the same thing, as CUDA IPC does."""

import threading
import weakref
from multiprocessing.reduction import ForkingPickler
from typing import Any, NoReturn

import torch
from torch.multiprocessing.reductions import reduce_storage

from mapdevice import _C
from mapdevice.device.streams import Event, InterprocessEvent


def register_reducers() -> None:
    # PyTorch takes any tensor apart into its storage, and would ask ours for a file descriptor.
    ForkingPickler.register(torch.UntypedStorage, _reduce_storage)
    ForkingPickler.register(InterprocessEvent, _reduce_event)


def _reduce_storage(storage: torch.UntypedStorage) -> Any:
    if storage.device.type != "mapdev":
        return reduce_storage(storage)
    if storage.nbytes() == 0:
        return _empty_storage, (storage.device.index,)
    try:
        return _open_storage, (_C.share_storage(storage),)
    except (IndexError, RuntimeError) as error:
        # A Queue's thread would print the error and drop the message, and `get` would never return.
        if threading.current_thread().name != "QueueFeederThread":
            raise
        return _raise, (error,)


# By address, so that views of one storage still share it when they come in separate messages.
_received: weakref.WeakValueDictionary[tuple[int, int], torch.UntypedStorage]
_received = weakref.WeakValueDictionary()


def _open_storage(handle: bytes) -> torch.UntypedStorage:
    storage = _C.open_storage(handle)
    return _received.setdefault((storage.data_ptr(), storage.nbytes()), storage)


def _empty_storage(device: int) -> torch.UntypedStorage:
    return torch.UntypedStorage(0, device=torch.device("mapdev", device))


def _raise(error: Exception) -> NoReturn:
    raise type(error)(f"The other process could not send this tensor. {error}")


def _reduce_event(event: InterprocessEvent) -> Any:
    handle = event.ipc_handle()
    return Event.from_ipc_handle, (event.device.index, handle)
