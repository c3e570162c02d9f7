"""The caching allocator's statistics and controls, by way of torch.accelerator."""

import os
from typing import Any

import torch

from mapdevice import _C
from mapdevice._units import format_size
from mapdevice.device import _snapshots
from mapdevice.device._devices import Device, device_index, init, is_initialized
from mapdevice.device._pools import (
    MemPool,
    caching_allocator_alloc,
    caching_allocator_delete,
    use_mem_pool,
)
from mapdevice.device._snapshots import memory_snapshot

__all__ = [
    "MemPool",
    "caching_allocator_alloc",
    "caching_allocator_delete",
    "device_memory_used",
    "empty_cache",
    "get_allocator_backend",
    "get_per_process_memory_fraction",
    "host_memory_stats",
    "host_memory_stats_as_nested_dict",
    "list_gpu_processes",
    "max_memory_allocated",
    "max_memory_cached",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_cached",
    "memory_reserved",
    "memory_snapshot",
    "memory_stats",
    "memory_stats_as_nested_dict",
    "memory_summary",
    "reset_accumulated_host_memory_stats",
    "reset_accumulated_memory_stats",
    "reset_max_memory_allocated",
    "reset_max_memory_cached",
    "reset_peak_host_memory_stats",
    "reset_peak_memory_stats",
    "set_per_process_memory_fraction",
    "use_mem_pool",
]

# PyTorch documents these three with the underscore.
_record_memory_history = _snapshots.record_memory_history
_snapshot = _snapshots.snapshot
_dump_snapshot = _snapshots.dump_snapshot


def empty_cache() -> None:
    """Return unused segments to the system. If there are any, this waits for all devices."""
    if is_initialized():
        torch.accelerator.empty_cache()


def memory_stats(device: Device = None) -> dict[str, Any]:
    """Return the statistics of torch.cuda.memory_stats, or none before the driver starts."""
    return torch.accelerator.memory_stats(device_index(device))


def memory_stats_as_nested_dict(device: Device = None) -> dict[str, Any]:
    """Return memory_stats with a level for each part of a name."""
    nested: dict[str, Any] = {}
    for name, value in memory_stats(device).items():
        *groups, last = name.split(".")
        level = nested
        for group in groups:
            level = level.setdefault(group, {})
        level[last] = value
    return nested


def memory_allocated(device: Device = None) -> int:
    """Return the bytes that tensors occupy."""
    return torch.accelerator.memory_allocated(device_index(device))


def max_memory_allocated(device: Device = None) -> int:
    """Return the peak of memory_allocated."""
    return torch.accelerator.max_memory_allocated(device_index(device))


def memory_reserved(device: Device = None) -> int:
    """Return the bytes that the allocator holds, in use or cached."""
    return torch.accelerator.memory_reserved(device_index(device))


def max_memory_reserved(device: Device = None) -> int:
    """Return the peak of memory_reserved."""
    return torch.accelerator.max_memory_reserved(device_index(device))


def reset_peak_memory_stats(device: Device = None) -> None:
    """Set each peak to its current value."""
    torch.accelerator.reset_peak_memory_stats(device_index(device))


def reset_accumulated_memory_stats(device: Device = None) -> None:
    """Set the running totals to zero."""
    torch.accelerator.reset_accumulated_memory_stats(device_index(device))


# The older names.
memory_cached, max_memory_cached = memory_reserved, max_memory_reserved
reset_max_memory_allocated = reset_max_memory_cached = reset_peak_memory_stats


def host_memory_stats_as_nested_dict() -> dict[str, Any]:
    """Return the statistics of pinned memory."""
    return _C.host_memory_stats()


def host_memory_stats() -> dict[str, Any]:
    """Return the statistics of pinned memory, under names such as "allocated_bytes.peak"."""
    flat: dict[str, Any] = {}
    for name, stat in host_memory_stats_as_nested_dict().items():
        parts = stat.items() if isinstance(stat, dict) else ()
        flat |= {f"{name}.{part}": value for part, value in parts} or {name: stat}
    return dict(sorted(flat.items()))


def reset_peak_host_memory_stats() -> None:
    """Set each peak of pinned memory to its current value."""
    _C.reset_peak_host_memory_stats()


def reset_accumulated_host_memory_stats() -> None:
    """Set the running totals of pinned memory to zero."""
    _C.reset_accumulated_host_memory_stats()


def get_allocator_backend() -> str:
    """Return "native", which is CUDA's name for PyTorch's caching allocator."""
    return "native"


def device_memory_used(device: Device = None) -> int:
    """Return the bytes of the device that are in use. No other process can have any."""
    return memory_reserved(device)


def list_gpu_processes(device: Device = None) -> str:
    """Return a table of the device's users, which is this process alone."""
    used = format_size(device_memory_used(device), smallest_unit="B")
    return f"mapdev:{device_index(device)}\nprocess {os.getpid()} uses {used} of device memory"


def mem_get_info(device: Device = None) -> tuple[int, int]:
    """Return the free bytes and the capacity. No more is free than the host has room for."""
    index = device_index(device)
    init()
    return torch.accelerator.get_memory_info(index)


def set_per_process_memory_fraction(fraction: float, device: Device = None) -> None:
    """Let the allocator reserve at most `fraction` of the capacity."""
    if not isinstance(fraction, float):
        raise TypeError("Invalid type for fraction argument, must be `float`")
    _C.set_memory_fraction(device_index(device), fraction)


def get_per_process_memory_fraction(device: Device = None) -> float:
    """Return the share of the capacity that the allocator may reserve."""
    return _C.memory_fraction(device_index(device))


_SUMMARY_ROWS = {
    "allocated_bytes": "Allocated memory",
    "active_bytes": "Active memory",
    "requested_bytes": "Requested memory",
    "reserved_bytes": "Reserved memory",
    "inactive_split_bytes": "Non-releasable memory",
    "allocation": "Allocations",
    "segment": "Reserved segments",
}
_SUMMARY_COLUMNS = {
    "current": "Cur Usage",
    "peak": "Peak Usage",
    "allocated": "Tot Alloc",
    "freed": "Tot Freed",
}


def memory_summary(device: Device = None, abbreviated: bool = False) -> str:
    """Return memory_stats as a table. `abbreviated` leaves out the rows for each pool."""
    stats = memory_stats(device)
    pools = ["all"] if abbreviated else ["all", "large_pool", "small_pool"]
    rows = [["Metric", *_SUMMARY_COLUMNS.values()]]
    for metric, title in _SUMMARY_ROWS.items():
        for pool in pools:
            label = title if pool == "all" else f"  from {pool.replace('_', ' ')}"
            values = (stats.get(f"{metric}.{pool}.{column}", 0) for column in _SUMMARY_COLUMNS)
            rows.append([label, *(_format_cell(metric, value) for value in values)])
    heading = (
        f"Memory summary of mapdev:{device_index(device)}. Out-of-memory errors: "
        f"{stats.get('num_ooms', 0)}. Retries after a flush: {stats.get('num_alloc_retries', 0)}."
    )
    lines = [f"{label:<22}" + "".join(f"{cell:>13}" for cell in cells) for label, *cells in rows]
    return "\n".join([heading, *lines]) + "\n"


def _format_cell(metric: str, value: int) -> str:
    return format_size(value, smallest_unit="B") if metric.endswith("_bytes") else str(value)
