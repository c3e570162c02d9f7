"""A trial is one call of one function, which can be judged on any device."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch

from mapdevice_tools.conformance._checks.staging import Staged, describe
from mapdevice_tools.conformance._records import Case, Catalogue

Sizes = tuple[int, ...]


class MismatchError(AssertionError):
    """The device did something else than it should."""


class UnjudgedError(Exception):
    """No reference can say whether the device is right."""


class AbsentError(Exception):
    """The device lacks something that a backend may do without."""


class UnsuitableError(Exception):
    """The function does not take the inputs that the trial derived from a sample."""


@dataclass
class Trial(ABC):
    label: str  # Unique within the case: the sample's number, the variant, and "@" and the sizes.
    function: Callable[..., Any]
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    distrust: int = 0  # How many of the references cannot be asked.
    is_optional: bool = False  # A device that raises lacks it, and is not wrong.
    resize: Callable[[Sizes], "Trial | None"] | None = None  # The same trial at other sizes.

    @abstractmethod
    def run(self, device: str) -> None:
        """Raise if the device fails."""

    def rehearse(self) -> None:
        """Do all that `run` does on the CPU, whatever the device."""
        self.run("cpu")

    @property
    def sizes(self) -> Sizes:
        return _sizes_in(self.label)

    def with_label(self, label: str) -> "Trial | None":
        """This trial at the sizes in `label`, if the rest of that is its own."""
        if label == self.label:
            return self
        is_kin = label.partition("@")[0] == self.label.partition("@")[0]
        if self.resize and is_kin and len(_sizes_in(label)) == len(self.sizes):
            return self.resize(_sizes_in(label))
        return None

    @property
    def provokes_errors(self) -> bool:
        """Whether the device may pass by raising one, which on CUDA can leave it unusable."""
        return False

    def arguments(self, device: str) -> tuple[tuple[Any, ...], dict[str, Any]]:
        staged = Staged(self.args, self.kwargs, device)
        return staged.args, staged.kwargs

    def __str__(self) -> str:
        return describe(self.args, self.kwargs)


class Suite(Protocol):
    """Where cases come from."""

    def list_cases(self) -> Catalogue: ...

    def trials_of(self, case: Case) -> Iterator[Trial]: ...


def label_with_sizes(name: str, sizes: Sizes) -> str:
    return f"{name}@{'x'.join(map(str, sizes))}"


def _sizes_in(label: str) -> Sizes:
    return tuple(map(int, re.findall(r"\d+", label.partition("@")[2])))


def synchronize(device: str) -> None:
    """Wait for the device, so that a late error or crash falls on the trial that caused it."""
    parsed = torch.device(device)
    if wait := getattr(getattr(torch, parsed.type, None), "synchronize", None):
        wait(parsed) if parsed.index else wait()


def explain(error: BaseException) -> str:
    is_ours = isinstance(error, MismatchError | UnjudgedError | AbsentError)
    text = str(error).strip() if is_ours else f"{type(error).__name__}: {str(error).strip()}"
    return text if is_ours or len(text) <= 600 else f"{text[:600]}..."
