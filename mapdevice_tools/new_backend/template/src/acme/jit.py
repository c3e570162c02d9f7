# [14 jit]
"""Compiles a kernel while the program runs. For a real chip, the vendor's compiler goes here."""

import ctypes
import importlib.util
import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch

SOURCE = """#include "prelude.h"
static void run(const mapdrv_launch* launch) {{
const mapdrv_operand* operands = launch->operands;
const int64_t* numbers = launch->args;
{body}
}}
const mapdrv_kernel kernel = {{"{name}", run}};
"""


def driver_folder() -> Path:
    """Found without importing mapdevice, which would take the slot for its own device."""
    package = importlib.util.find_spec("mapdevice")
    if not package or not package.origin:
        raise ImportError("acme's driver comes with mapdevice, which is not installed.")
    return Path(package.origin).with_name("lib")


class Kernel:
    """`body` is C. It finds the tensors of a call in `operands`, and its integers in `numbers`."""

    def __init__(self, name: str, body: str) -> None:
        source, driver = SOURCE.format(name=name, body=body), driver_folder()
        command = shlex.split(os.environ.get("CC", "cc"))
        # A kernel that fails is unwound, which needs -fexceptions even in C.
        command += ["-O2", "-fwrapv", "-fexceptions", "-shared", "-fPIC", "-x", "c", "-"]
        command += [f"-I{Path(__file__).parent}", f"-I{driver}/include"]
        command += [f"-L{driver}", f"-Wl,-rpath,{driver}", "-lmapdrv", "-lm"]
        with tempfile.TemporaryDirectory() as folder:
            command += ["-o", f"{folder}/kernel.so"]
            result = subprocess.run(command, input=source, text=True, capture_output=True)
            if result.returncode != 0:
                raise RuntimeError(f"This kernel does not compile:\n{source}\n{result.stderr}")
            library = ctypes.CDLL(f"{folder}/kernel.so")  # ctypes never unloads it.
        self.address = ctypes.addressof(ctypes.c_char.in_dll(library, "kernel"))

    def __call__(self, tensors: Sequence[torch.Tensor], numbers: Sequence[int]) -> None:
        torch.ops.acme.launch(self.address, tensors, numbers)
