# [14 private]
"""Inductor has no public interface for a backend. These are all of its names that we use."""

from torch._dynamo.device_interface import DeviceInterface, register_interface_for_device
from torch._inductor.codegen.common import (
    BackendFeature,
    register_backend_for_device,
    register_device_op_overrides,
)
from torch._inductor.codegen.cpu_device_op_overrides import CpuDeviceOpOverrides
from torch._inductor.codegen.wrapper import PythonWrapperCodegen
from torch._inductor.custom_graph_pass import CustomGraphModulePass
from torch._inductor.scheduler import BaseScheduling
from torch._inductor.utils import get_fused_kernel_name, sympy_index_symbol, sympy_product
from torch._inductor.virtualized import V

__all__ = [
    "BackendFeature",
    "BaseScheduling",
    "CpuDeviceOpOverrides",
    "CustomGraphModulePass",
    "DeviceInterface",
    "PythonWrapperCodegen",
    "V",
    "get_fused_kernel_name",
    "register_backend_for_device",
    "register_device_op_overrides",
    "register_interface_for_device",
    "sympy_index_symbol",
    "sympy_product",
]
