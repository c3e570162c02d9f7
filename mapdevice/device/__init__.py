"""`torch.mapdev`: the names, arguments and errors of `torch.cuda`."""

from torch import OutOfMemoryError

from mapdevice import _C
from mapdevice.device import amp, memory, random, streams
from mapdevice.device._devices import (
    can_device_access_peer,
    current_device,
    device,
    device_count,
    device_of,
    get_device_name,
    get_device_properties,
    init,
    is_available,
    is_initialized,
    set_device,
    synchronize,
)
from mapdevice.device.amp import get_amp_supported_dtype, is_bf16_supported
from mapdevice.device.memory import (
    empty_cache,
    get_per_process_memory_fraction,
    max_memory_allocated,
    max_memory_reserved,
    mem_get_info,
    memory_allocated,
    memory_reserved,
    memory_stats,
    memory_summary,
    reset_accumulated_memory_stats,
    reset_peak_memory_stats,
    set_per_process_memory_fraction,
)
from mapdevice.device.random import (
    default_generators,
    get_rng_state,
    get_rng_state_all,
    initial_seed,
    manual_seed,
    manual_seed_all,
    seed,
    seed_all,
    set_rng_state,
    set_rng_state_all,
)
from mapdevice.device.streams import (
    Event,
    Stream,
    StreamContext,
    current_stream,
    default_stream,
    set_stream,
    stream,
)

__all__ = [
    "Event",
    "OutOfMemoryError",
    "Stream",
    "StreamContext",
    "amp",
    "can_device_access_peer",
    "current_device",
    "current_stream",
    "default_generators",
    "default_stream",
    "device",
    "device_count",
    "device_of",
    "empty_cache",
    "fallback_counts",
    "get_amp_supported_dtype",
    "get_device_name",
    "get_device_properties",
    "get_per_process_memory_fraction",
    "get_rng_state",
    "get_rng_state_all",
    "init",
    "initial_seed",
    "is_available",
    "is_bf16_supported",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "memory_summary",
    "random",
    "reset_accumulated_memory_stats",
    "reset_fallback_counts",
    "reset_peak_memory_stats",
    "seed",
    "seed_all",
    "set_device",
    "set_per_process_memory_fraction",
    "set_rng_state",
    "set_rng_state_all",
    "set_stream",
    "stream",
    "streams",
    "synchronize",
]


def fallback_counts() -> dict[str, int]:
    """Return how often each op has run on the CPU for want of a kernel, by name."""
    return _C.fallback_counts()


def reset_fallback_counts() -> None:
    """Forget the counts."""
    _C.reset_fallback_counts()


# PyTorch looks up the names below on every device module.
_lazy_init = _C.initialize
_is_in_bad_fork = _C.in_bad_fork


def __getattr__(name: str) -> bool:
    # Checkpointing saves the RNG state only if this is true. It is computed, as C++ can change it.
    if name == "_initialized":
        return is_initialized()
    raise AttributeError(f"module 'torch.mapdev' has no attribute {name!r}")
