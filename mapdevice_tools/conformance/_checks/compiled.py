"""A trial under torch.compile: the compiled call must do what the CPU's eager call does."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import torch

from mapdevice_tools.conformance._checks.comparison import Comparison, Observation

_OPTIONS: dict[str, Any] = {
    "fx_graph_cache": False,  # It may not know that a backend has changed.
    "compile_threads": 1,  # The cores are busy with other workers.
}


def _call_plainly(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


@dataclass
class Compiled(Comparison):
    op: Callable[..., Any] = _call_plainly
    around: Callable[..., Any] = _call_plainly  # It calls the op, and is not compiled itself.

    @classmethod
    def of(cls, trial: Comparison, around: Callable[..., Any] = _call_plainly) -> "Compiled":
        settings = {field.name: getattr(trial, field.name) for field in fields(trial)}
        settings["function"] = partial(around, trial.function)
        return cls(**settings, op=trial.function, around=around)

    def _observe_tested(self, device: str) -> Observation:
        op = self.op

        def call(*args: Any, **kwargs: Any) -> Any:
            return op(*args, **kwargs)

        # Each sample is compiled afresh and whole, so that nothing can run eagerly unnoticed.
        torch.compiler.reset()
        compiled = torch.compile(call, fullgraph=True, options=_OPTIONS)
        return replace(self, function=partial(self.around, compiled)).observe(device)
