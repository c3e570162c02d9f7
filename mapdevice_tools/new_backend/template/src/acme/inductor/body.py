# [14 values]
"""Writes the inside of a kernel's loops.

Inductor gives a loop's body as a Python function that calls `ops.load`, `ops.add` and so on. While
it runs, `ops` is a Body, which answers each call with a line of C and the name of its result.
"""

import itertools
from collections.abc import Callable
from typing import Any

import torch

from acme.inductor import spelling
from acme.inductor._torch_private import V, sympy_index_symbol


class Body:
    def __init__(self, in_registers: set[str]) -> None:
        self.in_registers = in_registers  # The buffers that only this kernel uses.
        self.lines: list[str] = []
        self.before: list[str] = []  # These two go around the inner loop, which reduces.
        self.after: list[str] = []
        self.buffers: dict[str, torch.dtype] = {}
        self.sizes: set[str] = set()  # The symbols of dynamic shapes.
        self.names = (f"tmp{it}" for it in itertools.count())

    def let(self, expression: str) -> str:
        name = next(self.names)
        self.lines.append(f"__auto_type {name} = {expression};")
        return name

    def __getattr__(self, operation: str) -> Callable[..., str]:
        if operation not in spelling.OPERATIONS:
            raise NotImplementedError(f"acme cannot compile {operation}. Add it to OPERATIONS.")
        return lambda *values: self.let(spelling.OPERATIONS[operation].format(*values))

    def to_dtype(self, value: str, dtype: torch.dtype, *_: object, **__: object) -> str:
        return self.let(spelling.loaded(spelling.stored(value, dtype), dtype))

    def constant(self, value: float, dtype: torch.dtype) -> str:
        is_half = dtype in (torch.float16, torch.bfloat16)  # As in eager mode, it is not rounded.
        return self.to_dtype(spelling.number(value), torch.float32 if is_half else dtype)

    def masked(self, mask: str, compute: Callable[[], str], other: float) -> str:
        outside, self.lines = self.lines, []
        result = compute()
        inside, self.lines = " ".join(self.lines), outside
        return self.let(f"{mask} ? ({{ {inside} {result}; }}) : {spelling.number(other)}")

    # [14 memory]
    def index(self, expression: Any) -> str:
        symbols = map(str, getattr(expression, "free_symbols", ()))
        self.sizes.update(it for it in symbols if not it.startswith("tmp"))
        return spelling.index(expression)

    def unflatten(self, counter: str, sizes: list[Any], lines: list[str]) -> list[Any]:
        """The coordinates of the element that a loop's counter has reached."""
        names = [next(self.names) for _ in sizes]
        for name, size in zip(names[::-1], map(self.index, sizes[::-1]), strict=True):
            lines.append(f"const int64_t {name} = {counter} % {size};")
            counter += f" / {size}"
        return [sympy_index_symbol(name) for name in names]

    def index_expr(self, expression: Any, dtype: torch.dtype) -> str:
        return self.to_dtype(self.index(expression), dtype)

    value_expr = index_expr

    def indirect_indexing(self, value: str, size: Any, check: bool, wrap_neg: bool) -> Any:
        """Makes an index of a value, as for `x[rows]`."""
        if wrap_neg:
            value = self.let(f"{value} < 0 ? {value} + {self.index(size)} : {value}")
        if check:
            value = self.let(f"checked_index({value}, {self.index(size)})")
        return sympy_index_symbol(str(value))

    def check_bounds(self, index: Any, size: Any, lower: bool, upper: bool) -> None:
        self.let(f"checked_index({self.index(index)}, {self.index(size)})")

    def element(self, buffer: str, index: Any) -> str:
        buffer = V.graph.scheduler.mutation_real_name.get(buffer, buffer)
        self.buffers[buffer] = V.graph.get_dtype(buffer)
        return f"{buffer}[{self.index(index)}]"

    def load(self, buffer: str, index: Any) -> str:
        if buffer in self.in_registers:
            return buffer
        return self.let(spelling.loaded(self.element(buffer, index), V.graph.get_dtype(buffer)))

    load_seed = load

    def store(self, buffer: str, index: Any, value: str, mode: str | None = None) -> None:
        dtype = V.graph.get_dtype(buffer)
        if buffer in self.in_registers:
            self.lines.append(f"__auto_type {buffer} = {self.to_dtype(value, dtype)};")
            return
        if mode == "atomic_add":  # One thread runs the whole kernel.
            value = self.add(self.load(buffer, index), value)
        self.lines.append(f"{self.element(buffer, index)} = {spelling.stored(value, dtype)};")

    # [end]

    # [14 reductions]
    def accumulator(self, ctype: str, start: object) -> str:
        name = next(self.names)
        self.before.append(f"{ctype} {name} = {start};")
        return name

    def reduction(self, dtype: torch.dtype, source: torch.dtype, kind: str, value: str) -> Any:
        if kind == "welford_reduce":  # A variance needs these three.
            mean, squares, count = (self.accumulator("double", 0) for _ in range(3))
            step = self.let(f"{value} - {mean}")
            self.lines.append(f"{mean} += {step} / ++{count};")
            self.lines.append(f"{squares} += {step} * ({value} - {mean});")
            return mean, squares, count
        if kind.removeprefix("arg") not in spelling.REDUCTIONS:
            raise NotImplementedError(f"acme cannot compile the reduction {kind}.")
        operation, for_floats, for_integers = spelling.REDUCTIONS[kind.removeprefix("arg")]
        start = ("double", for_floats) if source.is_floating_point else ("int64_t", for_integers)
        total = self.accumulator(*start)
        result, updated = total, self.let(spelling.OPERATIONS[operation].format(total, value))
        if kind.startswith("arg"):  # The place of the last change.
            result, place = self.accumulator("int64_t", 0), self.accumulator("int64_t", 0)
            has_changed = f"{updated} != {total} && {total} == {total}"  # A NaN stays.
            self.lines.append(f"if ({has_changed}) {result} = {place}; ++{place};")
        self.lines.append(f"{total} = {updated};")
        return result

    def store_reduction(self, buffer: str, index: Any, value: str) -> None:
        dtype = V.graph.get_dtype(buffer)
        self.after.append(f"{self.element(buffer, index)} = {spelling.stored(value, dtype)};")

    # [end]
