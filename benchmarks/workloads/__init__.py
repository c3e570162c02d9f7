"""What is timed. A workload is set up once for each side, from the same seed."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any


@dataclass(frozen=True)
class Side:
    """One way to run a workload."""

    name: str
    device: str = "cpu"
    compiles: bool = False
    as_cuda: bool = False
    replays: bool = False
    checks_hazards: bool = False
    keeps_memory: bool = False
    uses_numpy: bool = False
    threads: int | None = None
    # More than one make a process group, and share the threads.
    ranks: int = 1
    # Another program than PyTorch, by the name of its module, and what else it needs.
    runtime: str = ""
    needs: tuple[str, ...] = ()

    @property
    def missing(self) -> list[str]:
        return [name for name in (self.runtime, *self.needs) if name and not find_spec(name)]


@dataclass(frozen=True)
class Workload:
    name: str
    # Returns one repetition. The first one's result is compared between the sides.
    prepare: Callable[[Side], Callable[[], Any]]
    # The least that one repetition must compute or move, for its share of the machine's peak.
    # A float64 operation counts twice, since a register holds half as many.
    flops: int = 0
    bytes: int = 0
    tolerance: float = 1e-4
    # Random results agree in their mean and deviation alone.
    is_random: bool = False


class Sizes:
    """Gives each size as it is or, with a seed, another within a third of it.

    That shows whether a ratio belongs to the kernel or to the benchmark's shapes.
    """

    def __init__(self, seed: int | None) -> None:
        self._random = None if seed is None else random.Random(seed)

    def __call__(self, *sizes: int) -> list[int]:
        if self._random is None:
            return list(sizes)
        return [max(1, round(size * self._random.uniform(2 / 3, 4 / 3))) for size in sizes]
