"""The ops and gradients that a fallback to the CPU most often gets wrong, or never sees."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mapdevice_tools.conformance._checks.contract.feature import (
    Feature,
    expect,
    expect_equal,
    filled,
    numbers,
)

# Some devices convolve and multiply with a 10-bit mantissa by default.
_TOLERANCE = 2**-8

ops = Feature("ops", "03-fallback", lambda device: filled(1, device).sqrt())


@ops.promise
def write_where_they_are_told(device: torch.device) -> None:
    """An op in place writes through a view, and one with `out=` resizes and returns that tensor."""
    values = numbers(5, 7)
    base, out = values.to(device, copy=True), torch.empty(0, device=device)
    for tensor in (base, values):
        tensor.t()[1::2].clamp_(-1, 1)
    expect_equal(base, values, "A tensor, after a write to its view,")
    expect(torch.cumsum(base, 1, out=out) is out, "An op does not return its out= tensor.")
    expect_equal(out, values.cumsum(1), "An out= tensor")


@ops.promise
def update_running_statistics(device: torch.device) -> None:
    """Batch norm updates its running mean and variance, though its schema marks no write."""
    reference, layer, x = nn.BatchNorm1d(7), nn.BatchNorm1d(7).to(device), numbers(19, 7)
    reference(x)
    layer(x.to(device))
    for name in ("running_mean", "running_var"):
        expect_equal(getattr(layer, name), getattr(reference, name), name, 1e-5)


@ops.promise
def convolve(device: torch.device) -> None:
    """A convolution runs, though PyTorch sends it to no fallback."""
    x, weight, bias = numbers(2, 3, 9, 9), numbers(4, 3, 3, 3, seed=1), numbers(4, seed=2)
    actual = F.conv2d(x.to(device), weight.to(device), bias.to(device))
    expect_equal(actual, F.conv2d(x, weight, bias), "A convolution", _TOLERANCE)


def _differentiate(device: torch.device) -> None:
    leaf = filled(1, device).requires_grad_()
    (leaf * leaf).backward(filled(1, device))


autograd = Feature("autograd", "05-autograd", _differentiate)


@autograd.promise
def accumulates(device: torch.device) -> None:
    """A leaf's gradient sums all of its uses and all backward passes, on the leaf's own device."""
    there, here = filled(3, device).requires_grad_(), torch.ones(4099, requires_grad=True)
    for _ in range(2):
        (there * there + there * here.to(device)).sum().backward()
    for leaf, expected in [(there, 14), (here, 6)]:
        assert leaf.grad is not None
        expect(leaf.grad.device == leaf.device, f"A gradient is on {leaf.grad.device}.")
        expect_equal(leaf.grad, expected, f"The gradient of a leaf on {leaf.device}")


@autograd.promise
def reaches_every_parameter(device: torch.device) -> None:
    """A model with a convolution has the CPU's gradients."""
    reference = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh(), nn.Flatten(), nn.Linear(36, 5))
    for seed, parameter in enumerate(reference.parameters()):
        parameter.data = numbers(*parameter.shape, seed=seed) / 8

    def gradients(model: nn.Module, x: Tensor) -> tuple[Tensor, ...]:
        leaves = [x.requires_grad_(), *model.parameters()]
        return torch.autograd.grad(model(x).square().sum(), leaves)

    actual = gradients(copy.deepcopy(reference).to(device), numbers(2, 3, 5, 5).to(device))
    for i, expected in enumerate(gradients(reference, numbers(2, 3, 5, 5))):
        expect_equal(actual[i], expected, f"Gradient {i}", _TOLERANCE)
