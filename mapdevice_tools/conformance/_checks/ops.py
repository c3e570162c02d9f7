"""The checks that take an OpInfo entry's samples at their own sizes."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mapdevice_tools.conformance._checks import quirks, variants
from mapdevice_tools.conformance._checks.comparison import Comparison
from mapdevice_tools.conformance._checks.compiled import Compiled
from mapdevice_tools.conformance._checks.errors import ErrorInputs
from mapdevice_tools.conformance._checks.samples import (
    Change,
    Samples,
    dense_result,
    derive,
    in_place,
    with_out,
)
from mapdevice_tools.conformance._checks.staging import is_dense, map_leaves, tensors_in
from mapdevice_tools.conformance._checks.trial import Trial

# Of each case, unless --samples says otherwise. Each takes a run of the C++ compiler.
COMPILED_SAMPLES, COMPILED_GRADIENTS = 3, 1
ZEROED_SAMPLES, FEW_SAMPLES = 12, 3


def values(samples: Samples) -> Iterator[Trial]:
    return samples.plain()


def layouts(samples: Samples) -> Iterator[Trial]:
    expanded = partial(variants.expanded, keep=2 if quirks.is_algorithm(samples.op) else 0)
    for trial in samples.plain():
        yield from derive(trial, "strided", variants.strided)
        yield from derive(trial, "offset", variants.offset)
        yield from derive(trial, "expanded", samples.for_data(trial, expanded))
        yield from derive(trial, "channels-last", variants.channels_last)
        yield from derive(trial, "conjugate", variants.conjugate)
    # A quick path may be for dense tensors in any order, or may look at one argument alone.
    for trial in samples.first(FEW_SAMPLES, _has_a_matrix):
        yield from derive(trial, "transposed", variants.transposed)
        yield from derive(trial, "channels-last-offset", variants.channels_last_at_an_offset)
        tensors = tensors_in((trial.args, trial.kwargs))
        for i, tensor in enumerate(tensors[:3] if len(tensors) > 1 else ()):
            yield from derive(trial, f"transposed-{i}", _only(tensor, variants.transposed))
            yield from derive(trial, f"offset-{i}", _only(tensor, variants.offset))


def _has_a_matrix(trial: Comparison) -> bool:
    return any(is_dense(it) and sum(n > 1 for n in it.shape) > 1 for it in tensors_in(trial.args))


def _only(chosen: Tensor, change: Change) -> Change:
    return lambda tensor: change(tensor) if tensor is chosen else None


def extremes(samples: Samples) -> Iterator[Trial]:
    op = samples.op
    for trial in samples.plain():
        trial = replace(trial, function=quirks.mending_rows(op, trial.function))
        if not quirks.is_algorithm(op):
            yield from non_finite(samples, trial)
        first = next(iter(tensors_in(trial.args)), None)
        if first is not None and first.numel() and quirks.takes_empty_input(op):
            for dim, name in [(0, "empty-first"), (-1, "empty-last")][: first.ndim]:
                emptied = partial(variants.emptied, dim=dim, size=first.shape[dim])
                yield from derive(trial, name, emptied, cpu_error="refusal")


def non_finite(samples: Samples, trial: Comparison) -> Iterator[Comparison]:
    op = samples.op
    if quirks.takes_nan(op):
        function = quirks.keeping_nan(op, trial.function)
        yield from _poison(samples, replace(trial, function=function), "nan", [math.nan])
    if quirks.takes_infinity(op, trial.kwargs):
        closeness = replace(trial.closeness, nan_may_be_infinite=quirks.cancels_infinities(op))
        yield from _poison(
            samples, replace(trial, closeness=closeness), "inf", [math.inf, -math.inf]
        )


def _poison(
    samples: Samples, trial: Comparison, name: str, values: list[float]
) -> Iterator[Comparison]:
    # Other ops spread each such value, and would be left with no finite result.
    share = 0.4 if samples.is_elementwise else 0.02
    chooser = samples.sampling.chooser(trial.label, name)
    spares_others = quirks.masks_with_zeros(samples.op, trial.kwargs)

    def poisoned(tensor: Tensor) -> Tensor | None:
        is_spared = spares_others and tensor is not trial.args[0]
        return None if is_spared else variants.poisoned(tensor, values, share, chooser)

    return derive(trial, name, poisoned)


def zeros(samples: Samples) -> Iterator[Trial]:
    """A zero's sign shows in a later division, so it is compared where IEEE 754 fixes it."""

    def negative_zero(leaf: Any) -> Any:
        return -0.0 if isinstance(leaf, float) else leaf

    for trial in samples.at_most(ZEROED_SAMPLES).plain():
        signed = quirks.fixes_signs_of_zeros(samples.op)
        trial = replace(trial, closeness=replace(trial.closeness, signed_zeros=signed))
        chooser = samples.sampling.chooser(trial.label, "zeros")
        yield from derive(trial, "some", partial(variants.zeroed, chooser=chooser))
        yield from derive(trial, "negative", partial(variants.zeroed, chooser=None))
        if trial.closeness.exact and signed and float in map(type, trial.args):
            args = tuple(map(negative_zero, trial.args))
            yield replace(trial, label=f"{trial.label}/number", args=args, cpu_error="unsuitable")


