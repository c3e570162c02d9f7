"""Compiled FlexAttention. docs/run/flex-attention.md explains it. Nothing here is public.

`_functions.py` generates C++ from a score_mod and a mask_mod, `_ops.py` has the two ops that run
the attention kernel with it, and this file puts those ops into a graph.
"""

import operator
from typing import Any

import torch
from torch import fx

from mapdevice.compiler.flex import _ops
from mapdevice.compiler.flex._functions import Capture, Function, generate
from mapdevice.compiler.flex._torch_private import is_higher_order

__all__ = ["use_our_kernels"]


def use_our_kernels(module: fx.GraphModule) -> None:
    """Inductor would lower these two to templates for a GPU."""
    for node in list(module.graph.nodes):
        name = node.target.name() if is_higher_order(node.target) else None
        if name in ("flex_attention", "flex_attention_backward"):
            query: Any = node.args[0]
            if query.meta["val"].device.type == "mapdev":
                _replace(module, node, is_backward=name != "flex_attention")


def _replace(module: fx.GraphModule, node: Any, is_backward: bool) -> None:
    *leading, mask, scale, _, score_captures, mask_captures = node.args
    tensors, graphs = (leading[:7], leading[7:]) if is_backward else (leading[:3], leading[3:])
    captured = list(dict.fromkeys([*score_captures, *mask_captures]))
    # A launch takes the tensors first, and then the sizes that were not known at compile time.
    captured_tensors = [it for it in captured if isinstance(_example(it), torch.Tensor)]
    numbers = [it for it in captured if it not in captured_tensors]
    operands = [*captured_tensors, *numbers]

    def function(graph: Any, captures: list[Any]) -> Function:
        given = [Capture(operands.index(it), _example(it)) for it in captures]
        return Function(operator.attrgetter(graph.target)(module), given)

    score_mod, *joint = (function(it, score_captures) for it in graphs)
    mask_mod = function(mask[-1], mask_captures)
    source, learned = generate(
        _example(tensors[0]).dtype, score_mod, mask_mod, *joint, first_gradient=len(operands)
    )
    # The mask's tuple has two lengths, the four tables that we use, others, and the blocks' size.
    common = (list(mask[2:6]), list(mask[-3:-1]), scale, source, captured_tensors, numbers)
    if not is_backward:
        node.target, node.args = _ops.FORWARD, (*tensors, *common)
        return

    places = [operands.index(score_captures[i]) for i in learned]
    node.target, node.args = _ops.BACKWARD, (*tensors, *common, places)
    # Its last result has an entry for each captured value. Ours has those with gradients.
    *plain, gradients = node.meta["val"]
    node.meta["val"] = (*plain, [gradients[i] for i in learned])
    for user in (it for it in node.users if it.args[1] == 3):
        user.meta["val"] = node.meta["val"][3]
        for entry in list(user.users):
            if entry.args[1] in learned:
                entry.update_arg(1, learned.index(entry.args[1]))
            else:
                entry.replace_all_uses_with(None)
                module.graph.erase_node(entry)


def _example(argument: Any) -> Any:
    return argument.meta["val"] if isinstance(argument, fx.Node) else argument
