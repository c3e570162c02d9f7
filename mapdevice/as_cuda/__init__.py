"""`mapdevice run --as-cuda`: code that asks for CUDA gets mapdev. Nothing here is public.

"cuda" becomes another name for the device. The program and its libraries are also told that CUDA
is there, but PyTorch is not: it would then call into a CUDA runtime that it does not have.
"""

import functools
import importlib

from mapdevice._imports import after_import
from mapdevice.as_cuda import (
    _data_parallel,
    _device_names,
    _distributed,
    _refusals,
    _tensors,
    _torch_cuda,
    _torchscript,
    _typed_tensors,
)

__all__: list[str] = []


def enable() -> None:
    for part in (
        _device_names,
        _tensors,
        _typed_tensors,
        _torch_cuda,
        _data_parallel,
        _distributed,
        _torchscript,
        _refusals,
    ):
        part.install()
    load_tracing = functools.partial(importlib.import_module, "mapdevice.as_cuda.tracing")
    after_import("torch._dynamo", load_tracing)  # type: ignore[arg-type]
