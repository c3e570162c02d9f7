"""What can say how a call should end: the CPU, the CPU in a wider dtype, or OpInfo's formula."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy
import torch
from torch import Tensor

from mapdevice_tools.conformance._checks.closeness import THE_CPU
from mapdevice_tools.conformance._checks.staging import (
    WIDER,
    Buffer,
    Casts,
    Staged,
    map_leaves,
    tensors_in,
)

# The relative noise that measures a result's sensitivity. It is far above double precision's
# rounding, and too small to carry many inputs across a step of the function.
NUDGE = 2**-30


@dataclass(frozen=True)
class Observation:
    """All that one call did, brought to the CPU."""

    result: Any
    buffers: list[Buffer]
    placements: list[str] = field(default_factory=list)  # Where each tensor of the result lay.
    source: str = THE_CPU


def widening(arguments: Any) -> Casts:
    """The casts that let the CPU compute a dtype which it has no kernel for."""
    dtypes = [tensor.dtype for tensor in tensors_in(arguments)]
    if not dtypes or any(dtype.is_floating_point or dtype.is_complex for dtype in dtypes):
        return WIDER
    return {dtypes[0]: torch.uint8 if dtypes[0] == torch.bool else torch.float64}


def narrowed(wide: Observation, arguments: Any) -> Observation:
    """A call that `widening` has cast, as it would be in the dtypes that it was given."""
    casts = widening(arguments)
    dtype = next((t.dtype for t in tensors_in(arguments) if t.dtype in casts), None)
    if dtype is None:
        raise NotImplementedError("no argument has a wider dtype")
    back = {casts[dtype]: dtype}
    if casts is WIDER:
        # There is no complex form of bfloat16.
        real = dtype.to_real()
        back = {torch.float64: real, torch.complex128: torch.complex64}
        back |= {torch.complex128: torch.complex32} if real == torch.float16 else {}

    def narrow(leaf: Any) -> Any:
        return leaf.to(back.get(leaf.dtype, leaf.dtype)) if isinstance(leaf, Tensor) else leaf

    buffers = [replace(it, before=narrow(it.before), after=narrow(it.after)) for it in wide.buffers]
    return Observation(map_leaves(narrow, wide.result), buffers, wide.placements, "a wider dtype")


def by_formula(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Observation:
    """Many OpInfo entries have a `ref`, written with NumPy or SciPy."""
    formula: Callable[..., Any] | None = getattr(function, "ref", None)
    if formula is None:
        raise NotImplementedError("OpInfo has no formula for it")

    def to_array(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        return leaf.to(WIDER.get(leaf.dtype, leaf.dtype)).numpy(force=True)

    def to_tensor(array: Any, like: Tensor) -> Tensor:
        return torch.from_numpy(numpy.array(array)).to(like.dtype).reshape(like.shape)

    arrays = formula(*map_leaves(to_array, args), **map_leaves(to_array, kwargs))
    # NumPy promotes by rules of its own, so the dtypes are those that PyTorch declares.
    meta = Staged(args, kwargs, "meta")
    declared = function(*meta.args, **meta.kwargs)
    if isinstance(declared, Tensor):
        result: Any = to_tensor(arrays, declared)
    else:
        result = [to_tensor(*pair) for pair in zip(arrays, declared, strict=True)]
    return Observation(result, Staged(args, kwargs, "cpu").buffers, source="OpInfo's formula")


def nudge(staged: Staged) -> None:
    """Gives each number a little noise."""
    generator = torch.Generator().manual_seed(0)
    for flat in (buffer.staged for buffer in staged.buffers):
        if flat.is_floating_point() or flat.is_complex():
            signs = torch.randint(2, flat.shape, dtype=torch.float64, generator=generator) * 2 - 1
            flat.data.mul_(1 + NUDGE * signs)


def sensitivity(exact: Tensor, nudged: Tensor) -> Tensor:
    """A jump, as when another element becomes a maximum, is no measure of rounding."""
    moved = (nudged - exact).abs().nan_to_num(0, 0, 0) / NUDGE
    size = exact.abs().nan_to_num(0, 0, 0).max() if exact.numel() else 0
    return moved.where(moved < size * NUDGE**-0.5, 0)
