"""Writes the body of a loop, for scalars or for vectors. Inductor's C++ kernels do most of it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from mapdevice.compiler.inductor._torch_private import IndentedBuffer, V, cexpr, cpp

_DEFINITION = re.compile(r"auto (tmp\d+) = (.+);")
_POINTER = re.compile(r"_ptr\d|local_buffer")


@dataclass(frozen=True)
class Accumulator:
    """A variable that a reduction gathers into, as C++ text."""

    name: str
    type: str
    identity: str
    combine: str  # Of `a` and `b`.


class _ScalarOps(cpp.CppOverrides):
    """Sends some ops to csrc/compiler."""

    @staticmethod
    def truncdiv(a: Any, b: Any) -> str:
        return f"prelude::divide_truncating({a}, {b})"

    @staticmethod
    def ndtr(x: Any) -> str:
        return f"prelude::ndtr({x})"

    @staticmethod
    def rand(seed: Any, offset: Any) -> str:
        return f"prelude::rand({seed}, {offset})"

    @staticmethod
    def randn(seed: Any, offset: Any) -> str:
        return f"prelude::randn({seed}, {offset})"


class _VectorOps(cpp.CppVecOverrides, _ScalarOps):
    def __init__(self) -> None:
        super().__init__()
        # The base class puts its ops on the instance, where they would hide methods.
        for name in ("erf", "exp", "sigmoid", "tanh"):
            setattr(self, name, partial(_from_eager, name, getattr(self, name)))
        for name in ("ndtr", "rand", "randn"):  # C++ overloads these for vectors.
            setattr(self, name, getattr(_ScalarOps, name))
        vars(self)["truncdiv"] = _divide_truncating


class _TileOps(_VectorOps, cpp.CppTile2DOverrides):
    pass


def _from_eager(name: str, otherwise: Callable[..., Any], x: Any) -> Any:
    is_floats = getattr(x, "is_vec", False) and x.dtype == torch.float32
    return f"prelude::{name}({x})" if is_floats else otherwise(x)


def _divide_truncating(a: Any, b: Any) -> str:
    if not any(getattr(x, "is_vec", False) for x in (a, b)):
        return _ScalarOps.truncdiv(a, b)
    a, b = (x if x.is_vec else V.kernel.broadcast(x) for x in cpp.promote_args([a, b]))
    return f"prelude::divide_truncating({a}, {b}, {cexpr(V.kernel.num_elems)})"


class Body(cpp.CppKernel):
    """Notes its accumulators, for the loops that are written around it."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.accumulators: list[Accumulator] = []
        self.sums_in_parts = False

    def need_use_acc_helper(self, *args: Any) -> bool:
        """The helper keeps a long sum accurate, at a cost. Cutting it into parts does that too."""
        return not self.sums_in_parts and bool(super().need_use_acc_helper(*args))

    def _use_acc_helper(
        self,
        reduction_type: str,
        acc: Any,
        helper_val: Any,
        helper_range: Any,
        dtype: Any,
        use_scalar: bool = False,
    ) -> None:
        """Our scalar sums need none. After a vector loop, its total would replace a tail's."""
        if not (reduction_type == "sum" and use_scalar):
            super()._use_acc_helper(
                reduction_type, acc, helper_val, helper_range, dtype, use_scalar
            )

    def take_invariants(self, var: str) -> list[str]:
        """Removes the definitions that do not change with `var`, so they can precede its loop.

        The C++ compiler cannot move them, since any store in the loop might change what they load.
        """
        taken: dict[str, str] = {}
        for buffer in (self.loads, self.compute):
            for line in list(buffer._lines):
                if match := isinstance(line, str) and _DEFINITION.fullmatch(line):
                    name, value = match.groups()
                    inputs = set(re.findall(rf"\b(?:{var}|tmp\w+)\b", value))
                    # A load at a computed index must stay behind that index's check.
                    if inputs <= taken.keys() and not (inputs and _POINTER.search(value)):
                        taken[name] = line
                        buffer._lines.remove(line)
        return list(taken.values())

    @property
    def assert_function(self) -> str:
        return "prelude::check_index"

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

    def reduction(self, dtype: Any, src_dtype: Any, reduction_type: Any, value: Any) -> Any:
        """One float would gather all the rounding that a vector spreads over its lanes."""
        if reduction_type == "sum" and dtype == torch.float32:
            dtype = torch.float64
        return super().reduction(dtype, src_dtype, reduction_type, value)

    def indirect_assert(self, var: Any, lower: Any, upper: Any, mask: Any = None) -> str:
        # Scalar code under a mask runs only where it is true. Inductor's `| ~mask` always passes.
        return super().indirect_assert(var, lower, upper)


class VectorBody(Body, cpp.CppVecKernel):
    overrides: Any = _VectorOps

    def arange(self, index: Any, stride: Any) -> Any:
        """A broadcast and a constant, where at::vec would fill the lanes one by one."""
        if index.dtype.is_floating_point:
            return super().arange(index, stride)
        vector = self._get_vec_type(index.dtype)
        lanes: Any = self.cse.generate(
            self.compute, f"{vector}({index}) + {vector}::arange(0, {stride})"
        )
        lanes.dtype, lanes.is_vec = index.dtype, True
        return lanes

    def store_reduction(self, name: str, index: Any, value: Any) -> None:
        """In a scope of its own, since a sum that goes to two outputs declares its cast twice."""
        self.reduction_suffix.writeline("{")
        super().store_reduction(name, index, value)
        self.reduction_suffix.writeline("}")

    def _get_vec_load_line(
        self, var: str, index: Any, dtype: torch.dtype, load_mask: Any = None
    ) -> Any:
        if dtype != torch.bool or self.tail_size:
            return super()._get_vec_load_line(var, index, dtype, load_mask)
        return f"prelude::load_mask<{self._get_num_vectors(torch.float)}>({var} + {cexpr(index)})"

    def _get_store_line(
        self, value: Any, var: str, index: Any, dtype: torch.dtype, accu_store: bool = False
    ) -> Any:
        is_dense = self._try_get_const_stride(index, self.itervars[self.tiling_idx]) == 1
        if dtype != torch.bool or self.tail_size or accu_store or not is_dense:
            return super()._get_store_line(value, var, index, dtype, accu_store)
        mask = f"{value}.template cast<float, {self._get_num_vectors(torch.float)}>()"
        code = IndentedBuffer()
        code.writeline(f"prelude::store_mask({var} + {cexpr(index)}, {mask});")
        return code


class TileBody(VectorBody, cpp.CppTile2DKernel):
    """Two loops are vectorised, for a transposition."""

    overrides: Any = _TileOps
