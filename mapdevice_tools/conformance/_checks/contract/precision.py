"""Mixed precision: autocast and the gradient scaler."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mapdevice_tools.conformance._checks.contract.feature import (
    Feature,
    expect,
    expect_equal,
    filled,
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


def _classes(x: Tensor) -> Tensor:
    return torch.arange(len(x)).to(x.device)


# PyTorch's lists have these in single precision: the first for every device, and the others for
# CUDA and the accelerators that share its lists.
_LOSSES: dict[str, Callable[[Tensor], Tensor]] = {
    "cross_entropy": lambda x: F.cross_entropy(x, _classes(x)),
    "nll_loss": lambda x: F.nll_loss(x, _classes(x)),
    "binary_cross_entropy_with_logits": lambda x: F.binary_cross_entropy_with_logits(x, x),
    "mse_loss": lambda x: F.mse_loss(x, x),
    "l1_loss": lambda x: F.l1_loss(x, x),
    "smooth_l1_loss": lambda x: F.smooth_l1_loss(x, x),
    "huber_loss": lambda x: F.huber_loss(x, x),
    "kl_div": lambda x: F.kl_div(x, x, reduction="sum"),
    "soft_margin_loss": lambda x: F.soft_margin_loss(x, x),
    "triplet_margin_loss": lambda x: F.triplet_margin_loss(x, x, x),
    "cdist": lambda x: torch.cdist(x, x),
    "prod": torch.prod,
}
_UNARY = "acos asin cosh erfinv exp expm1 log log10 log1p log2 reciprocal rsqrt sinh sum tan"
_FRAGILE: dict[str, Callable[[Tensor], Tensor]] = {
    **{name: getattr(torch, name) for name in _UNARY.split()},
    "pow": lambda x: x.pow(2),
    "softplus": F.softplus,
    "softmax": lambda x: x.softmax(1),
    "log_softmax": lambda x: x.log_softmax(1),
    "logsumexp": lambda x: x.logsumexp(1),
    "cumsum": lambda x: x.cumsum(1),
    "cumprod": lambda x: x.cumprod(1),
    "sum over a dimension": lambda x: x.sum(1),
    "layer_norm": lambda x: F.layer_norm(x, x.shape[1:]),
    "group_norm": lambda x: F.group_norm(x, 1),
    "cosine_similarity": lambda x: F.cosine_similarity(x, x),
}

autocast = Feature("autocast", "11-autocast", try_autocast)


@autocast.promise
def lowers_products(device: torch.device) -> None:
    """Matrix products and convolutions run in the region's dtype."""
    x = numbers(19, 19).to(device)
    batch = x[None]
    for dtype in lower_dtypes(device):
        with torch.autocast(device.type, dtype):
            results = {
                "mm": x.mm(x),
                "mv": x @ x[0],
                "addmm": x.addmm(x, x),
                "bmm": batch.bmm(batch),
                "baddbmm": batch.baddbmm(batch, batch),
                "addbmm": x.addbmm(batch, batch),
                "linear": F.linear(x, x, x[0]),
                "prelu": F.prelu(x, x[0]),
                "attention": F.scaled_dot_product_attention(batch[None], batch[None], batch[None]),
                "conv1d": F.conv1d(batch, batch.permute(1, 2, 0)),
                "conv2d": F.conv2d(batch[None], batch[None]),
                "conv_transpose2d": F.conv_transpose2d(batch[None], batch[None]),
            }
        _expect_dtypes(results, dtype)
        expect_equal(results["mm"], numbers(19, 19).mm(numbers(19, 19)), "A product", 2**-7)


@autocast.promise
def raises_what_is_fragile(device: torch.device) -> None:
    """Losses run in single precision and, on an accelerator, so do sums, softmax and norms."""
    for dtype in lower_dtypes(device):
        x = numbers(5, 19).abs().add(1).div(4).to(device, dtype)
        calls = _LOSSES | ({} if device.type == "cpu" else _FRAGILE)
        with torch.autocast(device.type, dtype):
            results = {name: call(x) for name, call in calls.items()}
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


scaler = Feature("scaler", "11-autocast", lambda it: _new_scaler(it).scale(filled(1, it)))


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
