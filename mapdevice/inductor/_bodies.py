"""Writes the body of a loop, for scalars or for vectors. Inductor's C++ kernels do most of it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from mapdevice.inductor._torch_private import V, cexpr, cpp


@dataclass(frozen=True)
class Accumulator:
    """A variable that a reduction gathers into, as C++ text."""

    name: str
    type: str
    identity: str
    combine: str  # Of `a` and `b`.


class _ScalarOps(cpp.CppOverrides):
    @staticmethod
    def truncdiv(a: Any, b: Any) -> str:
        return f"fused::divide_truncating({a}, {b})"


class _VectorOps(cpp.CppVecOverrides):
    """Sends some ops to csrc/fused/math.h."""

    def __init__(self) -> None:
        super().__init__()
        # The base class puts its ops on the instance, where they would hide methods.
        for name in ("erf", "exp", "sigmoid", "tanh"):
            setattr(self, name, partial(_from_eager, name, getattr(self, name)))
        for name in ("rand", "randn"):
            setattr(self, name, partial(_draw, name, getattr(self, name)))
        vars(self)["truncdiv"] = _divide_truncating


class _TileOps(_VectorOps, cpp.CppTile2DOverrides):
    pass


def _from_eager(name: str, otherwise: Callable[..., Any], x: Any) -> Any:
    return f"fused::{name}({x})" if _is_vector(x, torch.float32) else otherwise(x)


def _draw(name: str, otherwise: Callable[..., Any], seed: Any, offsets: Any) -> Any:
    if _is_vector(offsets, torch.int32) and not seed.is_vec:
        return f"fused::draw<fused::{name}>({seed}, {offsets})"
    return otherwise(seed, offsets)


def _divide_truncating(a: Any, b: Any) -> str:
    if not any(getattr(x, "is_vec", False) for x in (a, b)):
        return _ScalarOps.truncdiv(a, b)
    a, b = (x if x.is_vec else V.kernel.broadcast(x) for x in cpp.promote_args([a, b]))
    return f"fused::divide_truncating({a}, {b}, {cexpr(V.kernel.num_elems)})"


def _is_vector(value: Any, dtype: torch.dtype) -> bool:
    return getattr(value, "is_vec", False) and value.dtype == dtype


class Body(cpp.CppKernel):
    """Notes its accumulators, for the loops that are written around it."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.accumulators: list[Accumulator] = []

    @property
    def assert_function(self) -> str:
        return "fused::check_index"

    def _gen_parallel_reduction_buffers(
        self,
        acc: Any,
        acc_type: str,
        reduction_type: str,
        dtype: torch.dtype,
        reduction_combine_fn: Callable[..., Any] = cpp.reduction_combine,
        reduction_init_fn: Callable[..., Any] = cpp.reduction_init,
    ) -> None:
        identity = reduction_init_fn(reduction_type, dtype)
        combine = reduction_combine_fn(reduction_type, "a", "b", src_dtype=dtype)
        self.accumulators.append(Accumulator(str(acc), acc_type, str(identity), combine))


class ScalarBody(Body):
    overrides: Any = _ScalarOps

    def indirect_assert(self, var: Any, lower: Any, upper: Any, mask: Any = None) -> str:
        # Scalar code under a mask runs only where it is true. Inductor's `| ~mask` always passes.
        return super().indirect_assert(var, lower, upper)


class VectorBody(Body, cpp.CppVecKernel):
    overrides: Any = _VectorOps


class TileBody(Body, cpp.CppTile2DKernel):
    """Two loops are vectorised, for a transposition."""

    overrides: Any = _TileOps
