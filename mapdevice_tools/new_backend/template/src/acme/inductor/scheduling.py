# [14 fusion]
"""Decides which of Inductor's nodes share a kernel, and writes that kernel and its call."""

from typing import Any

import torch

from acme.inductor import spelling
from acme.inductor._torch_private import (
    BackendFeature,
    BaseScheduling,
    V,
    get_fused_kernel_name,
    sympy_product,
)
from acme.inductor.body import Body


class Scheduling(BaseScheduling):
    def get_backend_features(self, device: torch.device) -> Any:
        """With this, Inductor does not split a long reduction for a GPU's many threads."""
        return {BackendFeature.REDUCE_TO_SINGLE_ELEMENT}

    def group_fn(self, sizes: Any) -> Any:
        """A node's group is the number of its results, and of the values that each one reduces."""
        return tuple(V.graph.sizevars.simplify(sympy_product(it)) for it in sizes)

    def can_fuse_vertical(self, node1: Any, node2: Any) -> bool:
        """Inductor has checked the dependencies. We join pointwise nodes of the same group."""
        return bool(node1.group == node2.group and not node1.is_reduction())

    can_fuse_horizontal = can_fuse_vertical

    def flush(self) -> None:
        """We hold no kernel back."""

    # [14 codegen]
    def codegen_node(self, node: Any) -> None:
        scheduler: Any = self.scheduler
        in_registers = {
            buffer
            for buffer in node.get_buffer_names()
            if not node.is_reduction()
            and scheduler.can_buffer_be_removed_through_fusion(buffer, node.get_operation_names())
        }
        V.graph.removed_buffers |= in_registers
        body: Any = Body(in_registers)
        for part in node.get_nodes():
            part.mark_run()  # The wrapper allocates its results.
            kept, reduced = part.get_ranges()
            with V.set_ops_handler(body):
                coordinates = body.unflatten("i", kept, body.before)
                part._body(coordinates, body.unflatten("j", reduced, body.lines))

        results, terms = map(body.index, node.group[1])
        inner = [f"for (int64_t j = 0; j < {terms}; ++j) {{", *body.lines, "}"]
        outer = f"for (int64_t i = 0; i < {results}; ++i) {{"
        self.call(node, body, [outer, *body.before, *inner, *body.after, "}"])
        self.free_buffers_in_scheduler()

    def call(self, node: Any, body: Body, code: list[str]) -> None:
        sizes = sorted(body.sizes)
        arguments = [
            f"{spelling.TYPES[dtype]}* {buffer} = operands[{i}].data;"
            for i, (buffer, dtype) in enumerate(body.buffers.items())
        ]
        arguments += [f"const int64_t {size} = numbers[{i}];" for i, size in enumerate(sizes)]
        source, wrapper = "\n".join(arguments + code), V.graph.wrapper_code
        ops = get_fused_kernel_name(node.get_nodes(), "original_aten")
        name = f"acme_{ops}_{wrapper.next_kernel_suffix()}"
        wrapper.add_import_once("from acme.jit import Kernel")
        wrapper.define_kernel(name, f"Kernel({name!r}, '''\n{source}\n''')", gpu=False)
        wrapper.writeline(f"{name}([{', '.join(body.buffers)}], [{', '.join(sizes)}])")

    # [end]
