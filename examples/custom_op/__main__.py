"""Runs the op eagerly and compiled, beside its formula on the CPU."""

from collections.abc import Callable

import torch
from torch import Tensor

from . import snake


def on_mapdev(x: Tensor) -> Tensor:
    result: Tensor = snake(x.to("mapdev") * 2, 0.5) + 1
    return result.cpu()


def by_formula(x: Tensor) -> Tensor:
    return x * 2 + torch.sin(x).square() / 0.5 + 1


def values_and_gradient(function: Callable[[Tensor], Tensor]) -> list[Tensor]:
    x = torch.linspace(-3, 3, 100_000, requires_grad=True)
    y = function(x)
    return [y, *torch.autograd.grad(y.sum(), x)]


for name, form in (("eager", on_mapdev), ("compiled", torch.compile(on_mapdev, fullgraph=True))):
    torch.testing.assert_close(values_and_gradient(form), values_and_gradient(by_formula))
    print(f"{name}: the values and the gradient match the formula")
