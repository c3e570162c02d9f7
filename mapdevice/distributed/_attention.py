"""Tells DTensor how to shard our fused attention. It knows only the CPU's and CUDA's ops."""

from collections.abc import Iterator
from typing import Any

from torch.distributed.tensor import Replicate, Shard

from mapdevice.distributed import _torch_private

# A placement for each result of an op, then for each tensor that it takes. None is for the rest.
Way = list[Any]


def register() -> None:
    _torch_private.register_sharding(_torch_private.ATTENTION, _forward)
    _torch_private.register_sharding(_torch_private.ATTENTION_BACKWARD, _backward)


def _forward(mesh: Any, query: Any, key: Any, _value: Any, mask: Any = None, *_: Any) -> list[Way]:
    return [
        [data, rows, *[None] * 7, data, data, data, *masks]
        for data, rows, masks in _splits(mesh, query, key, mask)
    ]


def _backward(mesh: Any, _grad: Any, query: Any, key: Any, *rest: Any) -> list[Way]:
    mask, seeds = rest[1], [Replicate()] * 2
    return [
        [data, data, data, None, data, data, data, data, *masks, data, rows, *seeds]
        for data, rows, masks in _splits(mesh, query, key, mask)
    ]


def _splits(mesh: Any, query: Any, key: Any, mask: Any) -> Iterator[tuple[Any, Any, list[Any]]]:
    """No split, or one by batch or head: the placements of the data, logsumexp and any mask."""
    masks = [] if mask is None else [mask]
    yield Replicate(), Replicate(), [Replicate() for _ in masks]
    for dim in range(-query.ndim, -2):
        # With grouped queries, a rank must have the keys that its queries use.
        if query.shape[dim] != key.shape[dim] and key.shape[dim] % mesh.size():
            continue
        yield (
            Shard(query.ndim + dim),
            Shard(4 + dim),  # logsumexp always has a batch.
            [Shard(it.ndim + dim) if _varies(it, dim) else Replicate() for it in masks],
        )


def _varies(mask: Any, dim: int) -> bool:
    return bool(mask.ndim >= -dim and mask.shape[dim] > 1)
