"""Every private API and patch that tracing needs, with the reason for each."""

import contextlib
import functools
from typing import Any

import torch
from torch._dynamo import device_interface
from torch._dynamo.device_interface import DeviceInterface
from torch._dynamo.variables import ctx_manager
from torch._dynamo.variables.user_defined import UserDefinedClassVariable
from torch._functorch._aot_autograd.utils import register_graphsafe_rng_device_type
from torch._prims_common import suggest_memory_format

from mapdevice import device as mapdev
from mapdevice.device._devices import Device

__all__ = ["DeviceInterface", "register"]


def register(interface: type[DeviceInterface]) -> None:
    device_interface.register_interface_for_device("mapdev", interface)
    # A checkpointed random op, attention included, must draw the same numbers when it runs again.
    register_graphsafe_rng_device_type("mapdev")
    _trace_device_module()
    _patch_convolution_layout()


def _trace_device_module() -> None:
    """Dynamo knows torch.cuda's functions by name. Ours are traced as torch.accelerator's."""

    @torch.compiler.substitute_in_graph(mapdev.current_stream)
    def current_stream(device: Device = None) -> Any:
        if device is None:
            return torch.accelerator.current_stream()
        return torch.accelerator.current_stream(device)

    @torch.compiler.substitute_in_graph(mapdev.stream)
    def stream(stream: torch.Stream | None) -> Any:
        return contextlib.nullcontext() if stream is None else stream

    @torch.compiler.substitute_in_graph(mapdev.current_device)
    def current_device() -> int:
        return torch.accelerator.current_device_index()

    @torch.compiler.substitute_in_graph(mapdev.synchronize)
    def synchronize(device: Device = None) -> None:
        torch.accelerator.synchronize(current_device() if device is None else device)

    torch.compiler.assume_constant_result(mapdev.device_count)
    UserDefinedClassVariable._in_graph_classes().update([mapdev.Stream, mapdev.Event])

    class DeviceVariable(ctx_manager.AcceleratorDeviceIndexVariable):
        _get_device_index_fn = staticmethod(lambda device, **_: mapdev.device(device).idx)

    ctx_manager.register_device_context_manager(mapdev.device, DeviceVariable)


def _patch_convolution_layout() -> None:
    """Fake tensors take an out-of-tree convolution's result for contiguous, and have no hook.

    Ours is channels-last if the input or the weight is, as on the CPU and CUDA.
    """
    original = torch._C._conv_determine_backend_memory_format

    @functools.wraps(original)
    def memory_format(input: torch.Tensor, weight: torch.Tensor, backend: Any) -> Any:
        if input.device.type != "mapdev":
            return original(input, weight, backend)
        formats = [suggest_memory_format(input), suggest_memory_format(weight)]
        return next((f for f in formats if f != torch.contiguous_format), torch.contiguous_format)

    torch._C._conv_determine_backend_memory_format = memory_format
