"""Every use that the plugin makes of PyTorch's private Python API, with the reason for each."""

import functools
import re
from types import ModuleType

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_unflatten

# There is no public way to see each op, or to turn nested arguments into a list and back.
__all__ = ["TorchDispatchMode", "tree_flatten", "tree_unflatten"]

# The modules whose import shows that a program is about to compile.
DYNAMO, INDUCTOR = "torch._dynamo", "torch._inductor.compile_fx"
JAGGED_ATTENTION = "torch.nested._internal.sdpa"
SPARSE_TRITON_OPS = "torch.sparse._triton_ops"


def aten_overloads() -> list[str]:
    """Only the dispatcher knows them all."""
    return [op for op in torch._C._dispatch_get_all_op_names() if op.startswith("aten::")]


@functools.cache
def dispatch_table(op: str) -> dict[str, str]:
    """What each dispatch key does for an op: "fallthrough", or the kind of its kernel."""
    rows = re.findall(r"^(\w+): (fallthrough)?.*\[(.+)\]$", torch._C._dispatch_dump_table(op), re.M)
    return {key: fallthrough or kind for key, fallthrough, kind in rows}


def schema_arguments(op: str) -> list[str] | None:
    """For a name such as "aten::add.Tensor". None if there is no such op."""
    name, _, overload = op.partition(".")
    schemas = torch._C._jit_get_schemas_for_operator(name)
    found = [it for it in schemas if it.overload_name == overload]
    return [it.name for it in found[0].arguments] if found else None


def has_hooks(module: torch.nn.Module) -> bool:
    """A module has no public list of them."""
    return bool(module._forward_pre_hooks or module._forward_hooks or module._backward_hooks)


def register_device_module(name: str, module: ModuleType) -> None:
    """The documented way to add `torch.<name>`, which has no public spelling."""
    torch._register_device_module(name, module)


def stream_from_id(cls: type[torch.Stream], device: int, stream_id: int) -> torch.Stream:
    """torch.Stream wraps an existing stream only by the number of its device type."""
    device_type = torch._C._autograd.DeviceType.PrivateUse1.value
    return torch.Stream.__new__(
        cls, stream_id=stream_id, device_index=device, device_type=device_type
    )
