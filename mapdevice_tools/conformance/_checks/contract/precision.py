"""Mixed precision: autocast and the gradient scaler."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mapdevice_tools.conformance._checks.contract.feature import (
    Feature,
    expect,
    expect_equal,
    module_of,
    numbers,
)
from mapdevice_tools.conformance._checks.trial import AbsentError


def lower_dtypes(device: torch.device) -> list[torch.dtype]:
    both = [torch.bfloat16, torch.float16]
    return [
        it
        for it in getattr(module_of(device), "get_amp_supported_dtype", both.copy)()
        if it in both
    ]


def try_autocast(device: torch.device) -> None:
    matrix = numbers(2, 2).to(device)
    with torch.autocast(device.type, lower_dtypes(device)[0]):
        if not torch.is_autocast_enabled(device.type):
            raise AbsentError("Autocast turns itself off.")
        torch.mm(matrix, matrix)


def _expect_dtypes(results: dict[str, Tensor], dtype: torch.dtype) -> None:
    for name, result in results.items():
        expect(result.dtype == dtype, f"{name} gives {result.dtype}, and not {dtype}.")


autocast = Feature("autocast", "11-autocast", try_autocast)


@autocast.promise
def lowers_products(device: torch.device) -> None:
    """Matrix products run in the region's dtype."""
    x = numbers(19, 19).to(device)
    for dtype in lower_dtypes(device):
        with torch.autocast(device.type, dtype):
            results = {
                "mm": x.mm(x),
                "addmm": x.addmm(x, x),
                "bmm": x[None].bmm(x[None]),
                "matmul": x @ x[0],
                "linear": F.linear(x, x, x[0]),
            }
        _expect_dtypes(results, dtype)
        expect_equal(results["mm"], numbers(19, 19).mm(numbers(19, 19)), "A product", 2**-7)


@autocast.promise
def raises_what_is_fragile(device: torch.device) -> None:
    """Losses run in single precision and, on an accelerator, so do sums, softmax and norms."""
    for dtype in lower_dtypes(device):
        x, classes = numbers(5, 19).to(device, dtype), torch.arange(5).to(device)
        with torch.autocast(device.type, dtype):
            results = {"mse_loss": F.mse_loss(x, x), "cross_entropy": F.cross_entropy(x, classes)}
            if device.type != "cpu":
                results |= {"sum": x.sum(), "exp": x.exp(), "softmax": x.softmax(1)}
                results |= {"log_softmax": x.log_softmax(1), "layer_norm": F.layer_norm(x, [19])}
        _expect_dtypes(results, torch.float32)


@autocast.promise
def leaves_the_rest_alone(device: torch.device) -> None:
    """Other ops keep their dtypes, as does all that is outside the region or on another device."""
    x = numbers(5, 5).to(device)
    with torch.autocast(device.type, lower_dtypes(device)[0]):
        results = {
            "add": x + x,
            "relu": x.relu(),
            "view": x.view(25),
            "mm with out=": torch.mm(x, x, out=x.clone()),
        }
        with torch.autocast(device.type, enabled=False):
            results["mm where autocast is disabled"] = x.mm(x)
        if device.type != "cpu":
            results["mm on the CPU"] = x.cpu().mm(x.cpu())
    _expect_dtypes(results | {"mm after the region": x.mm(x)}, torch.float32)


@autocast.promise
def follows_training(device: torch.device) -> None:
    """Gradients have their weights' dtype, and the next region sees the updated weights."""
    weight, x = nn.Parameter(numbers(7, 19).to(device)), numbers(5, 19, seed=1)
    for _ in range(2):
        with torch.autocast(device.type, lower_dtypes(device)[0]):
            result = F.linear(x.to(device), weight)
        expect_equal(result, F.linear(x, weight.cpu()), "A layer's result", 2**-7)
        (gradient,) = torch.autograd.grad(result.float().sum(), weight)
        _expect_dtypes({"A weight's gradient": gradient}, torch.float32)
        expect_equal(gradient, x.sum(0).expand(7, 19), "A weight's gradient", 2**-7)
        weight.data.add_(1)


def _scaled_step(
    scaler: Any, gradients: list[Tensor], device: torch.device, **options: Any
) -> list[Tensor]:
    """Returns how far one step of SGD moves weights that have those gradients."""
    weights = [torch.zeros_like(it).to(device).requires_grad_() for it in gradients]
    loss = sum((w * it.to(device)).sum() for w, it in zip(weights, gradients, strict=True))
    scaler.scale(loss).backward()
    scaler.step(torch.optim.SGD(weights, lr=1, **options))
    scaler.update()
    return [-weight.detach().cpu() for weight in weights]


def _new_scaler(device: torch.device) -> Any:
    return torch.amp.GradScaler(device.type, init_scale=1024, growth_interval=2)


def _gradients() -> list[Tensor]:
    return [numbers(3), numbers(70_001, seed=1), numbers(5, 7, seed=2)]


scaler = Feature(
    "scaler", "11-autocast", lambda it: _scaled_step(_new_scaler(it), [numbers(2)], it)
)


@scaler.promise
def unscales_and_grows(device: torch.device) -> None:
    """A step uses the true gradients, and the scale doubles after enough good steps."""
    scaler = _new_scaler(device)
    for scale in (1024, 2048, 2048, 4096):
        moves = _scaled_step(scaler, _gradients(), device)
        for move, gradient in zip(moves, _gradients(), strict=True):
            expect_equal(move, gradient, "A step")
        expect(scaler.get_scale() == scale, f"The scale is {scaler.get_scale()}, not {scale}.")


@scaler.promise
def skips_a_bad_step(device: torch.device) -> None:
    """One infinity or NaN, in any gradient, skips the step and halves the scale."""
    for value in (math.inf, -math.inf, math.nan):
        for tensor, element in [(0, 0), (1, 40_000), (1, -1), (2, -1)]:
            scaler, gradients = _new_scaler(device), _gradients()
            gradients[tensor].view(-1)[element] = value
            what = f"With {value} at [{element}] of gradient {tensor},"
            for move in _scaled_step(scaler, gradients, device):
                expect_equal(move, 0, f"{what} the step")
            expect(scaler.get_scale() == 512, f"{what} the scale becomes {scaler.get_scale()}.")


@scaler.promise
def steers_a_fused_optimizer(device: torch.device) -> None:
    """A fused step unscales the gradients itself, and skips itself if one is not finite."""
    scaler, gradients = _new_scaler(device), _gradients()
    for move, gradient in zip(
        _scaled_step(scaler, gradients, device, fused=True), gradients, strict=True
    ):
        expect_equal(move, gradient, "A fused step")
    gradients[1][-1] = math.inf
    for move in _scaled_step(scaler, gradients, device, fused=True):
        expect_equal(move, 0, "With an infinite gradient, a fused step")
