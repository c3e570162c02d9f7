"""Finds the ways in which a sample can grow, and grows it.

An *axis* is a set of sizes that must change together, as the columns of one matrix and the rows of
the other in a product. OpInfo does not state them, so they are found by asking the CPU.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, islice, product
from typing import Any

import torch
from torch import Tensor

from mapdevice_tools.conformance._checks import quirks, variants
from mapdevice_tools.conformance._checks.comparison import Comparison
from mapdevice_tools.conformance._checks.samples import Samples
from mapdevice_tools.conformance._checks.staging import is_dense, leaves, map_leaves, tensors_in
from mapdevice_tools.conformance._checks.trial import Sizes

# The number of a leaf among a call's arguments, and its dimension if the leaf is a tensor.
Slot = tuple[int, int | None]
_MOST_GUESSES = 24  # For one size.
_MOST_RESULTS = 300  # An op such as unbind has one for each index.


@dataclass(frozen=True)
class Axis:
    slots: frozenset[Slot]
    size: int
    step: int = 1  # The op takes only multiples of it.
    least: int = 2
    most: float = math.inf
    # At `probe`, the result is `growth` times as large as at `size`. It goes on with that power.
    probe: int = 1
    growth: float = 1
    power: int = 0

    def growth_at(self, size: int) -> float:
        return 1 if size == self.size else self.growth * (size / self.probe) ** self.power


class Growable:
    """A sample, with its axes."""

    def __init__(self, samples: Samples, number: int, sample: Any) -> None:
        self._samples, trial = samples, samples.trial(number, sample)
        self.make_unique = sample.output_process_fn_grad
        args, kwargs = map_leaves(_without_size, (trial.args, trial.kwargs))
        self._trial = replace(trial, args=args, kwargs=kwargs)
        numbered = enumerate(leaves((args, kwargs)))
        self._tensors = {i: leaf for i, leaf in numbered if isinstance(leaf, Tensor)}
        self._result_size = 0
        self.axes: list[Axis] = []
        if all(is_dense(it) and it.numel() for it in self._tensors.values()):
            self._result_size = sum(self._try([], ()) or [])
            self.axes = list(self._find_axes()) if self._result_size else []

    def fits(self, sizes: Sizes, elements: int, work: int) -> bool:
        """A product does more work than its elements suggest."""
        by_axis = list(zip(self.axes, sizes, strict=True))
        return (
            all(size <= axis.most for axis, size in by_axis)
            and math.prod(size ** max(axis.power, 1) for axis, size in by_axis) <= work
            and self._elements(sizes) <= elements
        )

    def _elements(self, sizes: Sizes) -> float:
        """About how many the largest argument or the result has."""
        shapes = self._shapes(self.axes, sizes)
        growth = math.prod(map(Axis.growth_at, self.axes, sizes))
        return max([self._result_size * growth, *map(math.prod, shapes.values())])

    def at(self, sizes: Sizes) -> Comparison:
        return self._resized(self.axes, sizes)

    def _find_axes(self) -> Iterator[Axis]:
        taken: set[Slot] = set()
        for size, slots in self._slots_by_size().items():
            for guess in islice(self._guesses(slots), _MOST_GUESSES):
                if taken.isdisjoint(guess) and (axis := self._measure(Axis(guess, size))):
                    taken |= guess
                    yield axis

    def _slots_by_size(self) -> dict[int, list[Slot]]:
        found: dict[int, list[Slot]] = {}
        for i, tensor in self._tensors.items():
            for dim in quirks.dims_that_may_grow(self._samples.op, tensor):
                found.setdefault(tensor.shape[dim], []).append((i, dim))
        # A number may be a size too: in a shape, or anywhere among a factory's arguments.
        start = 0
        for argument in (*self._trial.args, *self._trial.kwargs.values()):
            for i, leaf in enumerate(leaves(argument), start):
                is_listed = isinstance(argument, list | tuple)
                if type(leaf) is int and (not self._tensors or (is_listed and leaf in found)):
                    found.setdefault(leaf, []).append((i, None))
                start = i + 1
        return {size: slots for size, slots in found.items() if size > 1}

    def _guesses(self, slots: list[Slot]) -> Iterator[frozenset[Slot]]:
        """The smallest first, since those give skewed shapes."""
        numbers = [slot for slot in slots if slot[1] is None]
        if not self._tensors:
            yield from (frozenset([number]) for number in numbers)
            return
        choices = []
        for i, tensor in self._tensors.items():
            if own := [[slot] for slot in slots if slot[0] == i]:
                # Kernels often trust that a vector of weights fits, so it always grows along.
                choices.append(own + [[]] * (tensor.ndim > 1))
        chosen = ([slot for it in choice for slot in it] for choice in product(*choices))
        everything = [slot for slot in slots if slot not in numbers]
        guesses = sorted(filter(None, islice(chosen, 256)), key=len)[: _MOST_GUESSES // 2 - 1]
        for guess in dict.fromkeys(map(frozenset, [*guesses, everything])):
            yield guess
            if numbers:
                yield guess | set(numbers)

    def _measure(self, axis: Axis) -> Axis | None:
        for step in (1, axis.size):
            first = 3 * axis.size + (step == 1)
            second = 2 * first + step
            if (small := self._try([axis], (first,))) and (large := self._try([axis], (second,))):
                # Too low a power could fill the memory, so it is rounded up from a quarter.
                ratio = max(sum(large), 1) / max(sum(small), 1)
                power = math.ceil(math.log(ratio) / math.log(second / first) - 0.25)
                return replace(
                    axis,
                    step=step,
                    least=2
                    if quirks.may_shrink(self._samples.op) and self._try([axis], (2,))
                    else axis.size,
                    most=_MOST_RESULTS
                    if len(large) > len(small) + 2
                    else quirks.longest_axis(self._samples.op),
                    probe=second,
                    growth=sum(large) / self._result_size,
                    power=max(power, 0),
                )
        return None

    def _try(self, axes: Sequence[Axis], sizes: Sizes) -> list[int] | None:
        """The elements of each result, or None if the op refuses those sizes."""
        with suppress(Exception), torch.no_grad():
            trial = self._resized(axes, sizes, is_probe=True)
            # Some CPU kernels leave the sizes of their other operands unchecked.
            if axes and len(self._tensors) > 1 and not self._meta_agrees(trial):
                return None
            if trial.distrust:
                result = trial.expect().result
            else:
                result = trial.function(*trial.args, **trial.kwargs)
            return [tensor.numel() for tensor in tensors_in(result)] or [1]
        return None

    def _meta_agrees(self, trial: Comparison) -> bool:
        name = self._samples.op.full_name
        return _runs_on_meta(name, trial) or not _runs_on_meta(name, self._trial)

    def _shapes(self, axes: Sequence[Axis], sizes: Sizes) -> dict[int, list[int]]:
        shapes = {i: list(tensor.shape) for i, tensor in self._tensors.items()}
        for axis, size in zip(axes, sizes, strict=True):
            for i, dim in axis.slots:
                if dim is not None:
                    shapes[i][dim] = size
        return shapes

    def _resized(self, axes: Sequence[Axis], sizes: Sizes, is_probe: bool = False) -> Comparison:
        shapes, positions = self._shapes(axes, sizes), count()
        numbers = {i: n for axis, n in zip(axes, sizes, strict=True) for i, _ in axis.slots}
        op, chooser = self._samples.op, self._samples.sampling.chooser(self._trial.label, "sizes")
        generator = variants.generator_of(chooser)

        def resize(leaf: Any) -> Any:
            i = next(positions)
            if not isinstance(leaf, Tensor):
                return numbers.get(i, leaf)
            tensor = leaf.detach()
            if is_probe or quirks.is_structured(op) or i not in numbers:
                tensor = _repeated(tensor, shapes[i])
            else:
                tensor = _drawn(tensor, shapes[i], generator, quirks.multiplies_elements(op))
            return tensor.requires_grad_(leaf.requires_grad)

        args, kwargs = map_leaves(resize, (self._trial.args, self._trial.kwargs))
        return replace(self._trial, args=args, kwargs=kwargs)


def _without_size(leaf: Any) -> Any:
    return tuple(leaf) if isinstance(leaf, torch.Size) else leaf


_META_VERDICTS: dict[str, bool] = {}


def _runs_on_meta(name: str, trial: Comparison) -> bool:
    """Meta functions are slow, and an op's dtypes share their shapes."""

    def without_data(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        return torch.empty(leaf.shape, dtype=leaf.dtype, device="meta")

    def outline(leaf: Any) -> Any:
        return (leaf.shape, leaf.is_floating_point()) if isinstance(leaf, Tensor) else leaf

    arguments = (trial.args, trial.kwargs)
    key = repr((name, map_leaves(outline, arguments)))
    if key not in _META_VERDICTS:
        _META_VERDICTS[key] = False
        with suppress(Exception):
            args, kwargs = map_leaves(without_data, arguments)
            trial.function(*args, **kwargs)
            _META_VERDICTS[key] = True
    return _META_VERDICTS[key]


def _repeated(tensor: Tensor, shape: list[int]) -> Tensor:
    """Its own slices in turn, so each of a batch of matrices stays as it was."""
    for dim, (old, new) in enumerate(zip(tensor.shape, shape, strict=True)):
        if old != new:
            tensor = torch.cat([tensor] * -(-new // old), dim).narrow(dim, 0, new)
    return tensor.clone(memory_format=torch.contiguous_format)


def _drawn(like: Tensor, shape: list[int], generator: torch.Generator, near_one: bool) -> Tensor:
    """New values within the range of the old, which keeps them in the op's domain.

    The extremes come late, so that the index of a maximum is large. They do not come last, where a
    function that levels off could hide a lost tail.
    """
    if like.is_complex():
        parts = torch.view_as_real(like.resolve_conj()).unbind(-1)
        real, imag = (_drawn(part, shape, generator, near_one) for part in parts)
        return torch.view_as_complex(torch.stack([real, imag.log() if near_one else imag], -1))
    draws = torch.rand(shape, generator=generator, dtype=torch.float32).double()
    if like.dtype == torch.bool:
        return draws < like.float().mean()
    if near_one and like.is_floating_point():  # Or else a long product would overflow.
        return ((draws - 0.5) * min(1, 8 / math.sqrt(draws.numel()))).exp().to(like.dtype)
    low, high = (it.item() for it in like.double().nan_to_num(0, 0, 0).aminmax())
    if low < 0 < high:  # Or else a long sum would.
        low, high = -min(-low, high), min(-low, high)
    values = low + (high - low) * (0.05 + 0.9 * draws)
    if values.numel() >= 5:
        values.view(-1)[-5:-3] = torch.tensor([low, high])
    if not like.is_floating_point():
        values = values.round()
        if like.double().all():  # It may be a divisor.
            values = values.where(values != 0, high)
    return values.to(like.dtype)
