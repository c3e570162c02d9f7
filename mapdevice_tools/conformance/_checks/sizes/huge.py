"""The `huge` check: tensors with more elements than a signed 32-bit index reaches.

The CPU could not hold a copy of each. So a tensor repeats a short pattern, and the parts of a
result at its start, around 2³¹ and at its end are compared with the CPU's for those parts alone.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from mapdevice_tools.conformance._checks import quirks
from mapdevice_tools.conformance._checks.comparison import Comparison
from mapdevice_tools.conformance._checks.databases import OpInfo
from mapdevice_tools.conformance._checks.references import Observation
from mapdevice_tools.conformance._checks.samples import Samples
from mapdevice_tools.conformance._checks.staging import Staged, is_dense, map_leaves, tensors_in
from mapdevice_tools.conformance._checks.trial import (
    MismatchError,
    Trial,
    UnjudgedError,
    synchronize,
)

PERIOD = 4099  # A prime, so an index that wraps meets another value.
ROWS = 2**31 // PERIOD + 3
ELEMENTS = ROWS * PERIOD
_SEEN_ROWS = (0, ROWS - 3, ROWS - 2, ROWS - 1)  # The second holds element 2³¹.
_LAST = ELEMENTS - 1


def _at(x: Tensor, *positions: int) -> Tensor:
    return torch.tensor(positions).to(x.device)


def _ends(x: Tensor) -> list[Any]:
    return [x.view(-1)[:1].item(), x.view(-1)[-1:].item()]


# For a vector of int8 that is all 1 but for a last element of 7: a call, and what it must give.
_WHOLE: dict[str, tuple[Callable[[Tensor], Any], Any]] = {
    "sum": (lambda x: x.view(ROWS, PERIOD).sum(1, dtype=torch.int8)[-1].item(), (PERIOD + 6) % 256),
    "amax": (lambda x: x.amax().item(), 7),
    "argmax": (lambda x: x.argmax().item(), _LAST),
    "max.reduction_with_dim": (lambda x: x.max(0).indices.item(), _LAST),
    "any": (lambda x: (x == 7).any().item(), True),
    "count_nonzero": (lambda x: x.count_nonzero().item(), ELEMENTS),
    "nonzero": (lambda x: (x == 7).nonzero().tolist(), [[_LAST]]),
    "masked_select": (lambda x: x.masked_select(x == 7).tolist(), [7]),
    "cumsum": (lambda x: _ends(x.cumsum(0, dtype=torch.int8)), [1, (ELEMENTS + 134) % 256 - 128]),
    "clone": (lambda x: _ends(x.clone()), [1, 7]),
    "contiguous": (lambda x: _ends(x.view(ROWS, PERIOD).t().contiguous()), [1, 7]),
    "half": (lambda x: _ends(x.half()), [1, 7]),
    "fill": (lambda x: _ends(x.fill_(3)), [3, 3]),
    "flip": (lambda x: _ends(x.flip(0)), [7, 1]),
    "cat": (lambda x: _ends(torch.cat([x[:5], x])), [1, 7]),
    "where": (lambda x: _ends(torch.where(x == 7, x, 2)), [2, 7]),
    "gather": (lambda x: x.gather(0, _at(x, 0, _LAST)).tolist(), [1, 7]),
    "index_select": (lambda x: x.index_select(0, _at(x, 0, _LAST)).tolist(), [1, 7]),
    "__getitem__": (lambda x: x[_at(x, 0, _LAST)].tolist(), [1, 7]),
    "take": (lambda x: x.take(_at(x, 0, _LAST)).tolist(), [1, 7]),
    "scatter": (lambda x: _ends(x.scatter_(0, _at(x, _LAST), 3)), [1, 3]),
    "index_fill": (lambda x: _ends(x.index_fill_(0, _at(x, _LAST), 3)), [1, 3]),
    "index_put": (lambda x: _ends(x.index_put_((_at(x, _LAST),), x[:1] + 2)), [1, 3]),
    "index_add": (lambda x: _ends(x.index_add_(0, _at(x, _LAST), x[:1] + 2)), [1, 10]),
}


def dtype_for(op: OpInfo) -> torch.dtype | None:
    """The narrowest that the op has. Each kernel has one way to count, whatever the dtype."""
    if op.full_name in _WHOLE:
        return torch.int8
    has = op.supported_dtypes("cpu") if quirks.is_elementwise(op) else ()
    return next((dtype for dtype in (torch.bfloat16, torch.int8) if dtype in has), None)


def trials(samples: Samples) -> Iterator[Trial]:
    if samples.op.full_name in _WHOLE:
        function, answer = _WHOLE[samples.op.full_name]
        yield _Whole("whole", function, answer=answer)
        return
    for trial in samples.first(1, lambda it: is_dense(it.args[0]) and it.args[0].numel() >= 5):
        yield _in_rows(trial)
        return


def _in_rows(trial: Comparison) -> Trial:
    """With one tensor for all operands, to stay within the memory."""
    row = trial.args[0].flatten().repeat(PERIOD)[:PERIOD]
    args = map_leaves(lambda leaf: row if is_dense(leaf) else leaf, trial.args)
    closeness = replace(trial.closeness, exact=False)
    return _Rows(**vars(replace(trial, args=args, closeness=closeness, cpu_error="unsuitable")))


@dataclass
class _Whole(Trial):
    answer: Any = None

    def run(self, device: str) -> None:
        vector = _within_memory(lambda: torch.ones(ELEMENTS, dtype=torch.int8, device=device))
        vector[-1:].copy_(torch.tensor([7], dtype=torch.int8))
        result = _within_memory(lambda: self.function(vector))
        if result != self.answer:
            raise MismatchError(f"Over {ELEMENTS:,} elements it gives {result}, not {self.answer}.")

    def rehearse(self) -> None:
        """Its answer needs no CPU."""


class _Rows(Comparison):
    """An elementwise op, on a matrix that has the sample's vector in each row."""

    def observe_tested(self, device: str) -> Observation:
        staged = Staged(self.args, self.kwargs, device)
        row = staged.args[0]
        matrix = _within_memory(lambda: row.expand(ROWS, PERIOD).contiguous())
        args = map_leaves(lambda leaf: matrix if leaf is row else leaf, staged.args)
        result = _within_memory(lambda: self.function(*args, **staged.kwargs))
        synchronize(device)
        for tensor in tensors_in(result):
            first, *others = (tensor[i].cpu().to(torch.complex128) for i in _SEEN_ROWS)
            for i, other in zip(_SEEN_ROWS[1:], others, strict=True):
                if not torch.allclose(other, first, rtol=2**-6, equal_nan=True):
                    raise MismatchError(f"The result goes wrong by element {(i + 1) * PERIOD:,}.")
        return Observation(map_leaves(lambda it: it[-1].cpu(), result), staged.buffers)


def _within_memory(function: Callable[[], Any]) -> Any:
    try:
        return function()
    except torch.OutOfMemoryError as error:
        raise UnjudgedError("The device has too little memory.") from error
