"""Which names a device can have. It is also a Python package's, and an attribute of torch."""

import keyword
import os
import re
import sys
from contextlib import suppress

# Packages that a backend needs, and namespaces of PyTorch's ops.
_RESERVED = "aten expecttest mapdev mapdevice numpy pip prim prims pytest setuptools sympy torch"
_RESERVED += " torchgen tqdm triton yaml"
_LONGEST = 32


def check_name(name: str) -> None:
    if problem := _problem_in_python(name) or _problem_in_pytorch(name):
        raise ValueError(f"{name!r} cannot name a device: {problem}.")


def _problem_in_python(name: str) -> str | None:
    if "/" in name or "." in name:
        return "it is a path. Give a plain name, and the folder with --output"
    if re.search(r"\d", name):
        return "PyTorch takes no digit in a device's name, since one may follow, as in 'acme:0'"
    if not re.fullmatch(r"[a-z]+(_[a-z]+)*", name) or len(name) > _LONGEST:
        return f"use up to {_LONGEST} letters from a to z, with single underscores between words"
    if keyword.iskeyword(name):
        return "it is a keyword of Python"
    if name in sys.stdlib_module_names:
        return "Python has a module of that name"
    if name in _RESERVED.split() or name.startswith("mapdevice_"):
        return "PyTorch, mapdevice or a package that they need has that name"
    return None


def _problem_in_pytorch(name: str) -> str | None:
    # Otherwise a backend that was made here and installed would make its own name look taken.
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    import torch

    with suppress(RuntimeError):
        torch.device(name)
        return "it is one of PyTorch's own devices"
    # Registering a device adds all of these.
    for owner, label, attribute in [
        (torch, "torch", name),
        (torch.Tensor, "Tensor", name),
        (torch.Tensor, "Tensor", f"is_{name}"),
        (torch.nn.Module, "Module", name),
        (torch.nn.utils.rnn.PackedSequence, "PackedSequence", name),
    ]:
        if hasattr(owner, attribute):
            return f"{label}.{attribute} exists already"
    return None
