"""Which of CUDA's backends would run scaled_dot_product_attention.

One kernel of ours stands in for all three fused ones. Where the card has none of them, it holds the
whole matrix of scores, or refuses if the program has forbidden that.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mapdevice._versions import EFFICIENT_ATTENTION_GROUPS_HEADS
from mapdevice.disguise import _native
from mapdevice.disguise.as_cuda._torch_private import hide_from_dynamo
from mapdevice.disguise.as_cuda.two_faces import show
from mapdevice.disguise.cards import GPU, refuse
from mapdevice.disguise.cards._torch_private import AUTOGRAD, BACKEND, Call, around, attention_order
from mapdevice.disguise.cards.dtypes import HALVES
from mapdevice.disguise.changes import Function, call, wrap
from mapdevice.disguise.patching import Patch

FLASH, EFFICIENT, CUDNN, MATH = "FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION", "MATH"
_SOURCE = "aten/src/ATen/native/transformers/cuda/sdp_utils.cpp"
_LARGEST_GRID = 65535
_flags = torch.backends.cuda


class Attention(NamedTuple):
    query: Tensor
    key: Tensor
    value: Tensor
    attn_mask: Tensor | None
    dropout: float
    is_causal: bool
    enable_gqa: bool

    @property
    def tensors(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.query, self.key, self.value

    @property
    def trains(self) -> bool:
        return torch.is_grad_enabled() and any(it.requires_grad for it in self.tensors)


def patches() -> Iterator[Patch]:
    yield Patch(
        "at::native::_fused_sdp_choice_stub",
        f"CUDA fuses only some calls, by {_SOURCE}.",
        call(lambda: _native.choose_attention_with(_may_fuse)),
    )
    op = "aten::scaled_dot_product_attention"
    yield Patch(
        op,
        "CUDA's efficient backend has a layout of its own, and fails on some calls.",
        call(lambda: around(op, _as_if_efficient, [AUTOGRAD, BACKEND], unless="plain attention")),
    )
    reason = "Programs ask before they choose a backend."
    for name, backend in (("flash", FLASH), ("efficient", EFFICIENT), ("cudnn", CUDNN)):
        yield Patch(
            f"torch.backends.cuda.can_use_{name}_attention", reason, show(_can_use(backend))
        )
    yield Patch("torch.backends.cuda.is_flash_attention_available", reason, show(lambda: True))


def jagged() -> Iterator[Patch]:
    yield Patch(
        "torch.nested._internal.sdpa.can_use_efficient_attention",
        "Jagged tensors get only those fused kernels that the card has.",
        wrap(_has_kernel_for_jagged),
    )


def _has_kernel_for_jagged(original: Function, params: Any, debug: bool = False) -> bool:
    return original(params, debug) and any(_can_use(it)(params) for it in (FLASH, EFFICIENT))


def choose(it: Attention) -> str | None:
    """The first backend that is enabled and has no objection."""
    order = [name for name in attention_order() if name in _BACKENDS]
    if order == [FLASH, EFFICIENT, MATH, CUDNN] and GPU.capability[0] in (9, 10):
        order.insert(0, CUDNN)
    return next((name for name in order if not _objection(name, it)), None)


@hide_from_dynamo
def _may_fuse(*arguments: Any) -> bool:
    it = Attention(*arguments)
    if any(tensor.is_nested for tensor in it.tensors):
        return False
    # Without a card, memory is not counted as CUDA's. Doubles are how gradients get checked twice.
    if not GPU.card and _flags.math_sdp_enabled():
        return it.query.dtype != torch.float64
    backend = choose(it)
    if backend is None:
        reasons = (f"\n  {name}: {_objection(name, it)}" for name in _BACKENDS)
        refuse(f"No available kernel. Aborting execution.{''.join(reasons)}")
    return backend != MATH


def _check_efficient(it: Attention) -> None:
    """What the backend fails on once it has been chosen, although the math backend would not."""
    if it.dropout and it.query.size(0) > _LARGEST_GRID:
        refuse(
            "Efficient attention cannot produce valid seed and offset outputs when the batch size "
            f"exceeds ({_LARGEST_GRID})."
        )
    _check_aligned(*it.tensors)
    if it.attn_mask is None:
        return
    if it.attn_mask.dtype not in (torch.bool, it.query.dtype):
        refuse("invalid dtype for bias - should match query's dtype")
    if it.attn_mask.shape[-1:] == (1,) and it.key.size(2) > 1:
        refuse("(*bias): last dimension must be contiguous")


def _as_if_efficient(it: Call) -> Any:
    """Where the card would choose the efficient backend, fail as it does, and give its strides.

    Our result is laid out like the query, as flash attention's and cuDNN's are. That backend's
    always has the heads inside the length, which decides what `view` can do with it.
    """
    query = it.query
    asked = Attention(
        query, it.key, it.value, it.attn_mask, it.dropout_p, it.is_causal, it.enable_gqa
    )
    if any(tensor.is_nested for tensor in asked.tensors) or choose(asked) != EFFICIENT:
        return it.run()
    if type(query) is Tensor:  # Not while tracing, as the compiler lays the operands out afresh.
        _check_efficient(asked)
    changes = {}
    # Only the math backend gives our mask a gradient, and that takes no `is_causal` beside it.
    if it.is_causal and it.attn_mask is not None and it.attn_mask.requires_grad:
        future = query.new_full((query.size(2), it.key.size(2)), -torch.inf).triu(1)
        changes = {"attn_mask": it.attn_mask + future, "is_causal": False}
    _native.put_heads_inside(True)
    try:
        result = it.run(**changes)
    finally:
        _native.put_heads_inside(False)
    if result.transpose(1, 2).is_contiguous():
        return result
    return result.transpose(1, 2).contiguous().transpose(1, 2)


def check_flash_op(it: Call) -> None:
    if GPU.capability < (8, 0):
        refuse("FlashAttention only supports Ampere GPUs or newer.")
    if it.query.size(-1) > 256:
        refuse("FlashAttention forward only supports head dimension at most 256")
    if it.query.size(-1) % 8:
        refuse("head_size must be a multiple of 8, this is ensured by padding!")
    if any(tensor.stride(-1) != 1 for tensor in (it.query, it.key, it.value)):
        refuse("Input tensor must have contiguous last dimension")


def check_efficient_op(it: Call) -> None:
    _check_aligned(it.query, it.key, it.value)
    bias = it.arguments.get("attn_bias", it.arguments.get("bias"))
    if bias is None:
        return
    if bias.dim() != 4:
        refuse("Bias expected in BMHK format")
    if bias.stride(-1) != 1:
        refuse("(*bias): last dimension must be contiguous")
    if not _is_aligned(bias, unit := _efficient_unit(it.query.dtype)):
        refuse(f"attn_bias is not correctly aligned. Its strides should be a multiple of {unit}.")


def check_cudnn_op(it: Call) -> None:
    for name, tensor in zip("QKV", (it.query, it.key, it.value), strict=True):
        if tensor.size(-1) % 8:
            refuse("cuDNN Frontend error: hidden_dim should be multiple of 8")
        if tensor.stride(-1) != 1:
            refuse(
                "cuDNN Frontend error: The stride for the last dimension corresponding to the "
                f"embedding size per head should be 1 for input_names::{name}"
            )


def _efficient_unit(dtype: torch.dtype) -> int:
    """The elements that the efficient backend loads at once."""
    return 8 if dtype in HALVES else 4 if GPU.capability >= (8, 0) else 1


def _check_aligned(*tensors: Tensor) -> None:
    for name, tensor in zip(("query", "key", "value"), tensors, strict=True):
        if tensor.stride(-1) != 1:
            refuse(f"{name}: last dimension must be contiguous")
        if not _is_aligned(tensor, _efficient_unit(tensor.dtype)):
            refuse(f"{name} is not correctly aligned")


def _is_aligned(tensor: Tensor, unit: int) -> bool:
    steps = zip(tensor.shape[:-1], tensor.stride(), strict=False)
    return all(size == 1 or stride % unit == 0 for size, stride in steps)


def _can_use(backend: str) -> Callable[..., bool]:
    def can_use(params: Any, debug: bool = False) -> bool:
        it = Attention(*(getattr(params, name) for name in Attention._fields))
        return it.query.device.type == "mapdev" and not _objection(backend, it)

    return can_use


def _objection(backend: str, it: Attention) -> str | None:
    is_enabled, objections = _BACKENDS[backend]
    return next(objections(it), None) if is_enabled() else "it is disabled"


def _to_any_fused(
    it: Attention, dtypes: tuple[torch.dtype, ...], groups_heads: bool = True
) -> Iterator[str]:
    if any(tensor.dim() != 4 for tensor in it.tensors):
        yield "it needs query, key and value of four dimensions"
    if it.query.dtype not in dtypes:
        yield f"it takes {', '.join(map(str, dtypes))}"
    if any(tensor.size(0) != it.query.size(0) for tensor in it.tensors):
        yield "it needs one batch size"
    heads, key_heads, value_heads = (tensor.size(1) for tensor in it.tensors)
    is_shared = key_heads == value_heads == 1 and EFFICIENT_ATTENTION_GROUPS_HEADS
    if not (heads == key_heads == value_heads or (groups_heads and (it.enable_gqa or is_shared))):
        yield "it needs as many heads for the key and the value as for the query"
    if key_heads and heads % key_heads:
        yield "it needs the key's heads to divide the query's"
    if it.query.size(2) == 0 or it.key.size(2) == 0:
        yield "it takes no empty sequence"
    masks = [] if it.attn_mask is None else [it.attn_mask]
    if any(t.dim() and t.stride(-1) != 1 and t.size(-1) != 1 for t in (*it.tensors, *masks)):
        yield "it needs a stride of 1 in each last dimension"


def _to_flash(it: Attention) -> Iterator[str]:
    if GPU.capability < (8, 0):
        yield "it needs capability 8.0"
    yield from _to_any_fused(it, HALVES)
    head = it.query.size(3)
    if it.attn_mask is not None:
        yield "it takes no attn_mask"
    if head != it.value.size(3) or head > 256:
        yield "it needs one head size, of at most 256"
    if it.is_causal and it.query.size(2) != it.key.size(2):
        yield "is_causal needs as many keys as queries"
    has_little_shared_memory = (8, 6) <= GPU.capability <= (8, 9) or GPU.capability >= (12, 0)
    if has_little_shared_memory and it.trains and head > 192 and (head <= 224 or it.dropout):
        yield f"this card cannot train with a head size of {head}"


def _to_efficient(it: Attention) -> Iterator[str]:
    is_recent = GPU.capability >= (8, 0)
    dtypes = (*HALVES, torch.float32) if is_recent else (torch.float16, torch.float32)
    yield from _to_any_fused(it, dtypes, EFFICIENT_ATTENTION_GROUPS_HEADS)
    unit = _efficient_unit(it.query.dtype)
    if any(tensor.size(3) == 0 or tensor.size(3) % unit for tensor in it.tensors):
        yield f"it needs head sizes that are multiples of {unit}"


def _to_cudnn(it: Attention) -> Iterator[str]:
    if GPU.capability < (8, 0):
        yield "it needs capability 8.0"
    yield from _to_any_fused(it, HALVES)
    largest = 256 if GPU.capability[0] in (9, 10) else 128
    if any(tensor.size(3) > largest or tensor.size(3) % 8 for tensor in it.tensors):
        yield f"it needs head sizes that are multiples of 8, up to {largest}"
    if it.key.size(2) == 1:
        yield "it needs more than one key"
    if it.query.size(2) == 1 and it.dropout:
        yield "dropout needs more than one query"
    if it.attn_mask is not None and it.attn_mask.dim() not in (2, 4):
        yield "it needs an attn_mask of two or four dimensions"
    if it.attn_mask is not None and it.attn_mask.requires_grad:
        yield "it has no gradient for attn_mask"
    is_warned_only = torch.is_deterministic_algorithms_warn_only_enabled()
    if torch.are_deterministic_algorithms_enabled() and not is_warned_only:
        yield "it is not deterministic"


_BACKENDS: dict[str, tuple[Callable[[], Any], Callable[[Attention], Iterator[str]]]] = {
    FLASH: (_flags.flash_sdp_enabled, _to_flash),
    EFFICIENT: (_flags.mem_efficient_sdp_enabled, _to_efficient),
    CUDNN: (_flags.cudnn_sdp_enabled, _to_cudnn),
    MATH: (_flags.math_sdp_enabled, lambda it: iter(())),
}