def out(samples: Samples) -> Iterator[Trial]:
    for trial in samples.plain():
        if (result := dense_result(samples.op, trial)) is not None:
            steps = {"dense": 1, "strided": 2, "resized": None}
            if quirks.restrides_out(samples.op, trial):
                del steps["strided"]
            for name, step in steps.items():
                yield with_out(trial, name, map_leaves(partial(variants.as_out, step=step), result))


def inplace(samples: Samples) -> Iterator[Trial]:
    for trial in samples.plain():
        first, *rest = trial.args
        if is_dense(first):
            for name, arrange in {"dense": variants.offset, "strided": variants.strided}.items():
                yield in_place(trial, name, samples.op, (arrange(first), *rest))


def gradients(samples: Samples) -> Iterator[Trial]:
    for trial, differentiate in samples.differentiable():
        yield (plain := replace(trial, function=partial(differentiate, None, samples.op)))
        # Kernels treat layouts alike in every dtype, and backward passes are slow.
        if samples.dtype in (torch.float32, torch.complex64):
            trial = replace(trial, function=partial(differentiate, _spread, samples.op))
            yield from derive(trial, "strided", variants.strided)
            yield from derive(trial, "channels-last", variants.channels_last)
            yield from _with_one_gradient(plain)
            # `sum().backward()` sends a gradient whose strides are all zero.
            function = partial(differentiate, _repeated, samples.op)
            yield replace(plain, label=f"{plain.label}/of-a-sum", function=function)


def _with_one_gradient(trial: Comparison) -> Iterator[Comparison]:
    """A backward kernel is told which gradients are wanted, as a first or a frozen layer shows."""
    wanted = [it for it in tensors_in((trial.args, trial.kwargs)) if it.requires_grad]
    # A canonical form takes the first gradient for the input's.
    for i, kept in enumerate(wanted[:3] if len(wanted) > 1 and not trial.canonical else ()):

        def frozen(leaf: Any, kept: Tensor = kept) -> Any:
            return leaf.detach() if isinstance(leaf, Tensor) and leaf is not kept else leaf

        args, kwargs = map_leaves(frozen, (trial.args, trial.kwargs))
        label = f"{trial.label}/only-{i}"
        yield replace(trial, label=label, args=args, kwargs=kwargs, cpu_error="unsuitable")


def _repeated(tensor: Tensor) -> Tensor:
    return torch.tensor(0.75, dtype=tensor.dtype).to(tensor.device).expand(tensor.shape)


def _spread(tensor: Tensor) -> Tensor:
    return torch.stack([tensor, tensor], -1)[..., 1]


def compiled(samples: Samples) -> Iterator[Trial]:
    yield from map(Compiled.of, samples.at_most(COMPILED_SAMPLES).plain())
    if samples.has_gradients:
        for trial, differentiate in samples.at_most(COMPILED_GRADIENTS).differentiable():
            trial = replace(trial, label=f"{trial.label}/gradients")
            yield Compiled.of(trial, around=partial(differentiate, None))


def errors(samples: Samples) -> Iterator[Trial]:
    yield ErrorInputs("all", samples.op)
