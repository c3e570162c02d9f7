"""Finds the smallest sizes at which a trial still fails, since those point at the cause."""

from collections.abc import Callable

from mapdevice_tools.conformance._checks.trial import Trial

# Just past each power of two. A fault in a vector's tail comes and goes with the size, so a
# bisection alone would stop anywhere.
_RUNGS = (1, *(2**power + 1 for power in range(24)))


def smallest_failing(trial: Trial, fails: Callable[[Trial], bool]) -> Trial:
    """Shrinks one size after another, the largest first. One less in any of them passed."""
    if (resize := trial.resize) is None:
        return trial
    for axis in sorted(range(len(trial.sizes)), key=lambda axis: -trial.sizes[axis]):
        sizes, passing = list(trial.sizes), 0
        while (failing := trial.sizes[axis]) > passing + 1:
            rungs = (rung for rung in _RUNGS if passing < rung < failing)
            sizes[axis] = next(rungs, (passing + failing) // 2)
            if (smaller := resize(tuple(sizes))) and fails(smaller):
                trial = smaller
            else:
                passing = sizes[axis]
    return trial
