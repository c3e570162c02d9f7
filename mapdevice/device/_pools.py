"""Choosing where memory comes from: private pools, and blocks without a tensor."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from mapdevice import _C
from mapdevice.device import streams
from mapdevice.device._devices import Device, device_index
from mapdevice.device._snapshots import memory_snapshot


class MemPool:
    """Segments that are kept apart from all others, and not released while this object lives."""

    def __init__(
        self, allocator: None = None, use_on_oom: bool = False, no_split: bool = False
    ) -> None:
        if allocator or use_on_oom or no_split:
            raise NotImplementedError("mapdev's pools have no allocator, use_on_oom or no_split")
        self.id = 0, _C.new_pool_id()
        self._owner = _C.PoolOwner(self.id[1])

    def use_count(self) -> int:
        """Return how many pools, graphs and `use_mem_pool` blocks hold it."""
        return _C.pool_owners(self.id[1])

    def snapshot(self, include_traces: bool = True) -> list[dict[str, Any]]:
        """Return its segments."""
        return memory_snapshot(self.id, include_traces)


@contextlib.contextmanager
def use_mem_pool(pool: MemPool, device: Device = None) -> Iterator[None]:
    """Take this thread's allocations on `device` from `pool` inside a `with` block."""
    index, owner = device_index(device), _C.PoolOwner(pool.id[1])
    outer = _C.exchange_chosen_pool(index, pool.id[1])
    try:
        yield
    finally:
        _C.exchange_chosen_pool(index, outer)
        del owner


_raw_blocks: dict[int, torch.Tensor] = {}


def caching_allocator_alloc(
    size: int, device: Device = None, stream: torch.Stream | int | None = None
) -> int:
    """Return the device address of `size` new bytes. `stream` may be a native handle."""
    index = device_index(device)
    if isinstance(stream, int):
        stream = streams.get_stream_from_external(stream, index)
    with streams.stream(stream):
        block = torch.empty(size, dtype=torch.uint8, device=torch.device("mapdev", index))
    _raw_blocks[block.data_ptr()] = block
    return block.data_ptr()


def caching_allocator_delete(mem_ptr: int) -> None:
    """Free what caching_allocator_alloc returned."""
    if _raw_blocks.pop(mem_ptr, None) is None and mem_ptr != 0:
        raise RuntimeError(f"invalid device pointer: {mem_ptr:#x}")
