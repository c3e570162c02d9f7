"""A trial under torch.compile: the compiled call must do what the CPU's eager call does."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import torch

from mapdevice_tools.conformance._checks.comparison import Comparison
from mapdevice_tools.conformance._checks.references import Observation
from mapdevice_tools.conformance._checks.trial import UnjudgedError, explain

COMPILE_OPTIONS: dict[str, Any] = {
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

    def observe_tested(self, device: str) -> Observation:
        op = self.op

        def call(*args: Any, **kwargs: Any) -> Any:
            return op(*args, **kwargs)

        # Each sample is compiled afresh and whole, so that nothing can run eagerly unnoticed.
        torch.compiler.reset()
        compiled = torch.compile(call, fullgraph=True, options=COMPILE_OPTIONS)
        try:
            return replace(self, function=partial(self.around, compiled)).observe(device)
        except Exception as error:
            # No backend gets to see an op that PyTorch cannot trace.
            if not self._can_be_traced(call):
                raise UnjudgedError(f"PyTorch cannot trace it whole: {explain(error)}") from None
            raise

    def _can_be_traced(self, call: Callable[..., Any]) -> bool:
        torch.compiler.reset()
        traced = torch.compile(call, fullgraph=True, backend="aot_eager")
        try:
            replace(self, function=partial(self.around, traced)).observe("cpu")
        except Exception:
            return False
        return True
