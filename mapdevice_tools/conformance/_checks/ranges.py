"""The `ranges` check: values that programs have and OpInfo's samples, all below ten, do not."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from mapdevice_tools.conformance._checks import quirks, variants
from mapdevice_tools.conformance._checks.comparison import Comparison
from mapdevice_tools.conformance._checks.samples import (
    Change,
    Samples,
    derive,
    differentiate,
)
from mapdevice_tools.conformance._checks.staging import leaves, tensors_in
from mapdevice_tools.conformance._checks.trial import Trial

SAMPLES = 3  # Of each case and each kind of change, unless --samples says otherwise.
# A mean so far from zero that a variance from the sum of squares has no digit left.
_SHIFTS = {torch.float16: 200, torch.bfloat16: 50, torch.float32: 1e4, torch.float64: 1e4}


def ranges(samples: Samples) -> Iterator[Trial]:
    def has_data(trial: Comparison) -> bool:
        tensors = tensors_in((trial.args, trial.kwargs))
        if all(it.numel() <= 3 for it in tensors) or _casts_to_integers(trial):
            return False
        # An integer that becomes a float is tested as one.
        return not samples.becomes_inexact(trial)

    def has_mask(trial: Comparison) -> bool:
        return any(map(_is_mask, tensors_in((trial.args[1:], trial.kwargs))))

    changes = _changes(samples)
    for trial in samples.first(SAMPLES, has_data) if changes else ():
        for name, change in changes.items():
            changed = derive(trial, name, samples.for_data(trial, change))
            yield from map(_with_a_rounding_to_spare, changed)
    for trial in samples.first(SAMPLES, has_mask):
        yield from derive(trial, "all-true", partial(_masked, value=True, rows=slice(None)))
        yield from derive(trial, "all-false", partial(_masked, value=False, rows=slice(None)))
        yield from derive(trial, "false-row", partial(_masked, value=False, rows=slice(1)))
    # A derivative overflows sooner than its function does.
    if samples.has_gradients and samples.dtype == torch.float32:
        for number, sample in samples.shuffled(requires_grad=True)[
            : samples.sampling.limit or SAMPLES
        ]:
            trial = samples.with_new_values(samples.for_gradients(samples.trial(number, sample)))
            function = partial(differentiate, sample.output_process_fn_grad, None, samples.op)
            larger = derive(replace(trial, function=function), "gradients", partial(_scaled, 12))
            yield from map(_with_a_rounding_to_spare, larger)


def _changes(samples: Samples) -> dict[str, Change]:
    if not samples.dtype.is_floating_point:
        is_suited = samples.dtype != torch.bool and quirks.takes_large_integers(samples.op)
        return {"large": _large_integers} if is_suited else {}
    changes: dict[str, Change] = {
        "larger": partial(_scaled, 12),  # Past the point at which exp() overflows.
        "small": partial(_scaled, 2**-9),
        "shifted": _shifted,
        "tied": variants.tied,
    }
    return changes | ({"large": partial(_scaled, 3000)} if samples.is_elementwise else {})


def _with_a_rounding_to_spare(trial: Comparison) -> Comparison:
    """Far from zero, even an elementwise op can magnify the rounding of a step inside it."""
    return replace(trial, closeness=replace(trial.closeness, terms=max(trial.closeness.terms, 16)))


def _casts_to_integers(trial: Comparison) -> bool:
    """What becomes of a float that does not fit is undefined."""
    dtypes = [it for it in leaves((trial.args, trial.kwargs)) if isinstance(it, torch.dtype)]
    return any(not it.is_floating_point and not it.is_complex for it in dtypes)


def _scaled(factor: float, tensor: Tensor) -> Tensor | None:
    return tensor * factor if tensor.dtype in _SHIFTS else None


def _shifted(tensor: Tensor) -> Tensor | None:
    return tensor + _SHIFTS[tensor.dtype] if tensor.dtype in _SHIFTS else None


def _large_integers(tensor: Tensor) -> Tensor | None:
    """Up to half of the dtype's range, with low bits that a float would lose."""
    if tensor.dtype not in (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64):
        return None
    small, unit = tensor.long().clamp(-9, 9), torch.iinfo(tensor.dtype).max // 23
    return (small * unit + small * small).to(tensor.dtype)


def _is_mask(tensor: Tensor) -> bool:
    return tensor.dtype == torch.bool and tensor.numel() > 1


def _masked(tensor: Tensor, value: bool, rows: slice) -> Tensor | None:
    if not _is_mask(tensor):
        return None
    changed = tensor.clone(memory_format=torch.contiguous_format)
    changed.view(-1, tensor.shape[-1])[rows] = value
    return changed
