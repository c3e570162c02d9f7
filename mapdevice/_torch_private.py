"""Every use of PyTorch's private Python API, and every patch, with the reason for each."""

import enum
import functools
import importlib
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
import torch.cuda.nccl
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_unflatten
from torch.utils.dlpack import DLDeviceType

from mapdevice import _C
from mapdevice._imports import after_import
from mapdevice._patching import answer, answering

# There is no public way to see each op, or to turn nested arguments into a list and back.
__all__ = ["TorchDispatchMode", "tree_flatten", "tree_unflatten"]


def aten_overloads() -> list[str]:
    """Only the dispatcher knows them all."""
    return [op for op in torch._C._dispatch_get_all_op_names() if op.startswith("aten::")]


@functools.cache
def dispatch_table(op: str) -> dict[str, str]:
    """What each dispatch key does for an op: "fallthrough", or the kind of its kernel."""
    rows = re.findall(r"^(\w+): (fallthrough)?.*\[(.+)\]$", torch._C._dispatch_dump_table(op), re.M)
    return {key: fallthrough or kind for key, fallthrough, kind in rows}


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


def register_with_compiler_when_loaded() -> None:
    """Dynamo and Inductor take seconds to import, so we wait until a program has done that.

    Inductor can also find a backend through attributes of torch.mapdev. But it looks only once,
    perhaps before we are imported, and takes no cache key that way. Dynamo does not look at all.
    """
    load_with_dynamo("mapdevice.tracing")
    after_import("torch._inductor.compile_fx", _importer("mapdevice.inductor"))


def load_with_dynamo(package: str) -> None:
    after_import("torch._dynamo", _importer(package))


def _importer(package: str) -> Callable[[], Any]:
    """Its errors are not caught: with a patch missing, compiled code would give wrong results."""
    return functools.partial(importlib.import_module, package)


def add_peer_copies(*functions: Callable[..., Any]) -> None:
    """torch.nn.parallel.comm calls functions of these names, which only a CUDA build has."""

    def is_ours(*args: Any) -> bool:
        return not any(getattr(it, "is_cuda", False) for it in tree_flatten(args)[0])

    for function in functions:
        theirs = getattr(torch._C, function.__name__, function)
        setattr(torch._C, function.__name__, answering(theirs, is_ours, function))
    # Without NCCL, PyTorch adds the tensors itself. This spares the warning that it is missing.
    answer(
        torch.cuda.nccl, "is_available", lambda tensors: any(t.is_mapdev for t in tensors), False
    )


def apply_patches(mapdev: ModuleType) -> None:
    _patch_is_shared()
    _patch_elapsed_time()
    _patch_byteswap()
    _patch_dlpack_device()
    _patch_dlpack_stream(mapdev)
    _patch_optimizer_capture_check(mapdev)


def _patch_is_shared() -> None:
    """Any process can be given a device's memory, which PyTorch knows of CUDA's alone."""
    answer(torch.UntypedStorage, "is_shared", lambda self: self.device.type == "mapdev", True)


def _patch_elapsed_time() -> None:
    """CUDA's takes a keyword. Our events are plain torch.Events, so no subclass can add that."""
    original = torch.Event.elapsed_time

    def elapsed_time(self: torch.Event, end_event: torch.Event) -> float:
        return original(self, end_event)

    _C.make_mutable(torch.Event)
    torch.Event.elapsed_time = elapsed_time  # type: ignore[assignment, method-assign]


def _patch_byteswap() -> None:
    """UntypedStorage.byteswap reads its bytes on the host whatever its device, and has no hook.

    torch.load calls it for a file from a machine of the other byte order.
    """
    original: Callable[..., None] = torch.UntypedStorage.byteswap

    @functools.wraps(original)
    def byteswap(self: torch.UntypedStorage, dtype: torch.dtype) -> None:
        if self.device.type != "mapdev":
            original(self, dtype)
            return
        on_host = self.cpu()
        original(on_host, dtype)
        self.copy_(on_host)

    torch.UntypedStorage.byteswap = byteswap  # type: ignore[assignment, method-assign]


def _patch_dlpack_device() -> None:
    """Tensor.__dlpack_device__ knows PrivateUse1 only by a name that no renamed device has."""
    original = torch.Tensor.__dlpack_device__

    @functools.wraps(original)
    def dlpack_device(self: torch.Tensor) -> tuple[enum.IntEnum, int]:
        if self.device.type == "mapdev":
            return DLDeviceType.kDLExtDev, self.device.index
        return original(self)

    torch.Tensor.__dlpack_device__ = dlpack_device  # type: ignore[method-assign]


def _patch_dlpack_stream(mapdev: ModuleType) -> None:
    """Tensor.__dlpack__ makes the consumer's stream wait for the producer's on CUDA alone."""
    original = torch.Tensor.__dlpack__

    @functools.wraps(original)
    def dlpack(self: torch.Tensor, *, stream: Any = -1, **options: Any) -> Any:
        capsule = original(self, stream=stream, **options)
        if self.device.type == "mapdev" and stream != -1:
            consumer = mapdev.get_stream_from_external(stream or 0, self.device)
            consumer.wait_stream(mapdev.current_stream(self.device))
        return capsule

    torch.Tensor.__dlpack__ = dlpack  # type: ignore[method-assign]


def _patch_optimizer_capture_check(mapdev: ModuleType) -> None:
    """Optimizers refuse a capture without capturable=True on CUDA and XPU alone.

    Their step count is then on the host, so every replay would repeat the captured step's.
    """
    original = torch.optim.Optimizer._accelerator_graph_capture_health_check

    @functools.wraps(original)
    def check(self: torch.optim.Optimizer) -> None:
        original(self)
        if torch.compiler.is_compiling() or not mapdev.is_current_stream_capturing():
            return
        if not all(group["capturable"] for group in self.param_groups):
            raise RuntimeError(
                f"Attempting mapdev graph capture of step() for an instance of "
                f"{type(self).__name__} but param_groups' capturable is False."
            )

    torch.optim.Optimizer._accelerator_graph_capture_health_check = check  # type: ignore[method-assign]
