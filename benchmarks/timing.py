"""Times one workload in two ways, in turns, so that both meet the same noise."""

import argparse
import statistics
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

import torch

from mapdevice import device as mapdev

# Given a side, such as a device, sets a workload up for it and returns one repetition of it.
Workload = Callable[[str], Callable[[], torch.Tensor]]

_SECONDS_PER_TURN = 0.15
# One library's spinning threads would slow the next one down.
_PAUSE = 0.05


@dataclass(frozen=True)
class Comparison:
    """Seconds for one repetition, in each round."""

    ours: list[float]
    peer: list[float]

    @property
    def ratios(self) -> list[float]:
        return sorted(peer / ours for ours, peer in zip(self.ours, self.peer, strict=True))

    def __str__(self) -> str:
        ratios = self.ratios
        times = (_format_time(statistics.median(side)) for side in (self.ours, self.peer))
        spread = f"{ratios[len(ratios) // 4]:.2f} to {ratios[-1 - len(ratios) // 4]:.2f}"
        return "{:>10} {:>10}".format(*times) + f" {statistics.median(ratios):>7.2f}   {spread}"


def parse_options(command: str, description: str, names: Collection[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=command, description=description)
    parser.add_argument("text", nargs="?", default="", help="run only names that contain this")
    parser.add_argument("--rounds", type=int, default=15, help="turns for each side (default: 15)")
    options = parser.parse_args()
    if options.rounds < 1 or not any(options.text in name for name in names):
        parser.error(f"give at least one round, and part of: {'; '.join(names)}")
    return options


def print_table(
    workloads: dict[str, Workload], sides: tuple[str, str], options: argparse.Namespace
) -> None:
    """`sides` are ours and the peer."""
    threads = torch.get_num_threads()
    print(f"{mapdev.get_device_name()}, torch {torch.__version__}, {threads} threads")
    print(f"{'':<28}{sides[0]:>10} {sides[1]:>10} {'ratio':>7}   quartiles")
    for name, workload in workloads.items():
        if options.text in name:
            print(f"{name:<28}{compare(workload, sides, options.rounds)}", flush=True)


def compare(workload: Workload, sides: tuple[str, str], rounds: int) -> Comparison:
    ours, peer = map(workload, sides)
    actual, expected = ours().cpu().double(), peer().cpu().double()
    error = (actual - expected).norm() / expected.norm()
    if not error < 1e-2:
        raise RuntimeError(f"the results of {sides} differ by a relative {error:.1e}")

    counts = [_repetitions(side) for side in (ours, peer)]
    turns = [(_time(ours, counts[0]), _time(peer, counts[1])) for _ in range(rounds)]
    return Comparison([turn[0] for turn in turns], [turn[1] for turn in turns])


def _repetitions(repeat: Callable[[], object]) -> int:
    _time(repeat, 1)  # This one may compile.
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
