"""The copies between devices that nn.DataParallel makes. PyTorch has them for CUDA alone."""

from collections.abc import Sequence

import torch

from mapdevice import device as mapdev
from mapdevice.as_cuda import _torch_private


def install() -> None:
    _torch_private.replace_peer_copies(_broadcast, _broadcast_coalesced, _scatter, _gather)


def _broadcast(tensor: torch.Tensor, devices: Sequence[int]) -> list[torch.Tensor]:
    return [tensor.to(index, non_blocking=True) for index in devices]


def _broadcast_coalesced(
    tensors: Sequence[torch.Tensor], devices: Sequence[int], _buffer_size: int
) -> list[list[torch.Tensor]]:
    return [[tensor.to(index, non_blocking=True) for tensor in tensors] for index in devices]


def _scatter(
    tensor: torch.Tensor,
    devices: Sequence[int],
    sizes: Sequence[int] | None,
    dim: int,
    streams: Sequence[torch.Stream] | None,
) -> list[torch.Tensor]:
    chunks = tensor.split(list(sizes), dim) if sizes else tensor.chunk(len(devices), dim)
    copies = []
    for place, chunk in enumerate(chunks):
        with mapdev.stream(streams[place] if streams else None):
            copies.append(chunk.to(devices[place], non_blocking=True).contiguous())
    return copies


def _gather(tensors: Sequence[torch.Tensor], dim: int, destination: int) -> torch.Tensor:
    device = "cpu" if destination == -1 else destination
    return torch.cat([tensor.to(device) for tensor in tensors], dim)
