"""PyTorch's test databases, which are private, and what we change in them."""

from collections.abc import Callable
from typing import Any

import torch

# The test databases have no public home.
from torch.testing._internal import common_methods_invocations
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db
from torch.testing._internal.common_optimizers import optim_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, OpInfo, UnaryUfuncInfo

__all__ = [
    "BinaryUfuncInfo",
    "OpInfo",
    "UnaryUfuncInfo",
    "module_db",
    "op_db",
    "optim_db",
]


def _call_plainly(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return op(*args, **kwargs)


# OpInfo calls each random op with a fixed seed and then restores the generator. That would hide
# which samples draw numbers, and it needs generator hooks that a young backend may lack.
vars(common_methods_invocations)["wrapper_set_seed"] = _call_plainly

# By default CUDA multiplies in less precision than its dtypes have. The databases have frozen the
# public switch for cuDNN by now.
torch._C._set_cudnn_allow_tf32(False)
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
