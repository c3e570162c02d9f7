"""TorchScript's interpreter is PyTorch's own, so a scripted branch on CUDA is not taken."""

import ast
import warnings
from pathlib import Path

import torch

from mapdevice.as_cuda import _torch_private


def install() -> None:
    _torch_private.watch_scripted_attributes(_warn_of_a_branch)


def _warn_of_a_branch(node: ast.Attribute, file: str) -> None:
    text = ast.unparse(node)
    asks = node.attr == "is_cuda" or (node.attr == "type" and "dev" in text)
    if asks and not Path(file).is_relative_to(Path(torch.__file__).parent):
        warnings.warn(
            f"Under --as-cuda, TorchScript finds no CUDA in `{text}` in {file}, so a branch for "
            "CUDA is not taken. PYTORCH_JIT=0 runs this code as Python, which takes it.",
            stacklevel=1,
        )
