"""`.cuda()` and `.is_cuda`, for tensors, storages and packed sequences. Modules call the first."""

import warnings
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence

from mapdevice._patching import answer
from mapdevice.as_cuda._disguise import disguise_property


def install() -> None:
    for cls in (torch.Tensor, torch.UntypedStorage, torch.TypedStorage):
        disguise_property(cls, "is_cuda", lambda self: self.device.type == "mapdev")
    disguise_property(PackedSequence, "is_cuda", lambda self: self.data.is_mapdev)
    for movable in (torch.Tensor, torch.UntypedStorage, PackedSequence):
        movable.cuda = cuda  # type: ignore[method-assign]
    _warn_of_sharing()


def cuda(self: Any, device: Any = None, non_blocking: bool = False, **options: Any) -> Any:
    target = torch.device("mapdev" if device is None else device)
    if target.type != "mapdev":
        raise RuntimeError(f"Invalid device, must be cuda device, and got {target}")
    return self.to(device=target, non_blocking=non_blocking, **options)


def _warn_of_sharing() -> None:
    """Hogwild training would go on silently, with each process updating a copy."""

    def warn(tensor: torch.Tensor) -> torch.Tensor:
        warnings.warn(
            "Unlike CUDA, mapdev does not share memory between processes. Another process gets a "
            "copy of this tensor, and its changes stay there. Share a CPU tensor instead.",
            stacklevel=3,
        )
        return tensor

    answer(torch.Tensor, "share_memory_", lambda self: self.device.type == "mapdev", warn)
