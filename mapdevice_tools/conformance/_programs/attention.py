"""The formula of attention, since the CPU has no kernel for the op that a backend overrides."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class StandIn:
    formula: Callable[..., tuple[Tensor, ...]]
    results: int  # Those of the op's that follow are in a form that each backend chooses.

    def around(self, op: Any) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            return (self.formula if args[0].is_cpu else op)(*args, **kwargs)[: self.results]

        return call


def _weights(
    query: Tensor, key: Tensor, bias: Tensor | None, dropout: float, is_causal: bool, scale: float
) -> Tensor:
    if dropout:
        raise ValueError("its dropout is the device's own")
    scores = query @ _for_each_head(key, query).mT * scale + (0 if bias is None else bias)
    if is_causal:
        scores.masked_fill_(torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1), -math.inf)
    return scores.softmax(-1).masked_fill(scores.isneginf().all(-1, keepdim=True), 0)


def _for_each_head(shared: Tensor, query: Tensor) -> Tensor:
    return shared.repeat_interleave(query.size(-3) // shared.size(-3), -3)


def _forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None = None,
    dropout: float = 0,
    is_causal: bool = False,
    *_: object,
    scale: float | None = None,
) -> tuple[Tensor, ...]:
    scale = query.size(-1) ** -0.5 if scale is None else scale
    return (_weights(query, key, bias, dropout, is_causal, scale) @ _for_each_head(value, query),)


def _backward(
    grad: Tensor, query: Tensor, key: Tensor, value: Tensor, *rest: Any, scale: float | None = None
) -> tuple[Tensor, ...]:
    bias, dropout, is_causal = rest[0], rest[8], rest[9]
    scale = query.size(-1) ** -0.5 if scale is None else scale
    weights = _weights(query, key, bias, dropout, is_causal, scale)
    terms = weights * (grad @ _for_each_head(value, query).mT)
    scores = (terms - weights * terms.sum(-1, keepdim=True)) * scale
    shared = (scores.mT @ query, weights.mT @ grad)
    summed = (it.unflatten(-3, (key.size(-3), -1)).sum(-3) for it in shared)
    return scores @ _for_each_head(key, query), *summed


STAND_INS = {
    "aten::_scaled_dot_product_fused_attention_overrideable": StandIn(_forward, 1),
    "aten::_scaled_dot_product_fused_attention_overrideable_backward": StandIn(_backward, 3),
}
