"""Matrix products."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from benchmarks.workloads import Side, Sizes, Workload

# A kind, its layout, and (batch, m, k, n). A "t" marks an operand that is stored transposed.
_SHAPES = [
    ("square", "nn", (1, 64, 64, 64)),
    ("square", "nn", (1, 256, 256, 256)),
    ("square", "nn", (1, 1024, 1024, 1024)),
    ("square", "nn", (1, 2048, 2048, 2048)),
    ("odd", "nn", (1, 131, 257, 67)),
    ("odd", "nn", (1, 1001, 769, 515)),
    ("tall", "nn", (1, 8192, 128, 64)),
    ("tall", "nt", (1, 4096, 384, 1536)),
    ("deep", "tn", (1, 96, 8192, 96)),
    ("transposed", "nt", (1, 128, 768, 3072)),
    ("transposed", "tn", (1, 768, 128, 768)),
    ("transposed", "tt", (1, 500, 500, 500)),
    ("batched", "nt", (48, 128, 64, 128)),
    ("batched", "nn", (512, 16, 16, 16)),
    ("few rows", "nn", (1, 1, 768, 3072)),
    ("few rows", "nt", (1, 1, 4096, 4096)),
    ("few rows", "nt", (1, 4, 1024, 1024)),
    ("few rows", "nn", (1, 8, 2048, 2048)),
    ("few rows", "nt", (1, 16, 768, 3072)),
    ("few rows", "nn", (1, 16, 768, 3072)),
    ("few rows", "nt", (1, 12, 4000, 1000)),
]


def _prepare(dtype: torch.dtype, layout: str, shape: list[int], side: Side) -> Callable[[], Any]:
    batch, m, k, n = shape

    def matrices(rows: int, columns: int, order: str) -> torch.Tensor:
        values = torch.randn(batch, rows, columns).squeeze(0).to(side.device, dtype)
        return values.mT.contiguous().mT if order == "t" else values

    a, b = matrices(m, k, layout[0]), matrices(k, n, layout[1])
    if side.uses_numpy:
        return partial(a.numpy().__matmul__, b.numpy())
    multiply = partial(torch.mm if batch == 1 else torch.bmm, a, b)
    if side.device == "cpu" or batch > 1 or k * n < 8192 or m <= 4:
        return multiply
    # The peers pack b for each call. A write to it makes mapdev do the same.
    corner = b[0, 0]
    return lambda: (corner.mul_(1), multiply())[1]


def product(dtype: torch.dtype, kind: str, layout: str, shape: list[int]) -> Workload:
    batch, m, k, n = shape
    sizes = " x ".join(map(str, shape[batch == 1 :]))
    return Workload(
        f"{str(dtype).removeprefix('torch.')} {kind}, {layout}, {sizes}",
        partial(_prepare, dtype, layout, shape),
        flops=2 * batch * m * k * n * (2 if dtype == torch.float64 else 1),
        bytes=batch * (m * k + k * n + m * n) * dtype.itemsize,
        tolerance=1e-2 if dtype.itemsize == 2 else 1e-5,
    )


def _shapes(sizes: Sizes) -> list[tuple[str, str, list[int]]]:
    return [(kind, layout, sizes(*shape)) for kind, layout, shape in _SHAPES]


def full_precision(sizes: Sizes) -> list[Workload]:
    shapes = _shapes(sizes)
    return [product(dtype, *shape) for dtype in (torch.float32, torch.float64) for shape in shapes]


def bfloat16(sizes: Sizes) -> list[Workload]:
    workloads = [product(torch.bfloat16, *shape) for shape in _shapes(sizes)]
    if any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name):
        return workloads
    # Without bfloat16 instructions, the CPU backend takes many seconds for each larger one.
    return [workload for workload in workloads if workload.flops < 3e8]


def half_beside_single(sizes: Sizes) -> list[Workload]:
    """Half-precision products, which a side with float32 in its name does in that dtype."""

    def pair(dtype: torch.dtype, shape: tuple[str, str, list[int]]) -> Workload:
        half, single = product(dtype, *shape), product(torch.float32, *shape)
        return dataclasses.replace(
            half, prepare=lambda side: (single if "float32" in side.name else half).prepare(side)
        )

    shapes = _shapes(sizes)
    return [pair(dtype, shape) for dtype in (torch.bfloat16, torch.float16) for shape in shapes]
