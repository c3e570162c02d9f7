"""Kernels for other libraries' ops, registered as any vendor would. Nothing here is public.

docs/reference/extending.md walks through `torchvision.py`.
"""

import functools
import importlib

from mapdevice._imports import after_import

__all__: list[str] = []


def register() -> None:
    """Each waits for the module that defines its ops, so that no other program pays."""
    for theirs, ours in [
        ("torchvision.extension", "torchvision"),
        ("bitsandbytes._ops", "bitsandbytes"),
    ]:
        after_import(theirs, functools.partial(importlib.import_module, f"{__name__}.{ours}"))
