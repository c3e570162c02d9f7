"""Seeds and RNG states. Generators live on the host, so none of this starts the driver."""

from collections.abc import Iterable

import torch

from mapdevice import _C
from mapdevice.device._devices import Device, device_count, device_index

__all__ = [
    "get_rng_state",
    "get_rng_state_all",
    "initial_seed",
    "manual_seed",
    "manual_seed_all",
    "seed",
    "seed_all",
    "set_rng_state",
    "set_rng_state_all",
]

default_generators = tuple(map(_C.default_generator, range(device_count())))


def _generator(device: Device = None) -> torch.Generator:
    return default_generators[device_index(device)]


def get_rng_state(device: Device = "mapdev") -> torch.Tensor:
    """Return the device's RNG state as 16 bytes: the Philox seed, then the offset."""
    return _generator(device).get_state()


def get_rng_state_all() -> list[torch.Tensor]:
    """Return the RNG state of each device."""
    return [generator.get_state() for generator in default_generators[: device_count()]]


def set_rng_state(new_state: torch.Tensor, device: Device = "mapdev") -> None:
    """Restore a state from get_rng_state."""
    _generator(device).set_state(new_state.contiguous())


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    """Restore the states from get_rng_state_all."""
    for index, state in enumerate(new_states):
        set_rng_state(state, index)


def manual_seed(seed: int) -> None:
    """Seed the current device."""
    if device_count():
        _generator().manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    """Seed all devices alike. torch.manual_seed calls this."""
    for generator in default_generators:
        generator.manual_seed(int(seed))


def seed() -> None:
    """Seed the current device from the system's entropy."""
    if device_count():
        _generator().seed()


def seed_all() -> None:
    """Seed all devices alike from the system's entropy."""
    manual_seed_all(default_generators[0].seed())


def initial_seed() -> int:
    """Return the current device's seed."""
    return _generator().initial_seed()
