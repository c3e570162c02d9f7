"""The `sizes` check: chooses awkward sizes for some of an op's samples, and makes their trials."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

import torch

from mapdevice_tools.conformance._checks import ops, quirks, variants
from mapdevice_tools.conformance._checks.comparison import Comparison
from mapdevice_tools.conformance._checks.samples import (
    Samples,
    dense_result,
    derive,
    differentiate,
    elements_in,
    in_place,
    with_out,
)
from mapdevice_tools.conformance._checks.sizes.axes import Growable
from mapdevice_tools.conformance._checks.sizes.recipes import RECIPES, Call, Maker
from mapdevice_tools.conformance._checks.staging import is_dense, map_leaves, tensors_in
from mapdevice_tools.conformance._checks.trial import (
    Sizes,
    Trial,
    label_with_sizes,
)

# Each is a prime just past a power of two, so it fills some vectors or tiles and leaves a tail.
TILE_SIZES = (11, 19, 37, 67, 131, 263)
LONG_SIZES = (4099, 1031, 263)
LONGEST = 70_001  # Past a 16-bit index, and past the size from which ATen splits work.
# The most elements in one tensor, and the most work, which for a product counts its terms.
TILE_ELEMENTS, LONG_ELEMENTS, LONGEST_ELEMENTS, MOST_WORK = 40_000, 60_000, 300_000, 2_500_000
THREADS = 3  # An odd number splits no size evenly.
# Of each case, unless --samples says otherwise. Dtypes mostly share their kernels' source.
SAMPLES, SAMPLES_IN_FLOAT32 = 1, 6
LONGEST_SAMPLES = 3
_MOST_TRIED = 12  # For each of those, in search of one that can grow.

Build = Callable[[Sizes], Comparison]
Form = Callable[[Comparison], Iterator[Comparison]]


def sizes(samples: Samples) -> Iterator[Trial]:
    recipes = RECIPES.get(samples.op.name, [])
    for recipe in recipes[: samples.sampling.limit]:
        build = partial(_follow, samples, recipe.name, recipe.make)
        for i, plan in enumerate(recipe.plans):
            yield from _forms(samples, build, plan, lambda result: result, is_tiled=i == 0)
    # The samples bring an op's other arguments to those sizes.
    if quirks.grows_only_by_recipe(samples.op) or (recipes and samples.dtype != torch.float32):
        return
    wanted = SAMPLES_IN_FLOAT32 if samples.dtype == torch.float32 else SAMPLES
    wanted = samples.sampling.limit or wanted
    for rank, growable in enumerate(islice(_growables(samples, wanted), wanted)):
        for i, plan in enumerate(_plans(growable, has_longest=rank < LONGEST_SAMPLES)):
            yield from _forms(samples, growable.at, plan, growable.make_unique, is_tiled=i == 0)


def _growables(samples: Samples, wanted: int) -> Iterator[Growable]:
    """In a seeded order that does not depend on how many are wanted."""
    numbered = samples.shuffled(samples.has_gradients)
    # A sample with no matrix has one shape to give, so the others come first.
    numbered.sort(key=lambda pair: all(it.ndim < 2 for it in tensors_in(pair[1].input)))
    # One that is large already has no room to grow.
    numbered.sort(key=lambda pair: elements_in(pair[1]) > LONGEST_ELEMENTS)
    for number, sample in numbered[: _MOST_TRIED * wanted]:
        # A long sum of floats has no reference in double precision if its inputs are integers.
        if not samples.is_elementwise and samples.becomes_inexact(samples.trial(number, sample)):
            continue
        growable = Growable(samples, number, sample)
        if growable.axes:
            yield growable


def _plans(growable: Growable, has_longest: bool) -> list[Sizes]:
    """First all axes at once, across tiles. Then each alone, which gives skewed shapes."""
    axes = growable.axes

    def changed(sizes: Sizes, i: int, size: int) -> Sizes:
        step = axes[i].step
        return (*sizes[:i], math.ceil(size / step) * step, *sizes[i + 1 :])

    def first_that_fits(options: list[Sizes], most: int) -> list[Sizes]:
        return list(islice((it for it in options if growable.fits(it, most, MOST_WORK)), 1))

    tiles = given = tuple(axis.size for axis in axes)
    for size in TILE_SIZES:
        for i in (i for i in reversed(range(len(axes))) if size > tiles[i]):
            (tiles,) = first_that_fits([changed(tiles, i, size)], TILE_ELEMENTS) or [tiles]
    plans, least = [tiles], tuple(axis.least for axis in axes)
    for i in range(len(axes)):
        long = [changed(others, i, size) for size in LONG_SIZES for others in (given, least)]
        plans += first_that_fits(long, LONG_ELEMENTS)
        plans += first_that_fits([changed(least, i, LONGEST)] * has_longest, LONGEST_ELEMENTS)
    return list(dict.fromkeys(plans))


def _follow(samples: Samples, name: str, make: Callable[..., Call], sizes: Sizes) -> Comparison:
    chooser = samples.sampling.chooser(samples.op.full_name, name)
    maker = Maker(samples.op, samples.dtype, variants.generator_of(chooser))
    return samples.call(name, *make(maker, *sizes))


def _forms(
    samples: Samples, build: Build, plan: Sizes, make_unique: Callable[..., object], is_tiled: bool
) -> Iterator[Trial]:
    """A kernel's edges are where it may overrun, and layouts change its tiles."""
    op = samples.op

    def with_guarded_out(trial: Comparison) -> Iterator[Comparison]:
        if (result := dense_result(op, trial)) is not None:
            yield with_out(trial, "out", map_leaves(partial(variants.as_out, step=1), result))

    def on_guarded_input(trial: Comparison) -> Iterator[Comparison]:
        result = dense_result(op, trial)
        if is_dense(first := trial.args[0]) and is_dense(result) and result.shape == first.shape:
            args = (variants.offset(first), *trial.args[1:])
            yield replace(in_place(trial, "in-place", op, args), cpu_error="unsuitable")

    def gradients(trial: Comparison) -> Iterator[Comparison]:
        function = partial(differentiate, make_unique, None, op)
        label = f"{trial.label}/gradients"
        if any(it.requires_grad for it in tensors_in((trial.args, trial.kwargs))):
            yield replace(samples.for_gradients(trial), label=label, function=function)

    forms: list[Form] = [lambda trial: iter([trial])]
    if is_tiled:
        forms += [partial(derive, name="transposed", change=variants.transposed)]
        forms += [partial(derive, name="channels-last", change=variants.channels_last_at_an_offset)]
        forms += [with_guarded_out] * op.supports_out
        forms += [on_guarded_input] * bool(op.inplace_variant)
        # A vector's minimum or comparison may treat NaN otherwise than the scalar one does.
        if samples.dtype == torch.float32 and quirks.keeps_nan_in_place(op):
            forms.append(partial(ops.non_finite, samples))
    if quirks.chooses_among_ties(op):
        forms.append(partial(derive, name="tied", change=variants.tied))
    forms = [partial(_without_gradients, form) for form in forms]
    forms += [gradients] * (max(plan) < LONGEST or samples.dtype == torch.float32)
    built = build(plan)
    for form in forms:
        yield from _finished(samples, build, form, plan, built)


def _without_gradients(form: Form, trial: Comparison) -> Iterator[Comparison]:
    def detach(leaf: object) -> object:
        return leaf.detach() if isinstance(leaf, torch.Tensor) else leaf

    args, kwargs = map_leaves(detach, (trial.args, trial.kwargs))
    return form(replace(trial, args=args, kwargs=kwargs))


def _finished(
    samples: Samples, build: Build, form: Form, sizes: Sizes, built: Comparison
) -> Iterator[Comparison]:
    def resize(name: str, other: Sizes) -> Trial | None:
        with suppress(Exception):
            trials = _finished(samples, build, form, other, build(other))
            return next(it for it in trials if it.label == label_with_sizes(name, other))
        return None

    for trial in form(replace(built, cpu_error="unsuitable")):
        label = label_with_sizes(trial.label, sizes)
        yield replace(
            samples.with_new_values(trial),
            label=label,
            resize=partial(resize, trial.label),
            threads=THREADS,
        )
