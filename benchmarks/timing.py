"""Times a suite's sides in turns, so that all of them meet the same noise."""

import contextlib
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

import numpy

from benchmarks.contender import Contender, prepare, take_turn
from benchmarks.suites import Suite
from benchmarks.workloads import Side, Sizes, Workload

_SECONDS_PER_TURN = 0.06


@dataclass(frozen=True)
class Row:
    suite: Suite
    workload: Workload
    # For each side, the seconds for one repetition in each round.
    turns: dict[Side, list[float]]

    def seconds(self, side: Side) -> float:
        return statistics.median(self.turns[side])

    def ratios(self, side: Side) -> list[float]:
        pairs = zip(self.turns[side], self.turns[self.suite.ours], strict=True)
        return sorted(theirs / ours for theirs, ours in pairs)

    def ratio_to(self, side: Side) -> float:
        return statistics.median(self.ratios(side))

    @property
    def peer(self) -> Side:
        return min(self.suite.peers, key=self.ratio_to)

    @property
    def ratio(self) -> float:
        return self.ratio_to(self.peer)

    @property
    def strict_ratio(self) -> float:
        return min(map(self.ratio_to, self.suite.strict_peers))

    @property
    def quartiles(self) -> tuple[float, float]:
        ratios = self.ratios(self.peer)
        return ratios[len(ratios) // 4], ratios[-1 - len(ratios) // 4]


def run_suite(suite: Suite, chosen: list[int], seed: int | None, rounds: int) -> Iterator[Row]:
    """Yields a row for each of the suite's workloads whose index is in `chosen`."""
    workloads = suite.workloads(Sizes(seed))
    with contextlib.ExitStack() as stack:
        contenders = {
            side: stack.enter_context(contextlib.closing(Contender(side))) for side in suite.sides
        }
        for index in chosen:
            results = {
                side: it.call(prepare, suite.key, index, seed) for side, it in contenders.items()
            }
            for side, result in results.items():
                check_agreement(workloads[index], side, result, results[suite.peers[0]])
            counts = {side: _repetitions(it) for side, it in contenders.items()}
            turns: dict[Side, list[float]] = {side: [] for side in contenders}
            for _ in range(rounds):
                for side, contender in contenders.items():
                    turns[side].append(contender.call(take_turn, counts[side]))
            yield Row(suite, workloads[index], turns)


def check_agreement(
    workload: Workload, side: Side, actual: numpy.ndarray, expected: numpy.ndarray
) -> None:
    tolerance = workload.tolerance
    if workload.is_random:
        tolerance = 10 / actual.size**0.5  # Several standard errors.
        actual, expected = (numpy.array([x.mean(), x.std()]) for x in (actual, expected))
    error = numpy.linalg.norm(actual - expected) / numpy.linalg.norm(expected).clip(min=1e-30)
    if actual.shape != expected.shape or not error <= tolerance:
        raise RuntimeError(
            f"{workload.name}: {side.name}'s result is off by a relative {error:.1e}"
        )


def _repetitions(contender: Contender) -> int:
    count = 1
    while (seconds := contender.call(take_turn, count)) * count < _SECONDS_PER_TURN / 10:
        count *= 10
    if seconds < 10 * _SECONDS_PER_TURN:  # Early calls still fill caches of memory and code.
        seconds = contender.call(take_turn, count)
    return max(1, round(_SECONDS_PER_TURN / seconds))
