"""Importing this builds snake.cpp, and tells autograd and torch.compile about its ops."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils import cpp_extension

import mapdevice

cpp_extension.load(
    "custom_op",
    [str(Path(__file__).with_name("snake.cpp"))],
    extra_cflags=["-O2", "-DAT_PER_OPERATOR_HEADERS"],
    extra_include_paths=[mapdevice.get_include()],
    extra_ldflags=[mapdevice.get_library()],
    is_python_module=False,
)
snake = torch.ops.custom_op.snake


def _like_the_first(x: Tensor, *rest: Any) -> Tensor:
    return x.new_empty(x.shape)


def _save(ctx: Any, inputs: tuple[Tensor, float], output: Tensor) -> None:
    x, ctx.a = inputs
    ctx.save_for_backward(x)


@torch.autograd.function.once_differentiable
def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
    return torch.ops.custom_op.snake_backward(grad, *ctx.saved_tensors, ctx.a), None


# torch.compile traces with tensors that have no data, so it needs each result's shape.
torch.library.register_fake("custom_op::snake", _like_the_first)
torch.library.register_fake("custom_op::snake_backward", _like_the_first)
torch.library.register_autograd("custom_op::snake", _backward, setup_context=_save)
