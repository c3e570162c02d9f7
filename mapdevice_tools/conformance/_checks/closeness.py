"""Decides whether a device's tensor is right. docs/test/conformance.md states the rule."""

import math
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
THE_CPU = "the CPU"


@dataclass(frozen=True)
class Expected:
    """What the references say of one tensor. The last two cost a call each, so they wait."""

    value: Tensor
    source: str
    in_double: Callable[[], Tensor | None]
    # How far each element moves, for each unit of relative noise in the inputs.
    sensitivity: Callable[[], Tensor | None]


@dataclass(frozen=True)
class Closeness:
    # An element that sums many terms can cancel to nearly nothing, and keeps the terms' rounding
    # errors. So unless the op is elementwise, errors are measured against the largest element.
    elementwise: bool = False
    precision: torch.dtype | None = None  # If the op computes in less than its result's dtype.
    exact: bool = False  # The op moves or selects values, and has nothing to round.
    nan_may_be_infinite: bool = False
    signed_zeros: bool = False
    terms: int = 0  # The length of its sums, if its inputs are not OpInfo's own, which are tame.

    def check(self, name: str, actual: Tensor, expected: Expected) -> bool:
        """Raise if `actual` is wrong. Return whether it can be judged.

        It cannot if half precision's own roundings could explain its distance from double.
        """
        reference, dtype = expected.value, expected.value.dtype
        if not (dtype.is_floating_point or dtype.is_complex):
            if not torch.equal(actual, reference):
                raise _mismatch(name, actual == reference, actual, expected)
            return True
        if self.signed_zeros and not actual.is_complex():
            same = (actual.signbit() == reference.signbit()) | (actual != 0) | (reference != 0)
            if not same.all():
                raise _mismatch(name, same, actual, expected)

        actual, reference = _in_double(actual), _in_double(reference)
        if self.exact:
            same = (actual == reference) | (actual.isnan() & reference.isnan())
            if not same.all():
                raise _mismatch(name, same, actual, expected)
            return True
        if dtype not in HALF and self._is_near(actual, reference, dtype):
            return True
        wide = expected.in_double()
        truth = reference if wide is None else _in_double(wide.to(dtype))
        if wide is not None and dtype == torch.float16:
            # At the edge of the range, one rounding decides between a number and infinity.
            truth = torch.where(truth.isinf() & actual.isfinite(), wide, truth)
        if self._is_near(actual, truth, dtype):
            return True
        noise = self._noise(expected)
        slack = self._effect_of(noise, truth, expected)
        if noise and self._is_near(actual, truth, dtype, slack):
            return True
        slack = slack + CPU_ERRORS_ALLOWED * self._size(reference - truth)
        near = self._near(actual, truth, dtype, slack) | self._near(actual, reference, dtype)
        if near.all():
            return dtype not in HALF or self._is_near(reference, truth, dtype)
        # An op that is made of others rounds between them, and the CPU may just have been lucky.
        if dtype in HALF and self.terms:
            slack = slack + self._effect_of(torch.finfo(dtype).eps, truth, expected)
            if self._is_near(actual, truth, dtype, slack):
                return False
        raise _mismatch(name, near, actual, expected, None if wide is None else truth)

    def _noise(self, expected: Expected) -> float:
        """What correct arithmetic may lose, where the CPU's own error is no guide to that.

        A long sum in single precision loses about the root of its length in roundings, if it adds
        in order as a product's kernel does. The CPU sums in a tree.
        """
        dtype = expected.value.dtype
        noise = 0.0 if dtype.to_real() == torch.float64 else math.sqrt(self.terms) * 2**-23
        return noise if expected.source == THE_CPU else max(noise, torch.finfo(dtype).eps)

    def _effect_of(self, noise: float, truth: Tensor, expected: Expected) -> Tensor:
        """How far that relative noise, in the inputs and in the result, moves the result."""
        sensitivity = expected.sensitivity() if noise else None
        return noise * (self._size(truth) + (0 if sensitivity is None else self._size(sensitivity)))

    def _size(self, values: Tensor) -> Tensor:
        sizes = values.abs().nan_to_num(0, 0, 0)
        return sizes if self.elementwise or not sizes.numel() else sizes.max()

    def _is_near(self, a: Tensor, b: Tensor, dtype: torch.dtype, slack: Tensor | int = 0) -> bool:
        return torch.equal(a, b) or bool(self._near(a, b, dtype, slack).all())

    def _near(self, a: Tensor, b: Tensor, dtype: torch.dtype, slack: Tensor | int = 0) -> Tensor:
        relative, absolute = TOLERANCES.get(self.precision or dtype, (0, 0))
        near = (a - b).abs() <= absolute + relative * self._size(b) + slack
        if near.all():
            return near
        # C leaves open which parts of an overflowed complex number are NaN or infinite.
        if b.is_complex() or self.nan_may_be_infinite:
            return near | ~(a.isfinite() | b.isfinite())
        return near | (a == b) | (a.isnan() & b.isnan())


def terms_of(tensors: list[Tensor]) -> int:
    """No sum over these tensors is longer."""
    return max((tensor.numel() for tensor in tensors), default=0)


def _in_double(tensor: Tensor) -> Tensor:
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def _mismatch(
    name: str, right: Tensor, actual: Tensor, expected: Expected, truth: Tensor | None = None
) -> MismatchError:
    wrong, reference = (~right).nonzero(), expected.value
    index = tuple(wrong[0].tolist())
    exact = "" if truth is None else f", and double precision {truth[index].item():.9g}"
    spec = ".17g" if reference.is_floating_point() or reference.is_complex() else ""
    return MismatchError(
        f"{name} is wrong in {len(wrong)} of {right.numel()} elements. At {list(index)} it is "
        f"{actual[index].item():{spec}}, where {expected.source} has "
        f"{reference[index].item():{spec}}{exact}."
    )
