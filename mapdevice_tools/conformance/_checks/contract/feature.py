"""Features and their promises, and the means that all of them test with."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

from mapdevice_tools.conformance._checks.trial import (
    AbsentError,
    MismatchError,
    Trial,
    UnsuitableError,
    explain,
    synchronize,
)

BOOK = "docs/book"
Check = Callable[[torch.device], object]

# How the defaults of PyTorch's interfaces say that a backend has not replaced them.
_LACKS = re.compile(r"doesn't support|does not support|not implemented|You should (register|over)")


class Feature:
    """The device has it if `probe` returns."""

    def __init__(self, name: str, chapter: str, probe: Check) -> None:
        self.name, self.probe = name, probe
        self.link = f"{BOOK}/{chapter}.md"
        self.promises: list[Promise] = []

    def promise(self, check: Check) -> Check:
        """Its docstring says what must hold."""
        self.promises.append(Promise("promise", check, feature=self))
        return check


@dataclass
class Promise(Trial):
    feature: Feature | None = None

    @property
    def name(self) -> str:
        assert self.feature
        return f"runtime.{self.feature.name}.{self.function.__name__}"

    def run(self, device: str) -> None:
        assert self.feature
        see = f"See {self.feature.link}"
        try:
            parsed = _select(device)
            self.feature.probe(parsed)
        except Exception as error:
            raise AbsentError(f"{explain(error)}\n{see}") from error
        try:
            self.function(parsed)
            synchronize(device)
        except UnsuitableError:
            raise
        except Exception as error:
            is_absent = isinstance(error, AbsentError | NotImplementedError)
            if is_absent or (not isinstance(error, MismatchError) and _LACKS.search(str(error))):
                raise AbsentError(f"{explain(error)}\n{see}") from error
            promise = " ".join(str(self.function.__doc__).split())
            raise MismatchError(f"{explain(error)}\nThe promise: {promise}\n{see}") from error

    def rehearse(self) -> None:
        """No reference takes part."""


def _select(device: str) -> torch.device:
    """With its index, and made current, as streams and statistics are those of the current one."""
    try:
        parsed = torch.empty(0, device=device).device
    except NotImplementedError:  # A backend has a name before it has tensors.
        parsed = torch.device(device)
    if parsed.index:
        torch.accelerator.set_device_index(parsed.index)
    return parsed


def require_accelerator(device: torch.device) -> None:
    accelerator = torch.accelerator.current_accelerator()
    if accelerator is None or accelerator.type != device.type:
        raise AbsentError(f"{device.type} is not this process's accelerator.")


def module_of(device: torch.device) -> Any:
    return torch.get_device_module(device)


def wait_for(device: torch.device) -> None:
    synchronize(str(device))


def expect(holds: object, complaint: str) -> None:
    if not holds:
        raise MismatchError(complaint)


def expect_equal(actual: Tensor, expected: Tensor | float, what: str, tolerance: float = 0) -> None:
    """`tolerance` is relative to the largest element."""
    ours = actual.detach().cpu()
    wanted = (
        expected.detach().cpu() if isinstance(expected, Tensor) else torch.full_like(ours, expected)
    )
    expect(
        ours.shape == wanted.shape,
        f"{what} has the shape {list(ours.shape)}, not {list(wanted.shape)}.",
    )
    if tolerance:
        right = (ours.double() - wanted.double()).abs() <= tolerance * wanted.double().abs().max()
    else:
        expect(
            ours.dtype == wanted.dtype, f"{what} has the dtype {ours.dtype}, not {wanted.dtype}."
        )
        right = ours == wanted
    if not right.all():
        index = tuple((~right).nonzero()[0].tolist())
        raise MismatchError(
            f"{what} is {ours[index].item()} at {list(index)}, where it should be "
            f"{wanted[index].item()}."
        )


def expect_error(call: Callable[[], object], complaint: str) -> Exception:
    try:
        call()
    except Exception as error:
        return error
    raise MismatchError(complaint)


def numbers(*shape: int, seed: int = 0) -> Tensor:
    """On the CPU. They are sixteenths between -2 and 2, which every floating dtype holds."""
    return torch.randint(-32, 33, shape, generator=torch.Generator().manual_seed(seed)) / 16


def filled(value: float, device: torch.device, size: int = 4099) -> Tensor:
    """One that is ready for every stream."""
    tensor = torch.full((size,), float(value)).to(device)
    wait_for(device)
    return tensor


def delay(device: torch.device) -> None:
    """Keeps the current stream busy for some 50 ms, so that what does not wait comes too soon."""
    matrix = _slow_operand(device)
    for _ in range(10):
        torch.mm(matrix, matrix)


@cache
def _slow_operand(device: torch.device) -> Tensor:
    """Its square takes 5 ms or more, which is far longer than to launch it."""
    size = 64
    while True:
        matrix, seconds = torch.ones(size, size).to(device), []
        for _ in range(3):  # The first may load the kernel, and any may be interrupted.
            start = time.perf_counter()
            torch.mm(matrix, matrix)[0, 0].item()
            seconds.append(time.perf_counter() - start)
        if min(seconds) >= 0.005 or size > 8000:
            return matrix
        size = size * 3 // 2
