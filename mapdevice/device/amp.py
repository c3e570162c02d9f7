"""What torch.autocast("mapdev") asks of a device. Use torch.amp for the rest."""

import torch

__all__ = ["get_amp_supported_dtype", "is_bf16_supported"]


def get_amp_supported_dtype() -> list[torch.dtype]:
    """Return the dtypes that autocast may cast to."""
    return [torch.float16, torch.bfloat16]


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Return True: bfloat16 is computed in float on every processor."""
    return True
