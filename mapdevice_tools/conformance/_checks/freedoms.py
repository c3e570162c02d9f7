"""Removes from a result what the op was free to choose, so that any valid choice passes."""

from typing import Any

import torch
from torch import Tensor

from mapdevice_tools.conformance._checks.comparison import Canonical
from mapdevice_tools.conformance._checks.staging import WIDER


def _argument(args: tuple[Any, ...], kwargs: dict[str, Any], position: int, name: str) -> Any:
    return args[position] if position < len(args) else kwargs.get(name)


def _by_value(dim_position: int) -> Canonical:
    """Among equal elements any index will do, so indices are replaced by what they point at."""

    def canonical(result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        is_bare = isinstance(result, Tensor)
        if kwargs.get("stable") or not args[0].ndim or (is_bare and result.shape != args[0].shape):
            return result
        indices = result if is_bare else result[1]
        dim = _argument(args, kwargs, dim_position, "dim")
        dim = -1 if dim is None else dim
        if indices.ndim < args[0].ndim:
            indices = indices.unsqueeze(dim)
        # An index that is used twice points at the right value too.
        repeats = int((indices.sort(dim).values.diff(dim=dim) == 0).sum())
        return None if is_bare else result[0], args[0].gather(dim, indices), repeats

    return canonical


def _top_k(result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if _argument(args, kwargs, 4, "sorted") is False and args[0].ndim:
        dim = _argument(args, kwargs, 2, "dim")
        values, order = result[0].sort(dim)
        result = values, result[1].gather(dim, order)
    return _by_value(2)(result, args, kwargs)


def _rebuilt(u: Tensor, s: Tensor, vh: Tensor) -> Any:
    """Singular vectors may have any phase, but they are orthonormal and give back the matrix."""
    dtype, wide, k = u.dtype, WIDER.get(u.dtype, u.dtype), s.shape[-1]
    u, vh = u.to(wide), vh.to(wide)
    matrix = (u[..., :k] * s.unsqueeze(-2)) @ vh[..., :k, :]
    return s, [product.to(dtype) for product in (matrix, u.mH @ u, vh @ vh.mH)]


def _eigenpairs(result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    values, vectors = result
    return values, vectors.abs(), (args[0].to(vectors.dtype) @ vectors).abs()


CANONICAL: dict[str, Canonical] = {
    **dict.fromkeys(("sort", "argsort", "mode", "median", "nanmedian"), _by_value(1)),
    "kthvalue": _by_value(2),
    "topk": _top_k,
    "svd": lambda result, args, kwargs: _rebuilt(result[0], result[1], result[2].mH),
    "linalg.svd": lambda result, args, kwargs: _rebuilt(*result),
    "linalg.eigh": lambda result, args, kwargs: _rebuilt(result[1], result[0], result[1].mH),
    "linalg.eig": _eigenpairs,
}


def _pooled_among_ties(gradients: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Any of several equal elements may get a gradient, so only their total is compared."""
    groups = args[0].detach().double().flatten().unique(return_inverse=True)[1]
    totals = torch.zeros(len(groups), dtype=torch.float64)
    totals.index_add_(0, groups, gradients[0].double().flatten())
    return totals.to(gradients[0].dtype), gradients[1:]


CANONICAL_GRADIENTS: dict[str, Canonical] = dict.fromkeys(
    ("sort", "msort", "topk", "kthvalue", "mode", "median", "nanmedian", "quantile", "nanquantile"),
    _pooled_among_ties,
)


def _first(count: int) -> Canonical:
    """The other results are notes for the backward pass, in a form that each backend chooses."""
    return lambda result, args, kwargs: result[:count]


def _if_vectors(canonical: Canonical) -> Canonical:
    """ATen's decompositions return empty vectors if they were not asked for any."""

    def chosen(result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        has_vectors = all(tensor.numel() for tensor in result)
        return canonical(result, args, kwargs) if has_vectors else result

    return chosen


def _if_indices(canonical: Canonical) -> Canonical:
    return lambda result, *call: result if isinstance(result, Tensor) else canonical(result, *call)


# The same by ATen's names, for the calls of a program.
CANONICAL_IN_ATEN: dict[str, Canonical] = {
    **{
        name: _if_indices(CANONICAL[name])
        for name in ("sort", "mode", "median", "nanmedian", "kthvalue", "topk")
    },
    "_linalg_svd": _if_vectors(CANONICAL["linalg.svd"]),
    "_linalg_eigh": _if_vectors(CANONICAL["linalg.eigh"]),
    "linalg_eig": _eigenpairs,
    **dict.fromkeys(("_embedding_bag", "_embedding_bag_forward_only"), _first(1)),
    **dict.fromkeys(("log_sigmoid_forward", "nll_loss_forward", "nll_loss2d_forward"), _first(1)),
    **dict.fromkeys(("_ctc_loss", "multilabel_margin_loss_forward"), _first(1)),
}
