"""The checks that use a tensor twice: as two arguments of one call, and in two calls."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mapdevice_tools.conformance._checks import quirks, variants
from mapdevice_tools.conformance._checks.arguments import with_defaults
from mapdevice_tools.conformance._checks.comparison import Comparison
from mapdevice_tools.conformance._checks.references import Observation
from mapdevice_tools.conformance._checks.samples import (
    Samples,
    dense_result,
    derive,
    in_place,
    with_out,
)
from mapdevice_tools.conformance._checks.staging import (
    Staged,
    is_dense,
    leaves,
    map_leaves,
    tensors_in,
)
from mapdevice_tools.conformance._checks.trial import MismatchError, Trial, UnsuitableError

# Of each case, unless --samples says otherwise.
ALIASED_SAMPLES, REPEATED_SAMPLES = 12, 4


def aliases(samples: Samples) -> Iterator[Trial]:
    op = samples.op
    # Only an op that takes each element by itself can be sure to read it before it is written.
    may_overwrite = quirks.may_overwrite_inputs(op)

    def suits(trial: Comparison) -> bool:
        first, *rest = trial.args
        is_tensor = is_dense(first) and first.numel() > 0
        return is_tensor and (may_overwrite or any(_is_like(it, first) for it in rest))

    for trial in samples.first(ALIASED_SAMPLES, suits):
        first, *rest = trial.args
        first = variants.offset(first)
        twice = (first, *(first if _is_like(it, first) else it for it in rest))
        has_twin = any(it is first for it in twice[1:])
        if has_twin and quirks.takes_a_tensor_twice(op):
            yield replace(trial, label=f"{trial.label}/twice", args=twice, cpu_error="unsuitable")
        if may_overwrite and has_twin and op.inplace_variant is not None:
            yield replace(in_place(trial, "in-place", op, twice), cpu_error="unsuitable")
            if first.numel() > 1:
                shifted = in_place(trial, "overlapping", op, _overlapping(twice))
                function = partial(_refused_or_copied, shifted.function)
                yield replace(shifted, function=function, cpu_error="unsuitable")
        if may_overwrite and op.supports_out:
            result = dense_result(op, trial)
            for i in (i for i, it in enumerate(trial.args) if _is_like(it, result)):
                args = (*trial.args[:i], variants.offset(trial.args[i]), *trial.args[i + 1 :])
                yield with_out(replace(trial, args=args), f"out-{i}", args[i])


def _is_like(a: Any, b: Any) -> bool:
    return is_dense(a) and is_dense(b) and (a.shape, a.dtype) == (b.shape, b.dtype)


def _overlapping(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """As in `x[1:].add_(x[:-1])`."""
    first = args[0]
    both = torch.cat([first.flatten(), first.flatten()[:1]])
    earlier, later = both[:-1].view(first.shape), both[1:].view(first.shape)
    return (later, *(earlier if it is first else it for it in args[1:]))


def _refused_or_copied(
    function: Callable[..., Any], target: Tensor, *args: Any, **kwargs: Any
) -> Any:
    """The CPU refuses such an overlap. A device that does not must read before it writes."""
    try:
        return function(target, *args, **kwargs)
    except RuntimeError:
        copies = (it.clone() if isinstance(it, Tensor) else it for it in args)
        return function(target, *copies, **kwargs)


def repeats(samples: Samples) -> Iterator[Trial]:
    """Finds a cache whose key leaves out a value, and a kernel that counts on fresh memory."""

    def other_values(tensor: Tensor) -> Tensor | None:
        if not quirks.is_structured(samples.op):
            tensor = tensor.flatten().roll(1).view(tensor.shape)
        if variants.is_inexact(tensor):
            wide = torch.complex128 if tensor.is_complex() else torch.float64
            return (tensor.to(wide) / 2).to(tensor.dtype)
        return tensor

    def other_number(leaf: Any) -> Any:
        return leaf * 0.75 if isinstance(leaf, float | complex) else leaf

    def has_tensors(trial: Comparison) -> bool:
        tensors = tensors_in((trial.args, trial.kwargs))
        return all(map(is_dense, tensors)) and any(it.numel() > 1 for it in tensors)

    def has_numbers(trial: Comparison) -> bool:
        trial = with_defaults(samples.op, trial)
        numbers = (
            it for it in leaves((trial.args, trial.kwargs)) if isinstance(it, float | complex)
        )
        return any(numbers) and all(map(is_dense, tensors_in((trial.args, trial.kwargs))))

    for first in map(Comparison.made_plain, samples.first(REPEATED_SAMPLES, has_tensors)):
        for second in derive(first, "tensors", samples.for_data(first, other_values)):
            yield _SecondCall.of(first, second.made_plain())
    for first in map(Comparison.made_plain, samples.first(REPEATED_SAMPLES, has_numbers)):
        first = with_defaults(samples.op, first)
        args, kwargs = map_leaves(other_number, (first.args, first.kwargs))
        second = replace(first, label=f"{first.label}/numbers", args=args, kwargs=kwargs)
        yield _SecondCall.of(first, replace(second, cpu_error="unsuitable"))


@dataclass
class _SecondCall(Comparison):
    first: Comparison | None = None

    @classmethod
    def of(cls, first: Comparison, second: Comparison) -> "_SecondCall":
        return cls(**vars(second), first=first)

    def observe_tested(self, device: str) -> Observation:
        assert self.first
        earlier = Staged(self.first.args, self.first.kwargs, device)
        try:
            result = self.function(*earlier.args, **earlier.kwargs)
        except Exception:
            raise UnsuitableError from None  # The "values" check reports it.
        kept = [it for it in tensors_in(result) if is_dense(it) and earlier.source_of(it) is None]
        copies = [it.to("cpu", copy=True) for it in kept]
        for tensor in kept:  # The allocator is likely to hand these out for the next results.
            variants.guarded(tensor, 1).to(device)

        # The second call gets the very same tensors, and only their contents change.
        later = Staged(self.args, self.kwargs, device)
        for old, new in zip(earlier.buffers, later.buffers, strict=True):
            old.staged.copy_(new.before)
            old.before, old.arguments = new.before, new.arguments
        same = iter(tensors_in((earlier.args, earlier.kwargs)))
        earlier.args, earlier.kwargs = map_leaves(
            lambda leaf: next(same) if isinstance(leaf, Tensor) else leaf,
            (later.args, later.kwargs),
        )
        observation = self.observe_staged(earlier, device)
        for tensor, copy in zip(kept, copies, strict=True):
            now = tensor.cpu()
            if not ((now == copy) | ((now != now) & (copy != copy))).all():
                raise MismatchError("The second call changes the result of the first.")
        return observation
