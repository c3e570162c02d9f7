"""Derives harder inputs from a sample's tensors. Each function gives None if it does not apply."""

import math
import random

import torch
from torch import Tensor

# Elements on each side of a tensor that no op may touch. The number is odd, to upset alignment, and
# exceeds the widest vector.
GUARD = 67


def is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def guarded(like: Tensor, step: int) -> Tensor:
    """A tensor of that shape and dtype, in a storage that is full of a conspicuous value."""
    marker = math.nan if is_inexact(like) else 85
    storage = torch.full((like.numel() * step + 2 * GUARD,), marker).to(like.dtype)
    strides = [step * stride for stride in torch.empty(like.shape, device="meta").stride()]
    return storage.as_strided(like.shape, strides, GUARD)


def offset(tensor: Tensor) -> Tensor:
    return guarded(tensor, 1).copy_(tensor)


def strided(tensor: Tensor) -> Tensor:
    """With gaps, and with the dimensions in reverse order."""
    order = list(reversed(range(tensor.ndim)))
    return guarded(tensor.permute(order), 2).permute(order).copy_(tensor)


def expanded(tensor: Tensor, keep: int = 0) -> Tensor | None:
    """With a stride of zero, but not in the last `keep` dimensions."""
    dim = next((d for d in range(tensor.ndim - keep) if tensor.shape[d] > 1), None)
    return None if dim is None else offset(tensor.narrow(dim, 0, 1)).expand(tensor.shape)


def channels_last(tensor: Tensor) -> Tensor | None:
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(tensor.ndim)
    return None if layout is None else tensor.clone(memory_format=layout)


def conjugate(tensor: Tensor) -> Tensor | None:
    """The same values, behind the lazy conjugate bit."""
    return tensor.conj().resolve_conj().conj() if tensor.is_complex() else None


def poisoned(
    tensor: Tensor, values: list[float], share: float, chooser: random.Random
) -> Tensor | None:
    """With `values` in some elements: at least one, and about that share."""
    if not is_inexact(tensor) or not tensor.numel():
        return None
    flat = tensor.flatten().clone()
    for position in chooser.sample(range(len(flat)), min(math.ceil(share * len(flat)), 32)):
        flat[position] = chooser.choice(values)
    return flat.view(tensor.shape)


def emptied(tensor: Tensor, dim: int, size: int) -> Tensor | None:
    """With no elements along `dim`, if it had `size` there."""
    if not tensor.ndim or tensor.shape[dim] != size:
        return None
    return tensor.narrow(dim, 0, 0).clone()
