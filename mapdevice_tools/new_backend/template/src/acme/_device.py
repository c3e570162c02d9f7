# [1 module]
"""The module `torch.acme`. PyTorch looks here for functions with the names that torch.cuda has."""

# [14 hook]
import importlib

# [end]
import torch

# [6 device]
Device = torch.device | str | int | None
# [end]


def is_available() -> bool:
    return True


def device_count() -> int:
    return 1


def current_device() -> int:
    return torch.accelerator.current_device_index()


# [6 device]
def device(which: Device) -> torch.accelerator.device_index:
    """For `with torch.acme.device(...)`, which makes that device the current one."""
    index = torch.device(which).index if isinstance(which, str | torch.device) else which
    return torch.accelerator.device_index(index)
    # [end]


# [7 seeds]
default_generator: torch.Generator = torch.ops.acme.default_generator()


def manual_seed_all(seed: int) -> None:
    default_generator.manual_seed(seed)


def _is_in_bad_fork() -> bool:
    """torch.manual_seed asks this first. Our generator lives on the host, so any process may."""
    return False


def get_rng_state(device: Device = None) -> torch.Tensor:
    return default_generator.get_state()


def set_rng_state(state: torch.Tensor, device: Device = None) -> None:
    default_generator.set_state(state)
    # [end]


# [7 checkpoints]
_initialized = True  # Unless it finds this, a checkpoint does not save the generator's state.


def get_amp_supported_dtype() -> list[torch.dtype]:
    """It is for autocast, but a checkpoint needs it even while that is off."""
    return [torch.float16, torch.bfloat16]
    # [end]


# [8 python]
Stream, Event = torch.Stream, torch.Event
current_stream = torch.accelerator.current_stream
set_stream = torch.accelerator.set_stream
synchronize = torch.accelerator.synchronize
# [end]

# [9 python]
empty_cache = torch.accelerator.empty_cache
mem_get_info = torch.accelerator.get_memory_info


def set_per_process_memory_fraction(fraction: float, device: Device = None) -> None:
    torch.ops.acme.set_memory_fraction(fraction)
    # [end]


# [14 hook]
def is_initialized() -> bool:
    """The compiler asks this before current_device, which we can answer at any time."""
    return True


def __getattr__(name: str) -> object:
    """Inductor asks for this as it starts. It takes seconds to import, so ours waits till then."""
    if name == "Scheduling":
        return importlib.import_module("acme.inductor").Scheduling
    raise AttributeError(f"module 'torch.acme' has no attribute {name!r}")
    # [end]
