"""Captured graphs, and compiled programs of several ops in mixed precision."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mapdevice_tools.conformance._checks.compiled import COMPILE_OPTIONS
from mapdevice_tools.conformance._checks.contract.feature import (
    Feature,
    expect,
    expect_equal,
    filled,
    numbers,
    require_accelerator,
    wait_for,
)
from mapdevice_tools.conformance._checks.contract.precision import lower_dtypes, try_autocast
from mapdevice_tools.conformance._checks.trial import AbsentError


def _captured(device: torch.device, function: Callable[[], Tensor]) -> tuple[Any, Tensor]:
    require_accelerator(device)
    # CUDA's graphs are older than the interface that other devices share.
    graph = torch.cuda.CUDAGraph() if device.type == "cuda" else torch.accelerator.Graph()
    wait_for(device)
    with torch.Stream(device):
        graph.capture_begin()
        try:
            result = function()
        finally:
            graph.capture_end()
    return graph, result


graphs = Feature("graphs", "13-graphs", lambda it: _captured(it, filled(1, it).neg))


@graphs.promise
def run_at_each_replay(device: torch.device) -> None:
    """A capture runs nothing. Each replay reads its inputs anew, and no other tensor's memory."""
    x = filled(1, device)
    graph, result = _captured(device, lambda: (x.add_(1) * x).add(x))
    expect_equal(x, 1, "A tensor that only a capture has changed")
    others = [filled(7, device) for _ in range(4)]
    for value in (2, 3):
        graph.replay()
        expect_equal(result, value * value + value, "A replay's result")
    for other in others:
        expect_equal(other, 7, "A tensor that was made after the capture")


@graphs.promise
def draw_new_numbers(device: torch.device) -> None:
    """Each replay of a random op gives other numbers."""
    graph, result = _captured(device, lambda: torch.rand(99, device=device))
    draws = []
    for _ in range(2):
        graph.replay()
        draws.append(result.cpu())
    expect(not draws[0].equal(draws[1]), "Two replays give the same numbers.")


def _compile(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, options=COMPILE_OPTIONS, **options)


def _try_compiling(device: torch.device) -> None:
    if device not in _COMPILES:
        _compile(lambda x: x + 1)(filled(1, device))
        _COMPILES.add(device)


def _expect_all(actual: Any, expected: Any, tolerance: float) -> None:
    for i, (ours, wanted) in enumerate(zip(actual, expected, strict=True)):
        expect(ours.dtype == wanted.dtype, f"Result {i} is {ours.dtype}, not {wanted.dtype}.")
        expect_equal(ours, wanted, f"Result {i}", tolerance)


_COMPILES: set[torch.device] = set()
compiled = Feature("compile", "14-inductor", _try_compiling)


@compiled.promise
def keeps_casts(device: torch.device) -> None:
    """A fused kernel keeps its casts, and takes a long sum of halves in single precision."""

    def program(x: Tensor) -> list[Tensor]:
        halves = [x.bfloat16(), x.half()]
        widened = [(it * 2).float() + 1 for it in halves]
        return [*widened, F.silu(halves[0]).float(), *(it.abs().sum(1) for it in halves)]

    x = numbers(19, 4099)
    _expect_all(_compile(program)(x.to(device)), program(x), 2**-7)


@compiled.promise
def trains_under_autocast(device: torch.device) -> None:
    """A compiled layer with a norm and a loss has eager mode's dtypes, value and gradients."""
    try:
        try_autocast(device)
    except Exception as error:
        raise AbsentError("It needs autocast.") from error

    def loss_of(x: Tensor, first: Tensor, second: Tensor, classes: Tensor) -> Tensor:
        hidden = F.gelu(F.linear(F.layer_norm(x, [67]), first))
        return F.cross_entropy(F.linear(hidden, second), classes)

    def step(function: Callable[..., Tensor], device: torch.device, **autocast: Any) -> Any:
        shapes = [(37, 67), (131, 67), (19, 131)]
        leaves = [(numbers(*it) / 8).to(device).requires_grad_() for it in shapes]
        with torch.autocast(device.type, **autocast):
            loss = function(*leaves, torch.arange(37).remainder(19).to(device))
        return loss, *torch.autograd.grad(loss, leaves)

    actual = step(_compile(loss_of), device, dtype=lower_dtypes(device)[0])
    _expect_all(actual, step(loss_of, torch.device("cpu"), enabled=False), 2**-5)


@compiled.promise
def follows_shapes_and_writes(device: torch.device) -> None:
    """One compiled program takes any size, and its writes through views reach its inputs."""

    def program(x: Tensor, rows: Tensor) -> list[Tensor]:
        x[1:, ::2].mul_(2)
        picked = x.t()[rows].bfloat16()
        return [x, picked.float().amax(0), (picked > 0).sum(1), picked.float().softmax(1)]

    dynamic = _compile(program, dynamic=True)
    for shape in [(5, 19), (67, 131), (3, 4099)]:
        rows = torch.arange(shape[1]).flip(0)[::3]
        actual = dynamic(numbers(*shape).to(device), rows.to(device))
        _expect_all(actual, program(numbers(*shape), rows), 1e-5)
