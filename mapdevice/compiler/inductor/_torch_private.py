"""Every private API that the Inductor backend needs. Inductor has no public one for a backend."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._inductor import config, cpu_vec_isa, ir, lowering
from torch._inductor.async_compile import get_compile_threads
from torch._inductor.codegen import cpp
from torch._inductor.codegen.common import (
    BracesBuffer,
    DeviceOpOverrides,
    register_backend_for_device,
    register_device_op_overrides,
)
from torch._inductor.codegen.cpp_utils import DTYPE_TO_CPP, LocalBufferContext, cexpr
from torch._inductor.codegen.wrapper import PythonWrapperCodegen, SubgraphPythonWrapperCodegen
from torch._inductor.cpu_vec_isa import invalid_vec_isa
from torch._inductor.custom_graph_pass import CustomGraphModulePass
from torch._inductor.dependencies import MemoryDep
from torch._inductor.runtime.benchmarking import register_benchmarker
from torch._inductor.runtime.cache_dir_utils import cache_dir, default_cache_dir
from torch._inductor.scheduler import NopKernelSchedulerNode
from torch._inductor.utils import IndentedBuffer, get_fused_kernel_name
from torch._inductor.virtualized import V, ops
from torch.fx.experimental.symbolic_shapes import statically_known_true as is_known

from mapdevice import _C

__all__ = [
    "DTYPE_TO_CPP",
    "BracesBuffer",
    "CustomGraphModulePass",
    "DeviceOpOverrides",
    "IndentedBuffer",
    "LocalBufferContext",
    "MemoryDep",
    "NopKernelSchedulerNode",
    "PythonWrapperCodegen",
    "SubgraphPythonWrapperCodegen",
    "V",
    "cache_dir",
    "cexpr",
    "config",
    "cpp",
    "default_cache_dir",
    "get_compile_threads",
    "get_fused_kernel_name",
    "invalid_vec_isa",
    "ir",
    "is_known",
    "lowering",
    "ops",
    "register_backend_for_device",
    "register_benchmarker",
    "register_device_op_overrides",
]


def as_lowering(on_examples: Callable[..., Any]) -> Callable[[Any], Any]:
    """Inductor calls a graph node with these marks on IR nodes, and needs no operator for it.

    When a later pass changes the node's inputs, `on_examples` gives its new example value.
    """

    def mark(function: Any) -> Any:
        function._inductor_lowering_function = True
        function._inductor_lowering_output_metadata_fn = on_examples
        return function

    return mark


@functools.cache
def vector_isa() -> cpu_vec_isa.VecISA:
    """Inductor's description of the instruction set that the eager kernels use."""
    known = {"avx512": "VecAVX512", "avx2": "VecAVX2", "neon": "VecNEON"}
    if (name := known.get(_C.selected_isa())) is None:
        return invalid_vec_isa
    # Its truth value is whether it works here. Inductor finds that out with a trial compilation.
    trusted = type(name, (getattr(cpu_vec_isa, name),), {"__bool__": lambda _: True})
    isa: cpu_vec_isa.VecISA = trusted()
    return isa


def is_aten(target: Any) -> bool:
    """Whether a graph node's target is one of PyTorch's own operators."""
    return isinstance(target, torch._ops.OpOverload) and target.namespace in ("aten", "prims")
