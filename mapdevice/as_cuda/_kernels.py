"""A Python kernel for CUDA serves mapdev too.

A native one would follow our addresses with CUDA's runtime, so its op keeps the host fallback.
"""

import sys
import traceback
from collections.abc import Callable

from mapdevice.as_cuda import _torch_private
from mapdevice.as_cuda._disguise import is_program

_PREFIXES = ["", "Autograd", "Autocast", "Sparse", "SparseCsr", "NestedTensor"]
_OUR_KEYS = {f"{prefix}CUDA": f"{prefix}PrivateUse1" for prefix in _PREFIXES}


def install() -> None:
    _torch_private.watch_python_kernels(_add_for_mapdev)


def _add_for_mapdev(key: str, add_for: Callable[[str], None]) -> None:
    if key in _OUR_KEYS and _is_programs_module():
        add_for(_OUR_KEYS[key])


def _is_programs_module() -> bool:
    """PyTorch's own modules register kernels for CUDA too, which launch Triton and the like."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if is_program(frame.f_globals) or frame.f_code.co_name == "<module>":
            return is_program(frame.f_globals)
    return False
