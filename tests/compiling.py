"""What the tests of torch.compile share."""

import re

import torch
from torch._inductor.utils import run_and_get_code
from torch.utils._pytree import tree_leaves

from support import check_against_cpu


def compile_for_mapdev(function, **options):
    """`function`, compiled whole when an argument is on mapdev and left alone on the CPU."""
    compiled = torch.compile(function, **{"fullgraph": True} | options)

    def call(*arguments):
        is_ours = any(getattr(a, "is_mapdev", False) for a in tree_leaves(arguments))
        return (compiled if is_ours else function)(*arguments)

    return call


def check_compiled(function, *inputs, rtol=None, atol=None, **options):
    """Compare results, changed inputs and gradients with the CPU's eager ones. Return the code."""
    call = compile_for_mapdev(function, **options)
    _, modules = run_and_get_code(check_against_cpu, call, *inputs, rtol=rtol, atol=atol)
    assert modules
    return "\n".join(modules)


def launches(code):
    """The generated kernels, and all else that computes, in the order that `code` calls them."""
    callee = r"(?:mapdev|cpp)_fused\w*|extern_kernels\.\w+|(?:torch\.ops\.)?aten\.[\w.]+"
    callee += r"|torch\.ops\.mapdev\.fused_[\w.]+"
    return re.findall(rf"^ +(?:\w+ = )?({callee})\(", code, flags=re.MULTILINE)
