"""Decides whether a device's tensor is right. docs/conformance.md states the rule."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from mapdevice_tools.conformance._checks.trial import MismatchError

HALF = (torch.float16, torch.bfloat16, torch.complex32)

# (relative, absolute), as in torch.testing.assert_close, except that its tolerance for double
# precision would admit a result computed in single. Other dtypes must be equal.
TOLERANCES = {
    torch.float16: (1e-3, 1e-5),
    torch.bfloat16: (1.6e-2, 1e-5),
    torch.float32: (1.3e-6, 1e-5),
    torch.float64: (1e-9, 1e-9),
    torch.complex32: (1e-3, 1e-5),
    torch.complex64: (1.3e-6, 1e-5),
    torch.complex128: (1e-9, 1e-9),
}

# How many times the CPU's own rounding error a device may add.
CPU_ERRORS_ALLOWED = 4


@dataclass(frozen=True)
class Closeness:
    # An element that sums many terms can cancel to nearly nothing, and keeps the terms' rounding
    # errors. So unless the op is elementwise, errors are measured against the largest element.
    elementwise: bool = False
    precision: torch.dtype | None = None  # If the op computes in less than its result's dtype.
    exact: bool = False  # The op moves or selects values, and has nothing to round.
    nan_may_be_infinite: bool = False

    def check(
        self, name: str, actual: Tensor, cpu: Tensor, wide: Callable[[], Tensor | None]
    ) -> bool:
        """Raise if `actual` is wrong. Return whether it passes only because the CPU is no better.

        `wide` gives the CPU's result in double precision, if there is one.
        """
        dtype = cpu.dtype
        if not (dtype.is_floating_point or dtype.is_complex):
            if not torch.equal(actual, cpu):
                raise _mismatch(name, actual == cpu, actual, cpu, None)
            return False

        actual, cpu = _in_double(actual), _in_double(cpu)
        if self.exact:
            same = (actual == cpu) | (actual.isnan() & cpu.isnan())
            if not same.all():
                raise _mismatch(name, same, actual, cpu, None)
            return False
        if dtype not in HALF and (torch.equal(actual, cpu) or self._near(actual, cpu, dtype).all()):
            return False
        truth = wide()
        if truth is None:
            near = self._near(actual, cpu, dtype)
        else:
            truth = _in_double(truth.to(dtype))
            if torch.equal(actual, truth) or self._near(actual, truth, dtype).all():
                return False
            slack = CPU_ERRORS_ALLOWED * self._size(cpu - truth)
            near = self._near(actual, truth, dtype, slack) | self._near(actual, cpu, dtype)
        if not near.all():
            raise _mismatch(name, near, actual, cpu, truth)
        return dtype in HALF and truth is not None and not self._near(cpu, truth, dtype).all()

    def _size(self, values: Tensor) -> Tensor:
        sizes = values.abs().nan_to_num(0, 0, 0)
        return sizes if self.elementwise or not sizes.numel() else sizes.max()

    def _near(self, a: Tensor, b: Tensor, dtype: torch.dtype, slack: Tensor | int = 0) -> Tensor:
        relative, absolute = TOLERANCES.get(self.precision or dtype, (0, 0))
        near = (a - b).abs() <= absolute + relative * self._size(b) + slack
        # C leaves open which parts of an overflowed complex number are NaN or infinite.
        if b.is_complex() or self.nan_may_be_infinite:
            return near | ~(a.isfinite() | b.isfinite())
        return near | (a == b) | (a.isnan() & b.isnan())


def _in_double(tensor: Tensor) -> Tensor:
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def _mismatch(
    name: str, right: Tensor, actual: Tensor, cpu: Tensor, truth: Tensor | None
) -> MismatchError:
    wrong = (~right).nonzero()
    index = tuple(wrong[0].tolist())
    exact = "" if truth is None else f", and double precision {truth[index].item():.9g}"
    spec = ".17g" if cpu.is_floating_point() or cpu.is_complex() else ""
    return MismatchError(
        f"{name} is wrong in {len(wrong)} of {right.numel()} elements. At {list(index)} it is "
        f"{actual[index].item():{spec}}, where the CPU has {cpu[index].item():{spec}}{exact}."
    )
