"""cuDNN's recurrent layers. They lack a gradient in eval mode and a second one, and autocast runs
them in float16 whatever its dtype."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from mapdevice._torch_private import tree_flatten, tree_unflatten
from mapdevice.disguise.cards import GPU, refuse
from mapdevice.disguise.cards._torch_private import AUTOGRAD, BACKEND, Call, around, is_transformed
from mapdevice.disguise.changes import call
from mapdevice.disguise.patching import Patch

_REASON = (
    "cuDNN lacks some gradients, by aten/src/ATen/native/cudnn/RNN.cpp and "
    "tools/autograd/derivatives.yaml, and has its own autocast, in aten/src/ATen/cudnn."
)


def patches() -> Iterator[Patch]:
    for layer in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
        for op in (f"aten::{layer}.input", f"aten::{layer}.data"):
            yield Patch(
                op, _REASON, call(functools.partial(around, op, _layer, [AUTOGRAD, BACKEND]))
            )


def _uses_cudnn(sequence: Tensor) -> bool:
    has_dtype = sequence.dtype != torch.bfloat16 or GPU.capability >= (8, 0)
    return bool(torch.backends.cudnn.enabled and has_dtype and sequence.numel())


def _run(it: Call) -> Any:
    if not (torch.is_autocast_enabled("mapdev") and _uses_cudnn(it.first)):
        return it.run()
    values, structure = tree_flatten(it.arguments)
    with torch.autocast("mapdev", enabled=False):
        return it.run(**tree_unflatten(map(_as_half, values), structure))


def _as_half(value: Any) -> Any:
    is_cast = isinstance(value, Tensor) and value.dtype in (torch.float32, torch.bfloat16)
    return value.half() if is_cast else value


def _layer(it: Call) -> Any:
    results = _run(it)
    # A subclass means that the layer is being traced.
    if type(results[0]) is Tensor and _uses_cudnn(it.first) and not is_transformed():
        states = it.hx if isinstance(it.hx, list) else [it.hx]
        inputs = [tensor for tensor in (it.first, *states, *it.params) if tensor.requires_grad]
        for node in {result.grad_fn for result in results} - {None}:
            node.register_prehook(functools.partial(_before_backward, it.train, inputs))
    return results


def _before_backward(was_training: bool, inputs: Sequence[Tensor], grads: Any) -> Any:
    if not was_training:
        refuse("cudnn RNN backward can only be called in training mode")
    if not torch.is_grad_enabled():
        return None
    mark: Any = _FirstOrderOnly.apply
    return tuple(None if it is None else mark(it, *inputs) for it in grads)


class _FirstOrderOnly(torch.autograd.Function):
    """It takes the layer's inputs too, so that any second gradient of theirs must pass it."""

    @staticmethod
    def forward(context: Any, grad: Tensor, *inputs: Tensor) -> Tensor:
        return grad.view_as(grad)

    @staticmethod
    def backward(context: Any, *grads: Any) -> NoReturn:
        refuse(
            "the derivative for '_cudnn_rnn_backward' is not implemented. Double backwards is not "
            "supported for CuDNN RNNs due to limitations in the CuDNN API. Run the forward pass "
            "under `torch.backends.cudnn.flags(enabled=False)`.",
            NotImplementedError,
        )
