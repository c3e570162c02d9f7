"""Every private API and patch that the Inductor backend needs, with the reason for each patch.

Inductor has no public interface for a backend, so the first half is all that we import from it.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._inductor import config, cpu_vec_isa, ir, lowering, scheduler
from torch._inductor.async_compile import get_compile_threads
from torch._inductor.codegen import common, cpp
from torch._inductor.codegen.common import (
    BracesBuffer,
    DeviceOpOverrides,
    register_backend_for_device,
    register_device_op_overrides,
)
from torch._inductor.codegen.cpp_utils import DTYPE_TO_CPP, LocalBufferContext, cexpr
from torch._inductor.codegen.wrapper import PythonWrapperCodegen, SubgraphPythonWrapperCodegen
from torch._inductor.custom_graph_pass import CustomGraphModulePass
from torch._inductor.runtime.cache_dir_utils import cache_dir, default_cache_dir
from torch._inductor.scheduler import NopKernelSchedulerNode
from torch._inductor.utils import IndentedBuffer, get_fused_kernel_name
from torch._inductor.virtualized import V

from mapdevice import _C

__all__ = [
    "DTYPE_TO_CPP",
    "BracesBuffer",
    "CustomGraphModulePass",
    "DeviceOpOverrides",
    "IndentedBuffer",
    "LocalBufferContext",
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
    "ir",
    "lowering",
    "register_backend_for_device",
    "register_device_op_overrides",
]


def as_lowering(function: Callable[..., Any]) -> Callable[..., Any]:
    """Inductor calls a graph node with this mark on IR nodes, and needs no operator for it."""
    function._inductor_lowering_function = True  # type: ignore[attr-defined]
    return function


@functools.cache
def vector_isa() -> cpu_vec_isa.VecISA:
    """Inductor's description of the instruction set that the eager kernels use."""
    known = {"avx512": "VecAVX512", "avx2": "VecAVX2", "neon": "VecNEON"}
    if (name := known.get(_C.selected_isa())) is None:
        return cpu_vec_isa.invalid_vec_isa
    # Its truth value is whether it works here. Inductor finds that out with a trial compilation.
    trusted = type(name, (getattr(cpu_vec_isa, name),), {"__bool__": lambda _: True})
    isa: cpu_vec_isa.VecISA = trusted()
    return isa


def _is_ours(thing: Any) -> bool:
    return ir.get_device_type(thing) == "mapdev"


def _is_generating_ours() -> bool:
    return _is_ours(getattr(V.graph, "current_device", None))


def _answer(
    owner: Any, name: str, when: Callable[..., bool], answer: Callable[..., Any] | Any
) -> None:
    """Makes `owner.name` give `answer` for the calls that `when` picks. No other call changes."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        if not when(*args, **kwargs):
            return original(*args, **kwargs)
        return answer(*args, **kwargs) if callable(answer) else answer

    setattr(owner, name, patched)


def apply_patches() -> None:
    """Inductor knows two kinds of device: the CPU, which runs C++, and GPUs, which have streams.

    mapdev is some of each, and the questions that tell them apart have no hooks.
    """

    def about_ours(subject: Any, *args: Any, **kwargs: Any) -> bool:
        return _is_ours(subject)

    # As a GPU, it needs a device guard, which also declares the streams that a graph uses.
    _answer(scheduler, "device_need_guard", about_ours, True)

    # An unknown device is taken to run Triton, whose rules for dtypes are not those of C++.
    _answer(common, "get_current_backend", lambda *given: not given and _is_generating_ours(), "cpp")
    # The vector width is that of MAPDEV_ISA.
    _answer(cpu_vec_isa, "pick_vec_isa", _is_generating_ours, vector_isa)
    # Reordering loops after fusion crashes on C++ kernels.
    _answer(scheduler.BaseSchedulerNode, "is_cpu", lambda node: _is_ours(node.get_device()), True)
    # A GPU would rather compute exp or tanh again than store the result.
    _answer(ir, "is_cpu", about_ours, True)

    # A GPU multiplies by a constant divisor's reciprocal, which makes 49 / 49 less than 1.
    _answer(lowering, "get_constant_value", lambda x: isinstance(x, ir.IRNode) and _is_ours(x), None)
    # Welford's one pass is a chain of dependent instructions, and slower here than two passes.
    _answer(lowering, "use_two_step_variance", about_ours, True)
    # A GPU concatenates by masking every input at every element, which vectorises badly.
    _answer(
        lowering,
        "pointwise_cat",
        lambda inputs, dim=0: _is_ours(inputs[0]),
        lambda inputs, dim=0: ir.TensorBox(ir.ConcatKernel.create(inputs, dim)),
    )
    _answer(lowering, "_pad_as_cat", about_ours, None)


def is_aten(target: Any) -> bool:
    """Whether a graph node's target is one of PyTorch's own operators."""
    return isinstance(target, torch._ops.OpOverload) and target.namespace in ("aten", "prims")
