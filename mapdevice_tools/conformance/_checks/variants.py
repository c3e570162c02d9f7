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


def transposed(tensor: Tensor) -> Tensor | None:
    """Dense, with the last two dimensions in the other order, as a linear layer's weight is."""
    return tensor.mT.contiguous().mT if tensor.ndim > 1 else None


def expanded(tensor: Tensor, keep: int = 0) -> Tensor | None:
    """With a stride of zero, but not in the last `keep` dimensions."""
    dim = next((d for d in range(tensor.ndim - keep) if tensor.shape[d] > 1), None)
    return None if dim is None else offset(tensor.narrow(dim, 0, 1)).expand(tensor.shape)


def channels_last(tensor: Tensor) -> Tensor | None:
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(tensor.ndim)
    return None if layout is None else tensor.clone(memory_format=layout)


def channels_last_at_an_offset(tensor: Tensor) -> Tensor | None:
    return offset(tensor.movedim(1, -1)).movedim(-1, 1) if tensor.ndim in (4, 5) else None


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


def zeroed(tensor: Tensor, chooser: random.Random | None) -> Tensor | None:
    """With zeros of both signs in half of the elements or, with no chooser, -0.0 in all."""
    if not tensor.is_floating_point() or not tensor.numel():
        return None
    if chooser is None:
        return torch.full_like(tensor, -0.0)
    lots = torch.randint(4, tensor.shape, generator=generator_of(chooser))
    return tensor.masked_fill(lots == 0, 0.0).masked_fill(lots == 1, -0.0)


def tied(tensor: Tensor) -> Tensor | None:
    """With a few values, each many times. They are halves, which rounding must send to even."""
    if not tensor.is_floating_point() or tensor.itemsize == 1:
        return None
    return tensor.round().clamp(-4, 4) / 2


def as_out(like: Tensor, step: int | None) -> Tensor:
    """An `out=` for such a result. With no step it is empty, for the op to resize."""
    # An op may resize an empty tensor, so that gets no guard to grow into.
    if step and like.numel():
        return guarded(like, step)
    return torch.empty(like.shape if step else 0, dtype=like.dtype)


def generator_of(chooser: random.Random) -> torch.Generator:
    return torch.Generator().manual_seed(chooser.getrandbits(32))
