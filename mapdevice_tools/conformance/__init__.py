"""`mapdevice conformance`: PyTorch's op, module and optimizer databases, run on any device.

The command's own process never loads PyTorch. It hands cases to workers (`_runner`), which judge
them (`_checks`), and it writes up their results (`_reports`). `_programs` applies the same
judgement to a user's program.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from mapdevice_tools.conformance._records import Case

if TYPE_CHECKING:
    from mapdevice_tools.conformance._checks.trial import Trial

__all__ = ["load_call", "load_trial"]


def load_trial(op: str, dtype: str, check: str, label: str, *, seed: int = 0) -> "Trial":
    """Return the trial that a failure names.

    `trial.run(device)` repeats it, and raises if it fails. `trial.arguments(device)` returns the
    positional and keyword arguments that it gives to `trial.function`.
    """
    from mapdevice_tools.conformance._checks.catalogue import find_trial

    return find_trial(Case(op, dtype, check), label, seed)


def load_call(path: str | Path) -> "Trial":
    """Return the call that `mapdevice compare` saved, as a trial like those of `load_trial`."""
    from mapdevice_tools.conformance._programs import calls

    return calls.load_call(path)
