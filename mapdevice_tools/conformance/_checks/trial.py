"""A trial is one call of one function, which can be judged on any device."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from mapdevice_tools.conformance._checks.staging import Staged, describe


class MismatchError(AssertionError):
    """The device did something else than it should."""


class CpuFailsError(Exception):
    """The CPU does not pass this trial, so it cannot be held against the device."""


class NoReferenceError(CpuFailsError):
    """The CPU cannot even run the sample, so the device was not tried."""


class UnsuitableError(Exception):
    """The function does not take the inputs that the trial derived from a sample."""


@dataclass
class Trial(ABC):
    label: str  # Unique within the case: the sample's number, and the variant.
    function: Callable[..., Any]
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)

    @abstractmethod
    def run(self, device: str) -> None:
        """Raise if the device fails."""

    @property
    def provokes_errors(self) -> bool:
        """Whether the device may pass by raising one, which on CUDA can leave it unusable."""
        return False

    def arguments(self, device: str) -> tuple[tuple[Any, ...], dict[str, Any]]:
        staged = Staged(self.args, self.kwargs, device)
        return staged.args, staged.kwargs

    def __str__(self) -> str:
        return describe(self.args, self.kwargs)


def synchronize(device: str) -> None:
    """Wait for the device, so that a late error or crash falls on the trial that caused it."""
    parsed = torch.device(device)
    if wait := getattr(getattr(torch, parsed.type, None), "synchronize", None):
        wait(parsed) if parsed.index else wait()


def explain(error: BaseException) -> str:
    is_ours = isinstance(error, MismatchError | CpuFailsError)
    text = str(error).strip() if is_ours else f"{type(error).__name__}: {str(error).strip()}"
    return text if len(text) <= 600 else f"{text[:600]}..."
