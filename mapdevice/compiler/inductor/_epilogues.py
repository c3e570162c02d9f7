"""Joins a product or a convolution with what follows it: a scale and a shift for each channel,
which is what batch norm comes to, a residual, and an activation.

Inductor does that for CUDA with Triton templates. Ours are two ops, whose kernels finish each
block of the result while it is in the cache.
"""

import math
import re
from dataclasses import dataclass, replace
from types import BuiltinFunctionType, FunctionType
from typing import Any

import torch
from torch import Tensor, fx

from mapdevice.compiler.inductor._patterns import (
    CAST,
    RESHAPES,
    call,
    match_activation,
    uncast,
    value_of,
)
from mapdevice.compiler.inductor._torch_private import is_aten, is_known

aten, _ours = torch.ops.aten, torch.ops.mapdev
_READS_STRIDES = re.compile(r"as_strided|view\.dtype|view_as_|_fft_|resize|set_")
_DTYPES = (torch.float32, torch.bfloat16, torch.float16)


def _fake_product(a: Tensor, b: Tensor, *_: object) -> Tensor:
    return a.new_empty(a.size(0), b.size(1))


def _fake_convolution(image: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    stride, padding, dilation, groups = options[:4]
    plain = aten.convolution(image, weight, bias, stride, padding, dilation, False, [0], groups)
    return torch.empty_like(plain, memory_format=torch.channels_last)


torch.library.register_fake("mapdev::fused_mm", _fake_product)
torch.library.register_fake("mapdev::fused_conv2d", _fake_convolution)


@dataclass(frozen=True)
class _Chain:
    """`end` is activation(the `steps` applied to the product + residual), in some shape."""

    end: fx.Node
    steps: tuple[tuple[Any, fx.Node], ...] = ()  # An op, and its vector.
    residual: fx.Node | None = None
    activation: str = ""
    shape: Any = None  # The argument of the last reshape.


def fuse_epilogues(graph: fx.Graph) -> None:
    # A fused op runs where its last step did, which could be on another stream or past a wait.
    if any("stream" in node.meta.get("custom", ()) for node in graph.nodes):
        return
    ops = [aten.mm.default, aten.addmm.default]
    if _takes_any_layout(graph):
        ops.append(aten.convolution.default)
    for product in [node for node in graph.nodes if node.target in ops and node.users]:
        if arguments := _arguments_of(product):
            chain = _longest_chain(product)
            has_bytes = value_of(arguments[1]).dtype == torch.int8
            if has_bytes or chain.steps or chain.residual or chain.activation:
                _rewrite(product, arguments, chain)


def _takes_any_layout(graph: fx.Graph) -> bool:
    """Whether nothing counts on the strides that a convolution's result had before."""
    # Only a whole graph has this mark. The branches of torch.cond must agree in their strides.
    if "user_visible_output_idxs" not in graph.output_node().meta:
        return False
    return all(
        not _READS_STRIDES.search(str(op)) and torch.Tag.needs_fixed_stride_order not in op.tags
        if is_aten(op := node.target)
        else isinstance(op, BuiltinFunctionType | FunctionType)
        for node in graph.nodes
        if node.op == "call_function"
    )


def _arguments_of(product: Any) -> list[Any] | None:
    """Those that come before the epilogue's. None if our op cannot stand for the node."""
    result = value_of(product)
    if result.device.type != "mapdev" or result.dtype not in _DTYPES or product.kwargs:
        return None
    if product.target is aten.convolution.default:
        *front, is_transposed, _, groups = product.args
        return None if is_transposed or result.dim() != 4 else [*front, groups]
    *bias, a, b = product.args
    # torchao casts an 8-bit weight for each call. Our kernel does that in registers.
    if b.target is CAST and value_of(b.args[0]).dtype == torch.int8:
        b = b.args[0] if value_of(b.args[0]).device == result.device else b
    return [a, b, *(bias or [None])]


def _longest_chain(product: fx.Node) -> _Chain:
    longest = _Chain(product)
    chain: _Chain | None = longest
    while chain and not _has_effects_between(product, chain.end):
        result = value_of(chain.end)
        has_our_strides = product.target is aten.convolution.default or _is_dense(result)
        if has_our_strides and result.dtype == value_of(product).dtype:
            longest = chain
        chain = _extended(chain, product)
    return longest


def _is_dense(tensor: Tensor) -> bool:
    return all(
        is_known(size == 1) or is_known(stride == math.prod(tensor.shape[dim + 1 :]))
        for dim, (size, stride) in enumerate(zip(tensor.shape, tensor.stride(), strict=True))
    )


def _has_effects_between(first: fx.Node, last: fx.Node) -> bool:
    while last is not first and not last.is_impure(impure_random=False):
        last = last.prev
    return last is not first


def _extended(chain: _Chain, product: fx.Node) -> _Chain | None:
    """By one step that nothing else needs the input of."""
    if not chain.activation and (found := match_activation(chain.end)):
        return replace(chain, activation=found[0], end=found[1])
    if len(chain.end.users) != 1:
        return None
    (user,) = chain.end.users
    before, after = value_of(chain.end), user.meta.get("val")
    if not isinstance(after, Tensor) or user.kwargs or after.device != before.device:
        return None
    is_image = product.target is aten.convolution.default
    if user.target in RESHAPES:
        is_kept = not is_image and after.dim() > 0 and is_known(after.size(-1) == before.size(-1))
        return replace(chain, end=user, shape=user.args[1]) if is_kept else None
    if after.dtype not in (value_of(product).dtype, torch.float32):
        return None
    if user.target is CAST:
        return replace(chain, end=user)

    commutes = user.target in (aten.add.Tensor, aten.mul.Tensor)
    is_step = commutes or (user.target is aten.sub.Tensor and user.args[0] is chain.end)
    others = [it for it in user.all_input_nodes if it is not chain.end]
    if not is_step or chain.activation or chain.residual or len(others) != 1:
        return None
    other = value_of(others[0])
    if not isinstance(other, Tensor) or other.device != before.device:
        return None
    if not (other.is_floating_point() and _has_shape(after, before.shape)):
        return None
    channels = (before.size(1), 1, 1) if is_image else before.shape[-1:]
    if _has_shape(other, (1,) * (other.dim() - len(channels)) + tuple(channels)):
        return replace(chain, end=user, steps=(*chain.steps, (user.target, others[0])))
    if user.target is aten.add.Tensor and _has_shape(other, before.shape):
        return replace(chain, end=user, residual=others[0])
    return None


def _has_shape(tensor: Tensor, shape: Any) -> bool:
    pairs = zip(tensor.shape, shape, strict=False)
    return tensor.dim() == len(shape) and all(is_known(a == b) for a, b in pairs)


def _rewrite(product: Any, arguments: list[Any], chain: _Chain) -> None:
    graph, is_image = product.graph, product.target is aten.convolution.default
    with graph.inserting_before(chain.end):
        scale = shift = None
        for op, operand in chain.steps:
            vector = call(graph, aten.reshape.default, uncast(operand), [-1])
            if len(chain.steps) > 1:
                vector = call(graph, CAST, vector, torch.float32)
            if op is aten.mul.Tensor:
                scale = call(graph, op, scale, vector) if scale else vector
            if shift:
                shift = call(graph, op, shift, vector)
            elif op is not aten.mul.Tensor:
                shift = vector if op is aten.add.Tensor else call(graph, aten.neg.default, vector)

        residual = chain.residual and uncast(chain.residual)
        if residual and not is_image:
            rows = call(graph, aten.sym_size.int, arguments[0], 0)
            columns = call(graph, aten.sym_size.int, arguments[1], 1)
            residual = call(graph, aten.reshape.default, residual, [rows, columns])
        op = _ours.fused_conv2d.default if is_image else _ours.fused_mm.default
        fused = call(graph, op, *arguments, scale, shift, residual, chain.activation)
        if chain.shape is not None:
            fused = call(graph, aten.reshape.default, fused, chain.shape)
    chain.end.replace_all_uses_with(fused)
    # What is left of the chain would hide from the next product that it is a value's only user.
    unused = [chain.end]
    for node in unused:
        inputs = node.all_input_nodes
        graph.erase_node(node)
        unused += [it for it in inputs if not it.users and not it.is_impure()]
