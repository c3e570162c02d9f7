"""What torch.autocast("mapdev") asks of a device, and the shorthands of torch.cuda.amp."""

from typing import Any

import torch

__all__ = [
    "GradScaler",
    "autocast",
    "custom_bwd",
    "custom_fwd",
    "get_amp_supported_dtype",
    "is_bf16_supported",
]


def custom_fwd(fwd: Any = None, *, cast_inputs: torch.dtype | None = None) -> Any:
    """torch.amp.custom_fwd for mapdev."""
    return torch.amp.custom_fwd(fwd, device_type="mapdev", cast_inputs=cast_inputs)


def custom_bwd(bwd: Any) -> Any:
    """torch.amp.custom_bwd for mapdev."""
    return torch.amp.custom_bwd(bwd, device_type="mapdev")


class autocast(torch.autocast):  # noqa: N801
    """The same as `torch.autocast("mapdev")`."""

    def __init__(
        self, enabled: bool = True, dtype: torch.dtype = torch.float16, cache_enabled: bool = True
    ) -> None:
        super().__init__("mapdev", dtype, enabled, cache_enabled)


class GradScaler(torch.amp.GradScaler):
    """The same as `torch.amp.GradScaler("mapdev")`."""

    def __init__(
        self,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        super().__init__(
            "mapdev", init_scale, growth_factor, backoff_factor, growth_interval, enabled
        )


def get_amp_supported_dtype() -> list[torch.dtype]:
    """Return the dtypes that autocast may cast to."""
    return [torch.float16, torch.bfloat16]


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Return True: bfloat16 is computed in float on every processor."""
    return True
