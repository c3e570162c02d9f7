"""The `arguments` check: arguments for which kernels have a path of their own."""

import inspect
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from mapdevice_tools.conformance._checks import quirks
from mapdevice_tools.conformance._checks.comparison import Comparison
from mapdevice_tools.conformance._checks.databases import OpInfo
from mapdevice_tools.conformance._checks.samples import Samples
from mapdevice_tools.conformance._checks.staging import OnHost, is_dense, name_of, tensors_in
from mapdevice_tools.conformance._checks.trial import Trial, UnsuitableError

SAMPLES = 2  # Of each case and each kind of change, unless --samples says otherwise.
_SPECIAL_NUMBERS = (0.0, 1.0, -1.0, 2.0, 0.5)
_FACTORS = ("alpha", "beta", "value")  # These may be integers too.


def arguments(samples: Samples) -> Iterator[Trial]:
    op = samples.op

    def has_data(trial: Comparison) -> bool:
        return all(is_dense(it) and it.numel() > 1 for it in tensors_in(trial.args[:1]))

    def has_numbers(trial: Comparison) -> bool:
        return has_data(trial) and bool(_numbers_of(with_defaults(op, trial)))

    def has_dim(trial: Comparison) -> bool:
        return has_data(trial) and type(trial.kwargs.get("dim")) is int

    def has_a_leading_dim(trial: Comparison) -> bool:
        dim = trial.kwargs.get("dim", trial.args[1] if len(trial.args) > 1 else None)
        tensors = tensors_in((trial.args, trial.kwargs))
        is_alone = len(tensors) == 1 and is_dense(trial.args[0]) and tensors[0].ndim < 6
        return is_alone and has_data(trial) and type(dim) is int and 0 <= dim < tensors[0].ndim

    def has_two_tensors(trial: Comparison) -> bool:
        return len(trial.args) == 2 and all(is_dense(it) and it.numel() > 1 for it in trial.args)

    if quirks.takes_any_number(op):
        for trial in samples.first(SAMPLES, has_numbers):
            yield from _special_numbers(op, with_defaults(op, trial))
    for trial in samples.first(SAMPLES, has_dim):
        if (dim := trial.kwargs["dim"]) >= 0 and (tensors := tensors_in(trial.args)):
            yield _changed(trial, "negative-dim", {"dim": dim - tensors[0].ndim})
    # Vendors' libraries have a limit on the rank, and backends fold dimensions to get under it.
    for trial in samples.first(1, has_a_leading_dim):
        first = trial.args[0]
        shape = (*first.shape, *[1] * (5 - first.ndim))
        deep = first.reshape(shape).unsqueeze(-1).expand(*shape, 2).contiguous()
        yield _changed(trial, "six-dimensions", {0: deep})
    for trial in samples.first(1, has_data):
        yield _OnAnotherDevice(**vars(_changed(trial, "another-device", {})))
    if quirks.is_arithmetic(op):
        for trial in samples.first(SAMPLES, has_two_tensors):
            yield from _mixed_operands(trial)


class _OnAnotherDevice(Comparison):
    """Each kernel needs a guard of its own, which makes its operands' device the current one."""

    def run(self, device: str) -> None:
        accelerator, kind = torch.accelerator.current_accelerator(), torch.device(device).type
        if not accelerator or accelerator.type != kind or torch.accelerator.device_count() < 2:
            raise UnsuitableError
        other = (torch.accelerator.current_device_index() + 1) % torch.accelerator.device_count()
        super().run(f"{kind}:{other}")


def with_defaults(op: OpInfo, trial: Comparison) -> Comparison:
    """With each number that the sample has left to its default, so that it can be changed."""
    with suppress(TypeError, ValueError):  # Only a function in Python has a signature.
        parameters = list(inspect.signature(op.op).parameters.values())[len(trial.args) :]
        defaults = {it.name: it.default for it in parameters if type(it.default) is float}
        return replace(trial, kwargs=defaults | trial.kwargs)
    return replace(trial, kwargs=quirks.factors_of(op) | trial.kwargs)


def _numbers_of(trial: Comparison) -> list[int | str]:
    """Their positions or names."""
    given: list[tuple[int | str, Any]] = [*enumerate(trial.args), *trial.kwargs.items()]
    return [key for key, it in given if type(it) is float or (key in _FACTORS and type(it) is int)]


def _changed(trial: Comparison, name: str, changes: dict[Any, Any]) -> Comparison:
    args = tuple(changes.get(i, it) for i, it in enumerate(trial.args))
    kwargs = {key: changes.get(key, it) for key, it in trial.kwargs.items()}
    label = f"{trial.label}/{name}"
    return replace(trial, label=label, args=args, kwargs=kwargs, cpu_error="unsuitable")


def _special_numbers(op: OpInfo, trial: Comparison) -> Iterator[Trial]:
    given: dict[Any, Any] = {**dict(enumerate(trial.args)), **trial.kwargs}
    for key in _numbers_of(trial):
        for number in _SPECIAL_NUMBERS:
            is_valid = number > 0 if key == "eps" else number >= 0 or "dropout" not in str(key)
            if is_valid and number != given[key] and (value := type(given[key])(number)) == number:
                yield _changed(trial, f"{key}={number:g}", {key: value})
    # Programs pass an uninitialised tensor there, since BLAS promises not to read it.
    if "beta" in quirks.factors_of(op) and trial.args[0].is_floating_point():
        unwritten = torch.full_like(trial.args[0], math.nan)
        yield _changed(trial, "beta=0-over-nan", {0: unwritten, "beta": 0})


def _mixed_operands(trial: Comparison) -> Iterator[Trial]:
    first, second = trial.args
    number = second.flatten()[0].clone()
    yield _changed(trial, "number", {1: number.item()})
    yield _changed(trial, "host-scalar", {1: OnHost(number)})
    if not first.is_complex():
        for dtype in (it for it in (torch.float32, torch.int64) if it != second.dtype):
            other = second.to(dtype) + (0.25 if dtype.is_floating_point else 0)
            yield _changed(trial, name_of(dtype), {1: other})
    # No two of these dimensions can be merged, and kernels have a limit on how many they index.
    shapes = [(2, 3, 2, 1, 2, 3, 2), (2, 1, 2, 3, 1, 3, 1)]
    deep = [
        it.flatten().repeat(144)[: math.prod(s)].view(s)
        for it, s in zip(trial.args, shapes, strict=True)
    ]
    yield _changed(trial, "seven-dimensions", {0: deep[0].transpose(0, 4), 1: deep[1]})
