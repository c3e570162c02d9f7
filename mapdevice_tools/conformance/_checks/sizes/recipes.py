"""Large samples for the ops whose own cannot simply grow.

Indices must reach the end of what they index, and must not repeat where that makes a race. A matrix
must stay well conditioned.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mapdevice_tools.conformance._checks.databases import OpInfo
from mapdevice_tools.conformance._checks.trial import Sizes


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def call(*args: Any, **kwargs: Any) -> Call:
    return Call(args, kwargs)


@dataclass(frozen=True)
class Maker:
    op: OpInfo
    dtype: torch.dtype
    generator: torch.Generator

    def data(self, *shape: int) -> Tensor:
        if self.dtype.is_floating_point or self.dtype.is_complex:
            return self.cast(self.noise(*shape))
        low, high = (0, 2) if self.dtype == torch.bool else (-9 * self.dtype.is_signed, 10)
        return torch.randint(low, high, shape, generator=self.generator).to(self.dtype)

    def noise(self, *shape: int) -> Tensor:
        dtype = torch.complex64 if self.dtype.is_complex else torch.float32
        return torch.randn(shape, dtype=dtype, generator=self.generator)

    def cast(self, tensor: Tensor) -> Tensor:
        has_gradient = self.dtype in self.op.supported_backward_dtypes("cpu")
        return tensor.to(self.dtype).requires_grad_(has_gradient)

    def indices(self, limit: int, *shape: int) -> Tensor:
        """Any of them, and the largest for certain."""
        indices = torch.randint(limit, shape, generator=self.generator)
        indices.view(-1)[-1] = limit - 1
        return indices

    def distinct(self, limit: int) -> Tensor:
        return torch.randperm(limit, generator=self.generator)[: math.ceil(limit * 0.75)]

    def spread(self, limit: int) -> Tensor:
        """Half as many as there are places, so many repeat and none does often."""
        return self.indices(limit, math.ceil(limit / 2))

    def signed(self, limit: int) -> Tensor:
        """Every other one counts from the end."""
        indices = self.spread(limit)
        indices[:-1:2] -= limit
        return indices

    def ordered(self, *shape: int) -> Tensor:
        return self.data(*shape).detach().sort().values

    def matrix(self, rows: int, columns: int | None = None) -> Tensor:
        """Its singular values lie between about a half and one and a half."""
        columns = columns or rows
        noise = self.noise(2, rows, columns) / (4 * math.sqrt(max(rows, columns)))
        return self.cast(torch.eye(rows, columns) + noise)

    def positive_definite(self, size: int) -> Tensor:
        root = self.matrix(size).detach()
        return self.cast((root @ root.mH + (root @ root.mH).mH) / 2)

    def triangular(self, size: int) -> Tensor:
        return self.cast(self.matrix(size).detach().tril())


@dataclass(frozen=True)
class Recipe:
    name: str
    make: Callable[..., Call]  # From a maker and sizes.
    plans: tuple[Sizes, ...]  # The first is run in every layout and form.


RECIPES: dict[str, list[Recipe]] = {}


def _add(ops: str, name: str, plans: tuple[Sizes, ...], make: Callable[..., Call]) -> None:
    for op in ops.split():
        RECIPES.setdefault(op, []).append(Recipe(name, make, plans))


# Indexing. The first size is that of the indexed dimension, which is tried first and last.
_INDEXED = ((263, 67), (70_001, 2), (3, 4099))
_CROWDED = ((7, 4099),)  # Many indices into a few places, as a batch of tokens is.


def _along(ops: str, make: Callable[[Maker, Tensor, int, Callable[..., Tensor]], Call]) -> None:
    def along(dim: int, m: Maker, size: int, width: int) -> Call:
        def shaped(indices: Tensor) -> Tensor:
            return m.data(len(indices), width) if dim == 0 else m.data(width, len(indices))

        return make(m, shaped(torch.empty(size)), dim, shaped)

    _add(ops, "rows", _INDEXED, lambda m, *sizes: along(0, m, *sizes))
    _add(ops, "columns", _INDEXED, lambda m, *sizes: along(1, m, *sizes))


def _wide(indices: Tensor, x: Tensor, dim: int) -> Tensor:
    """Other indices for each row or column, which are distinct if these are."""
    shifted = (indices[:, None] + torch.arange(x.shape[1 - dim])) % x.shape[dim]
    return shifted.movedim(0, dim).contiguous()


def _reduction(m: Maker) -> tuple[str, ...]:
    """The variant of `scatter_reduce` or `index_reduce` is their last argument."""
    return (m.op.variant_test_name,) if m.op.variant_test_name else ()


def _subscript(indices: Tensor, dim: int) -> tuple[Any, ...]:
    return (slice(None),) * dim + (indices,)


_along("gather", lambda m, x, d, _: call(x, d, _wide(m.spread(x.size(d)), x, d)))
_along("take_along_dim", lambda m, x, d, _: call(x, _wide(m.spread(x.size(d)), x, d), d))
_along("index_select", lambda m, x, d, _: call(x, d, m.spread(x.size(d))))
_along("__getitem__", lambda m, x, d, _: call(x, _subscript(m.signed(x.size(d)), d)))
_along("index_fill", lambda m, x, d, _: call(x, d, m.distinct(x.size(d)), 1))
_along("index_copy", lambda m, x, d, like: call(x, d, i := m.distinct(x.size(d)), like(i)))
_along(
    "scatter", lambda m, x, d, like: call(x, d, _wide(i := m.distinct(x.size(d)), x, d), like(i))
)
_along(
    "index_add index_reduce",
    lambda m, x, d, like: call(x, d, i := m.spread(x.size(d)), like(i), *_reduction(m)),
)
_along(
    "scatter_add scatter_reduce",
    lambda m, x, d, like: call(
        x, d, _wide(i := m.spread(x.size(d)), x, d), like(i), *_reduction(m)
    ),
)
_add("take", "flat", _INDEXED, lambda m, n, w: call(m.data(n, w), m.signed(n * w)))
_add(
    "put",
    "flat",
    _INDEXED,
    lambda m, n, w: call(m.data(n, w), i := m.distinct(n * w), m.data(len(i))),
)
_add(
    "index_put",
    "rows",
    _INDEXED,
    lambda m, n, w: call(m.data(n, w), (i := m.distinct(n),), m.data(len(i), w)),
)
_add(
    "index_put",
    "accumulating",
    _INDEXED,
    lambda m, n, w: call(m.data(n, w), (i := m.signed(n),), m.data(len(i), w), accumulate=True),
)
_add("nn.functional.embedding", "rows", _INDEXED, lambda m, n, w: call(m.data(n, w), m.spread(n)))
_add(
    "nn.functional.embedding",
    "padded",
    _CROWDED,
    lambda m, n, count: call(m.data(n, 19), m.indices(n, count), padding_idx=1),
)
_add(
    "index_add",
    "crowded",
    _CROWDED,
    lambda m, n, count: call(m.data(n, 3), 0, m.indices(n, count), m.data(count, 3)),
)
_add(
    "scatter_add",
    "crowded",
    _CROWDED,
    lambda m, n, count: call(m.data(n), 0, m.indices(n, count), m.data(count)),
)
_add(
    "nn.functional.nll_loss nn.functional.cross_entropy",
    "padded",
    _CROWDED,
    lambda m, n, count: call(m.data(count, n), m.indices(n, count), ignore_index=1),
)
for _mode in ("sum", "mean", "max"):
    _add(
        "nn.functional.embedding_bag",
        _mode,
        _INDEXED,
        lambda m, n, w, mode=_mode: call(m.data(n, w), m.indices(n, 11, 19), mode=mode),
    )
_add(
    "nn.functional.nll_loss nn.functional.cross_entropy nn.functional.multi_margin_loss",
    "classes",
    _INDEXED,
    lambda m, classes, batch: call(m.data(batch, classes), m.indices(classes, batch)),
)
_add("nn.functional.one_hot", "classes", _INDEXED, lambda m, n, w: call(m.indices(n, w)))
_add("searchsorted", "rows", _INDEXED, lambda m, n, w: call(m.ordered(w, n), m.data(w, 19)))
_add("bucketize", "flat", _INDEXED, lambda m, n, w: call(m.data(w, 19), m.ordered(n)))

# Layers, at shapes where a backend changes its method: many channels, and long sequences.
_CHANNELS = ((19, 37, 19), (263, 11, 5), (3, 67, 37), (1, 2, 263))
for _dims in (1, 2, 3):
    for _name, _window, _options in [
        ("3", 3, {"padding": 1}),
        ("1", 1, {}),
        ("strided", 3, {"stride": 2, "padding": 2}),
    ]:

        def _convolution(
            m: Maker, *sizes: int, dims: int = _dims, window: int = _window, options: Any = _options
        ) -> Call:
            inputs, outputs, side = sizes
            sides = {1: [side * side], 2: [side, side + 1], 3: [3, 4, side]}[dims]
            channels = (inputs, outputs) if "transpose" in m.op.name else (outputs, inputs)
            weight = m.data(*channels, *[window] * dims)
            return call(m.data(2, inputs, *sides), weight, m.data(outputs), **options)

        _add(f"nn.functional.conv{_dims}d", f"window-{_name}", _CHANNELS, _convolution)
        _add(
            f"nn.functional.conv_transpose{_dims}d", f"window-{_name}", _CHANNELS[:1], _convolution
        )
for _dims in (1, 2, 3):

    def _grouped(m: Maker, inputs: int, outputs: int, side: int, dims: int = _dims) -> Call:
        sides = [5, 6, side][-dims:]
        x, weight = m.data(2, 3 * inputs, *sides), m.data(3 * outputs, inputs, *[2, 1, 3][-dims:])
        return call(x, weight, groups=3, dilation=2, padding=1)

    _add(
        f"nn.functional.conv{_dims}d",
        "grouped",
        ((11, 7, 37), *[(1, 22_003, 3)] * (_dims == 1)),
        _grouped,
    )
_add(
    "nn.functional.conv2d",
    "depthwise",
    ((37, 19),),
    lambda m, c, side: call(m.data(2, c, side, side), m.data(c, 1, 3, 3), groups=c, padding=1),
)
for _is_causal in (False, True):
    _add(
        "nn.functional.scaled_dot_product_attention",
        "causal" if _is_causal else "full",
        ((131, 263, 40), (1, 4099, 64), (1031, 19, 8)),
        lambda m, queries, keys, width, is_causal=_is_causal: call(
            m.data(1, 2, queries, width),
            m.data(1, 2, keys, width),
            m.data(1, 2, keys, width),
            is_causal=is_causal,
        ),
    )


def _masked_attention(m: Maker, queries: int, keys: int, width: int) -> Call:
    """With heads that share their keys, and a query from which padding hides every key."""
    mask = m.indices(4, 2, 1, queries, keys) > 0
    mask[0, 0, -1], mask[1, :, :, keys // 2 :] = False, False
    query, shared = m.data(2, 4, queries, width), (2, 2, keys, width)
    return call(query, m.data(*shared), m.data(*shared), mask, scale=0.3, enable_gqa=True)


_add("nn.functional.scaled_dot_product_attention", "masked", ((37, 131, 24),), _masked_attention)

# Factorisations and solvers, past the size at which libraries start to work in blocks.
_SQUARE = ((37,), (131,))
_add(
    "linalg.det linalg.slogdet linalg.inv linalg.inv_ex linalg.lu linalg.lu_factor "
    "linalg.lu_factor_ex matrix_exp",
    "matrix",
    _SQUARE,
    lambda m, n: call(m.matrix(n)),
)
_add(
    "linalg.svdvals linalg.pinv pinverse",
    "matrix",
    ((37, 19), (19, 131)),
    lambda m, *shape: call(m.matrix(*shape)),
)
_add(
    "cholesky linalg.cholesky linalg.cholesky_ex linalg.eigvalsh",
    "matrix",
    _SQUARE,
    lambda m, n: call(m.positive_definite(n)),
)
_SYSTEMS = ((37, 19), (131, 3), (5, 1031))
_add(
    "linalg.solve linalg.solve_ex",
    "system",
    _SYSTEMS,
    lambda m, n, k: call(m.matrix(n), m.data(2, n, k)),
)
_add(
    "linalg.solve_triangular",
    "system",
    _SYSTEMS,
    lambda m, n, k: call(m.triangular(n), m.data(2, n, k), upper=False),
)
_add("cholesky_solve", "system", _SYSTEMS, lambda m, n, k: call(m.data(2, n, k), m.triangular(n)))
