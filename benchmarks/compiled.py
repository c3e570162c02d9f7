"""torch.compile against eager mode, both on mapdev: `python -m benchmarks.compiled`."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from benchmarks.models import MODELS
from benchmarks.timing import Workload, parse_options, print_table


def _in_mode(mode: str, function: Callable[..., Any]) -> Any:
    if mode == "eager":
        return function
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True)


def chain(mode: str) -> Callable[[], Tensor]:
    """Ten cheap ops on 16M elements, whose time is that of moving them."""

    def function(x: Tensor, y: Tensor) -> Tensor:
        return (((x * 2 + y).relu() - 0.5) * y + x).abs().clamp(max=3).neg() / 4

    torch.manual_seed(0)
    x, y = torch.randn(2, 2**24).to("mapdev")
    return partial(_in_mode(mode, function), x, y)


def inference(name: str, mode: str) -> Callable[[], Tensor]:
    torch.manual_seed(0)
    model = MODELS[name]()
    module = _in_mode(mode, model.module.to("mapdev").eval())
    return partial(torch.no_grad()(module.__call__), model.input.to("mapdev"))


def training(name: str, mode: str) -> Callable[[], Tensor]:
    """A forward and a backward pass, with dropout and batch statistics."""
    torch.manual_seed(0)
    model = MODELS[name]()
    module, x = _in_mode(mode, model.module.to("mapdev").train()), model.input.to("mapdev")
    parameters = list(module.parameters())

    def repeat() -> Any:
        output = module(x)
        return torch.autograd.grad(output, parameters, output.detach())

    # Compiled dropout draws other numbers, so the first call, whose result is compared, has none.
    @torch.no_grad()
    def first() -> Any:
        output = module.eval()(x)
        module.train()
        return output

    calls = itertools.chain([first], itertools.repeat(repeat))
    return lambda: next(calls)()


WORKLOADS: dict[str, Workload] = {"chain of ten, 16M elements": chain} | {
    f"{name}, {work.__name__}": partial(work, name)
    for name in MODELS
    for work in (inference, training)
}

if __name__ == "__main__":
    options = parse_options("python -m benchmarks.compiled", __doc__, WORKLOADS)
    print_table(WORKLOADS, ("compiled", "eager"), options)
