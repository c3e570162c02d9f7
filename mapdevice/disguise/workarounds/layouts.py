"""Jagged attention and the Triton kernels for sparse blocks ask for a GPU by name."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.backends.cuda import flash_sdp_enabled, mem_efficient_sdp_enabled

from mapdevice.disguise.changes import Function, answer, wrap
from mapdevice.disguise.patching import Patch

_HALVES = (torch.float16, torch.bfloat16)


def jagged_attention() -> Iterator[Patch]:
    yield Patch(
        "torch.nested._internal.sdpa.can_use_efficient_attention",
        "Jagged tensors get a fused kernel on CUDA alone, so a program that asks for one fails.",
        wrap(_can_fuse),
    )


def sparse_blocks() -> Iterator[Patch]:
    yield Patch(
        "torch.sparse._triton_ops.check_device",
        "It refuses every device that it does not name.",
        answer(lambda _, tensor, device: tensor.device == device and device.type == "mapdev", None),
    )


def _can_fuse(original: Function, params: Any, debug: bool = False) -> bool:
    """Our one kernel stands in for the flash kernel too."""
    query, key, value = tensors = params.query, params.key, params.value
    if query.device.type != "mapdev":
        return bool(original(params, debug))
    is_asked_for = (
        mem_efficient_sdp_enabled() or flash_sdp_enabled()
        if query.dtype in _HALVES
        else mem_efficient_sdp_enabled() and query.dtype == torch.float32
    )
    return (
        is_asked_for
        and all(it.dim() == 4 and it._ragged_idx == 2 and it.size(3) % 8 == 0 for it in tensors)
        # PyTorch would pass the running sum of these lengths as if it were the offsets.
        and all(it.lengths() is None for it in tensors)
        and query.size(1) == key.size(1) == value.size(1)
        and query.size(3) == key.size(3)
    )
