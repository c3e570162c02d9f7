"""Whole models in float32: a step of training, inference, and generating text."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks import networks
from benchmarks.networks import Model
from benchmarks.workloads import Side, Sizes, Workload


def _as_run(function: Callable[..., Any], side: Side, **options: Any) -> Any:
    if not side.compiles:
        return function
    torch.compiler.reset()
    return torch.compile(function, **options)


def inference(make: Callable[[], Model], side: Side) -> Callable[[], Tensor]:
    model = make()
    module = _as_run(model.module.to(side.device).eval(), side)
    return partial(torch.no_grad()(module.__call__), model.input.to(side.device))


def training(make: Callable[[], Model], side: Side) -> Callable[[], Tensor]:
    """Forward, cross entropy, backward and AdamW."""
    model = make()
    module, x = model.module.to(side.device).train(), model.input.to(side.device)
    # The rate is so low that the loss stays high: a vanishing one would bring slow subnormals.
    optimizer = torch.optim.AdamW(module.parameters(), lr=1e-6)
    forward = _as_run(module, side)
    first = next(module.parameters())

    def step() -> Any:
        logits = forward(x).flatten(0, -2)
        labels = torch.arange(len(logits), device=side.device) % logits.shape[1]
        optimizer.zero_grad()
        F.cross_entropy(logits, labels).backward()
        optimizer.step()
        return first.grad

    return step


def _generation(prompt: int, count: int, side: Side) -> Callable[[], Tensor]:
    model = networks.pretrained("AutoModelForCausalLM", networks.DISTILGPT2).to(side.device)
    model.forward = _as_run(model.forward, side, dynamic=True)
    ids = torch.randint(50_000, (1, prompt)).to(side.device)
    options = {"min_new_tokens": count, "max_new_tokens": count, "pad_token_id": 0}
    return partial(model.generate, ids, attention_mask=torch.ones_like(ids), **options)


def whole(sizes: Sizes) -> list[Workload]:
    def named(kind: str, make: Callable[..., Model], *shape: int) -> tuple[str, Any]:
        varied = sizes(*shape)
        return f"{kind}, {' x '.join(map(str, varied))}", partial(make, *varied)

    trained = [
        named("GPT", networks.gpt, 8, 96),
        named("ResNet-18", networks.resnet18, 32, 32),
        named("MLP", networks.mlp, 256, 1024),
        named("LSTM", networks.lstm, 32, 64, 256),
    ]
    published = [
        named("all-MiniLM-L6-v2", networks.minilm, 8, 128),
        named("ResNet-50", networks.resnet50, 4, 224),
    ]
    prompt, count = sizes(16, 32)
    return [
        # A ReLU near zero can flip, which the first layer's gradient feels most.
        *(Workload(f"{n}, training", partial(training, m), tolerance=2e-2) for n, m in trained),
        *(Workload(f"{n}, inference", partial(inference, m)) for n, m in trained + published),
        Workload(f"distilgpt2, {count} tokens after {prompt}", partial(_generation, prompt, count)),
    ]


def chain(sizes: Sizes) -> list[Workload]:
    """Ten cheap ops, whose time is that of moving their operands."""
    (count,) = sizes(2**24)

    def function(x: Tensor, y: Tensor) -> Tensor:
        return (((x * 2 + y).relu() - 0.5) * y + x).abs().clamp(max=3).neg() / 4

    def prepare(side: Side) -> Callable[[], Tensor]:
        return partial(_as_run(function, side), *torch.randn(2, count).to(side.device))

    return [Workload(f"chain of ten pointwise ops, {count}", prepare, bytes=12 * count)]
