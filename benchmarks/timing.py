"""Times one workload on mapdev and on the CPU, in turns, so that both meet the same noise."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

from mapdevice import device as mapdev

# Given a device, sets a workload up there and returns one repetition of it.
Workload = Callable[[str], Callable[[], torch.Tensor]]

_SECONDS_PER_TURN = 0.15
# One library's spinning threads would slow the next one down.
_PAUSE = 0.05


@dataclass(frozen=True)
class Comparison:
    """Seconds for one repetition, in each round."""

    ours: list[float]
    cpu: list[float]

    @property
    def ratios(self) -> list[float]:
        return sorted(cpu / ours for ours, cpu in zip(self.ours, self.cpu, strict=True))

    def __str__(self) -> str:
        ratios = self.ratios
        times = (_format_time(statistics.median(side)) for side in (self.ours, self.cpu))
        spread = f"{ratios[len(ratios) // 4]:.2f} to {ratios[-1 - len(ratios) // 4]:.2f}"
        return "{:>10} {:>10}".format(*times) + f" {statistics.median(ratios):>7.2f}   {spread}"


def compare(workload: Workload, rounds: int) -> Comparison:
    ours, cpu = workload("mapdev"), workload("cpu")
    actual, expected = ours().cpu().double(), cpu().double()
    error = (actual - expected).norm() / expected.norm()
    if not error < 1e-2:
        raise RuntimeError(f"mapdev's result differs from the CPU's by a relative {error:.1e}")

    counts = [_repetitions(side) for side in (ours, cpu)]
    turns = [(_time(ours, counts[0]), _time(cpu, counts[1])) for _ in range(rounds)]
    return Comparison([turn[0] for turn in turns], [turn[1] for turn in turns])


def _repetitions(repeat: Callable[[], object]) -> int:
    count = 1
    while (seconds := _time(repeat, count)) * count < _SECONDS_PER_TURN / 10:
        count *= 10
    return max(2, round(_SECONDS_PER_TURN / seconds))


def _time(repeat: Callable[[], object], count: int) -> float:
    time.sleep(_PAUSE)
    start = time.perf_counter()
    for _ in range(count):
        repeat()
    mapdev.synchronize()
    return (time.perf_counter() - start) / count


def _format_time(seconds: float) -> str:
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"
