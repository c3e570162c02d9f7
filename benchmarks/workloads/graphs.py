"""Many ops on few elements, whose time is that of launching them unless a graph replays them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from benchmarks.workloads import Side, Sizes, Workload

# Each is four ops, which keep the values near one.
_STEPS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "pointwise": lambda x, y: (x * y + y).sigmoid() - y,
    "mixed": lambda x, y: (x @ y).softmax(1).relu() + y,
}


def _prepare(step: Any, shape: list[int], side: Side) -> Callable[[], Tensor]:
    x, y = torch.randn(2, *shape).to(side.device)

    def run() -> Tensor:
        result: Tensor = x
        for _ in range(50):
            result = step(result, y)
        return result

    if not side.replays:
        return run
    module = torch.get_device_module(side.device)
    graph = module.CUDAGraph()
    with module.graph(graph):
        result = run()

    def replay(inputs: object = (x, y)) -> Tensor:  # A graph does not keep its inputs alive.
        graph.replay()
        return result

    return replay


def small_ops(sizes: Sizes) -> list[Workload]:
    return [
        Workload(f"200 {kind} ops, {size} x {size}", partial(_prepare, step, [size, size]))
        for kind, step in _STEPS.items()
        for size in sizes(4, 16)
    ]
