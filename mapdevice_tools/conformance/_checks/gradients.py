"""Gradients that are comparable between devices and dtypes."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from mapdevice_tools.conformance._checks.staging import tensors_in


def exact_noise(like: Tensor, seed: int) -> Tensor:
    """Seeded sixteenths between -2 and 2, which every floating dtype holds exactly."""
    generator = torch.Generator().manual_seed(seed)
    parts = torch.randint(-32, 33, (2, *like.shape), generator=generator) / 16
    return (torch.complex(*parts) if like.is_complex() else parts[0]).to(like.dtype)


def gradients_of(
    result: Any, inputs: Sequence[Tensor], arrange: Callable[[Tensor], Tensor] | None = None
) -> Sequence[Tensor]:
    """The gradients of a fixed, random sum over `result`. `arrange` lays out its weights."""
    outputs = [tensor for tensor in tensors_in(result) if tensor.requires_grad]
    inputs = [tensor for tensor in inputs if tensor.requires_grad]
    if not outputs or not inputs:
        return ()
    outputs = [t if t.layout == torch.strided else t.to_dense() for t in outputs]
    weights = [exact_noise(output, i).to(output.device) for i, output in enumerate(outputs)]
    weights = [arrange(weight) for weight in weights] if arrange else weights
    return torch.autograd.grad(outputs, inputs, weights, materialize_grads=True)
