"""Reads and writes small pieces of a graph, whose ops have been decomposed."""

import math
from typing import Any

import torch
from torch import fx

aten = torch.ops.aten
CAST = torch.ops.prims.convert_element_type.default
RESHAPES = (aten.reshape.default, aten.view.default)
_HALVES = (torch.bfloat16, torch.float16)

# A pattern is an op and its arguments: patterns, numbers, or X for the one input.
X = "x"
_ADD, _MUL = aten.add.Tensor, aten.mul.Tensor
_CUBIC = (_ADD, X, (_MUL, (_MUL, (_MUL, X, X), X), 0.044715))
_WRITTEN_CUBIC = (_ADD, X, (_MUL, (aten.pow.Tensor_Scalar, X, 3), 0.044715))


def _half_gated(op: Any, inner: Any, factor: float) -> Any:
    return (_MUL, (_MUL, X, 0.5), (_ADD, (op, (_MUL, inner, factor)), 1))


_ACTIVATIONS = [
    ("relu", (aten.relu.default, X)),
    ("gelu", _half_gated(aten.erf.default, X, math.sqrt(0.5))),
    ("gelu_tanh", _half_gated(aten.tanh.default, _CUBIC, math.sqrt(2 / math.pi))),
    ("gelu_tanh", _half_gated(aten.tanh.default, _WRITTEN_CUBIC, math.sqrt(2 / math.pi))),
    ("silu", (aten.div.Tensor, X, (_ADD, (aten.exp.default, (aten.neg.default, X)), 1))),
    ("silu", (_MUL, X, (aten.sigmoid.default, X))),
]


def value_of(node: Any) -> Any:
    """The example that stands for its result."""
    return node.meta["val"]


def call(graph: fx.Graph, op: Any, *arguments: Any) -> Any:
    """Adds a node. A size that is known needs none."""
    value = op(*fx.map_arg(arguments, value_of))
    if isinstance(value, int):
        return value
    node = graph.call_function(op, arguments)
    node.meta["val"] = value
    return node


def uncast(node: Any) -> Any:
    """Looks through a cast that changes no value."""
    widens = node.target is CAST and value_of(node).dtype == torch.float32
    return node.args[0] if widens and value_of(node.args[0]).dtype in _HALVES else node


def match_activation(x: fx.Node) -> tuple[str, fx.Node] | None:
    """Its name and its result, if an activation is all that uses `x` and its own steps."""
    for last in (it for user in x.users for it in (user, *user.users)):
        for name, pattern in _ACTIVATIONS:
            inside = {x}
            if _matches(last, pattern, x, inside) and all(
                inside.issuperset(node.users) for node in inside - {last}
            ):
                return name, last
    return None


def _matches(argument: Any, pattern: Any, x: fx.Node, inside: set[fx.Node]) -> bool:
    if pattern is X:
        return argument is x
    if not isinstance(pattern, tuple):
        return isinstance(argument, int | float) and math.isclose(argument, pattern, rel_tol=1e-12)
    op, *patterns = pattern
    if not isinstance(argument, fx.Node) or argument.target is not op or argument.kwargs:
        return False
    inside.add(argument)
    pairs = zip(argument.args, patterns, strict=False)
    return len(argument.args) == len(patterns) and all(_matches(*it, x, inside) for it in pairs)
