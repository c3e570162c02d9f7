"""Turns an OpInfo entry's samples into trials, from which each check derives its own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from mapdevice_tools.conformance._checks import freedoms, quirks, variants
from mapdevice_tools.conformance._checks.closeness import Closeness, terms_of
from mapdevice_tools.conformance._checks.comparison import Comparison
from mapdevice_tools.conformance._checks.databases import OpInfo, op_db
from mapdevice_tools.conformance._checks.gradients import gradients_of
from mapdevice_tools.conformance._checks.sampling import Sampling
from mapdevice_tools.conformance._checks.staging import is_dense, leaves, map_leaves, tensors_in

OPS = {op.full_name: op for op in op_db}

# `values` takes all of an op's samples. A few ops have thousands, or some of millions of elements,
# so each other check takes a seeded share of so many elements. A call counts as some too.
MOST_ELEMENTS, MOST_ELEMENTS_IN_FLOAT32, ELEMENTS_OF_A_CALL = 150_000, 600_000, 2_000

Change = Callable[[Tensor], Tensor | None]
# Takes how to lay out the result's gradient, the op and its arguments, and returns the gradients.
Differentiate = Callable[..., Any]


@dataclass(frozen=True)
class Samples:
    """Those of one op in one dtype, for one check."""

    op: OpInfo
    dtype: torch.dtype
    check: str
    sampling: Sampling

    def at_most(self, limit: int) -> "Samples":
        """Unless --samples has said how many."""
        return replace(self, sampling=self.sampling.by_default(limit))

    @property
    def is_elementwise(self) -> bool:
        return quirks.is_elementwise(self.op)

    @property
    def has_gradients(self) -> bool:
        return self.dtype in self.op.supported_backward_dtypes("cpu")

    def plain(self) -> Iterator[Comparison]:
        return (self.trial(*numbered) for numbered in self._chosen(requires_grad=False))

    def first(self, count: int, suits: Callable[[Comparison], object]) -> Iterator[Comparison]:
        """Of those that suit, in a seeded order, `count` or as many as --samples has said."""
        trials = (self.trial(*numbered) for numbered in self.shuffled(requires_grad=False))
        return map(
            self.with_new_values, islice(filter(suits, trials), self.sampling.limit or count)
        )

    def shuffled(self, requires_grad: bool) -> list[tuple[int, Any]]:
        numbered = list(enumerate(self._generate(requires_grad)))
        self.sampling.chooser(self.op.full_name, self.dtype, self.check).shuffle(numbered)
        return numbered

    def differentiable(self) -> Iterator[tuple[Comparison, Differentiate]]:
        """Trials whose results are to be gradients, each with the function that takes those."""
        for number, sample in self._chosen(requires_grad=True):
            trial = self.for_gradients(self.trial(number, sample))
            yield trial, partial(differentiate, sample.output_process_fn_grad)

    def call(self, label: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Comparison:
        is_cudas_alone = self.dtype not in self.op.supported_dtypes("cpu")
        return Comparison(
            label,
            quirks.with_all_results(self.op),
            args,
            kwargs,
            distrust=is_cudas_alone,
            is_optional=is_cudas_alone,
            closeness=quirks.closeness_of(self.op, self.dtype, kwargs),
            reads_strides=self.op.name.startswith("as_strided"),
            promises_strides=self.op.name in ("clone", "contiguous"),
            canonical=freedoms.CANONICAL.get(self.op.name),
            has_values=not self.op.has_nondeterministic_output,
        )

    def for_gradients(self, trial: Comparison) -> Comparison:
        is_cudas_alone = self.dtype not in self.op.supported_backward_dtypes("cpu")
        return replace(
            trial,
            distrust=is_cudas_alone,
            is_optional=is_cudas_alone,
            canonical=freedoms.CANONICAL_GRADIENTS.get(self.op.name),
            closeness=Closeness(precision=trial.closeness.precision),
            promises_strides=False,
        )

    def with_new_values(self, trial: Comparison) -> Comparison:
        terms = terms_of(tensors_in((trial.args, trial.kwargs)))
        if self.is_elementwise and trial.closeness.elementwise:
            terms = quirks.terms_in_one_element(self.op)
        return replace(trial, closeness=replace(trial.closeness, terms=terms))

    def becomes_inexact(self, trial: Comparison) -> bool:
        """Whether the op turns these integers into floating point."""
        if self.dtype.is_floating_point or self.dtype.is_complex:
            return False
        return any(map(variants.is_inexact, tensors_in(dense_result(self.op, trial))))

    def for_data(self, trial: Comparison, change: Change) -> Change:
        """Spares tensors that may hold indices, since equal indices make many writes a race."""

        def changed(tensor: Tensor) -> Tensor | None:
            is_data = self.is_elementwise or variants.is_inexact(tensor) or tensor is trial.args[0]
            return change(tensor) if is_data else None

        return changed

    def _generate(self, requires_grad: bool) -> list[Any]:
        return _generate(self.op.full_name, self.dtype, requires_grad, self.sampling.seed)

    def _chosen(self, requires_grad: bool) -> list[tuple[int, Any]]:
        key = (self.op.full_name, self.dtype, self.check)
        if self.sampling.limit or self.check == "values":
            return self.sampling.choose(self._generate(requires_grad), *key)
        left = MOST_ELEMENTS_IN_FLOAT32 if self.dtype == torch.float32 else MOST_ELEMENTS
        numbered, chosen = self.shuffled(requires_grad), {}
        for number, sample in numbered:
            if (cost := ELEMENTS_OF_A_CALL + elements_in(sample)) <= left:
                chosen[number], left = sample, left - cost
        return sorted(chosen.items()) or numbered[:1]

    def trial(self, number: int, sample: Any) -> Comparison:
        return self.call(str(number), *quirks.arguments_of(self.op, sample))


def elements_in(sample: Any) -> int:
    return sum(it.numel() for it in tensors_in((sample.input, sample.args, sample.kwargs)))


@lru_cache(maxsize=2)  # An op's checks run one after another.
def _generate(name: str, dtype: torch.dtype, requires_grad: bool, seed: int) -> list[Any]:
    Sampling(seed, None).seed_generators(name, dtype)
    return list(OPS[name].sample_inputs_func(OPS[name], "cpu", dtype, requires_grad))


def derive(
    trial: Comparison, name: str, change: Change, cpu_error: str = "unsuitable"
) -> Iterator[Comparison]:
    """The trial with each of its dense tensors changed, unless that changes none."""
    changes = []

    def apply(leaf: Any) -> Any:
        if not is_dense(leaf):
            return leaf
        with torch.no_grad():
            changed = change(leaf)
        changes.append(changed is not None)
        return leaf if changed is None else changed.detach().requires_grad_(leaf.requires_grad)

    args, kwargs = map_leaves(apply, (trial.args, trial.kwargs))
    if any(changes):
        label = f"{trial.label}/{name}"
        yield replace(trial, label=label, args=args, kwargs=kwargs, cpu_error=cpu_error)


def with_out(trial: Comparison, name: str, out: Any) -> Comparison:
    return replace(
        trial,
        label=f"{trial.label}/{name}",
        function=partial(_call_with_out, trial.function),
        kwargs=trial.kwargs | {"out": out},
        outputs=tensors_in(out),
        cpu_error="unsuitable",
    )


def in_place(trial: Comparison, name: str, op: OpInfo, args: tuple[Any, ...]) -> Comparison:
    return replace(
        trial,
        label=f"{trial.label}/{name}",
        function=partial(_call_in_place, op.inplace_variant),
        args=args,
        outputs=[args[0]],
        cpu_error="refusal",
    )


def dense_result(op: OpInfo, trial: Comparison) -> Any:
    """What an `out=` must be like, or None if the call can have none."""
    try:
        result = quirks.result_to_shape_out(op, trial)
    except Exception:
        return None  # The "values" check reports it.
    return result if all(map(is_dense, leaves(result))) else None


def differentiate(
    make_unique: Callable[[Any], Any],
    arrange: Callable[[Tensor], Tensor] | None,
    op: Callable[..., Any],
    *args: Any,
    **kwargs: Any,
) -> Any:
    return gradients_of(make_unique(op(*args, **kwargs)), tensors_in((args, kwargs)), arrange)


def _call_with_out(op: Callable[..., Any], *args: Any, out: Any, **kwargs: Any) -> Any:
    op(*args, out=out, **kwargs)
    return out


def _call_in_place(function: Callable[..., Any], target: Tensor, *args: Any, **kwargs: Any) -> Any:
    function(target, *args, **kwargs)
    return target
