"""What torch.compile needs of the device. docs/run/compile.md explains the wiring.

`dynamo/` serves any compiler backend, and `inductor/` generates kernels. Nothing here is public.
"""

import functools
import importlib

from mapdevice._imports import after_import
from mapdevice._torch_private import DYNAMO, INDUCTOR

__all__: list[str] = []


def register() -> None:
    """Dynamo and Inductor take seconds to import, so we wait until a program has done that.

    Inductor can also find a backend through attributes of torch.mapdev. But it looks only once,
    perhaps before we are imported, and takes no cache key that way. Dynamo does not look at all.
    """
    for theirs, ours in [(DYNAMO, "dynamo"), (INDUCTOR, "inductor")]:
        after_import(theirs, functools.partial(importlib.import_module, f"{__name__}.{ours}"))
