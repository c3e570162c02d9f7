"""The memory that CUDA's kernels take beyond their results. With a card we allocate it too, and
never touch it, so that the statistics and OutOfMemoryError are the card's."""

import functools
import itertools
import math
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from mapdevice import _C
from mapdevice.disguise import _native
from mapdevice.disguise.cards import GPU, attention, identity
from mapdevice.disguise.cards._torch_private import Call, around, forms, is_dense
from mapdevice.disguise.cards.dtypes import HALVES
from mapdevice.disguise.changes import add, call
from mapdevice.disguise.patching import Patch

# What has run whose workspace cuDNN chooses, by no formula. It is not counted.
uncounted: set[str] = set()

# A block's threads, and the values that one of them reduces.
_THREADS_OF_A_REDUCTION, _SHORTEST_SHARE, _LONGEST_SHARE = 512, 16, 256

# cuBLAS has a handle for each thread and device, and that a workspace for each stream.
_of_cublas: dict[tuple[int, int, int], Tensor] = {}


def patches() -> Iterator[Patch]:
    for ops, sizes, source in _TEMPORARIES:
        for op in ops.split():
            change = call(functools.partial(_count, f"aten::{op}", sizes))
            yield Patch(f"aten::{op}", f"CUDA takes memory for it, by {source}.", change)
    yield Patch(
        "torch._C._cuda_clearCublasWorkspaces",
        "Programs that measure memory call it.",
        add(release),
    )


def release() -> None:
    _of_cublas.clear()


def _count(op: str, sizes: Callable[[Call], Iterable[int]]) -> None:
    def with_temporaries(it: Call) -> Any:
        held = [_allocate(size, it.first) for size in sizes(it) if size]
        try:
            return it.run()
        finally:
            held.clear()  # A traceback would keep them.

    for form in forms(op):
        around(form, with_temporaries)


def _allocate(size: int, beside: Tensor) -> Tensor:
    device = beside.device if beside.is_mapdev else "mapdev"  # type: ignore[attr-defined]
    memory = torch.empty(size, dtype=torch.uint8, device=device)
    _native.label(memory.data_ptr(), _native.Purpose.workspace)
    return memory


def _cublas_workspace_size() -> int:
    chunks = re.findall(r":([0-9]+):([0-9]+)", os.environ.get("CUBLAS_WORKSPACE_CONFIG", ""))
    default = [(4096, 8)] if GPU.capability >= (9, 0) else [(4096, 2), (16, 8)]
    return sum(int(kibibytes) * 1024 * int(count) for kibibytes, count in chunks or default)


def _use_cublas(tensor: Tensor) -> None:
    device = tensor.get_device()
    key = (threading.get_ident(), device, _C.current_stream(device))
    if key not in _of_cublas:
        _of_cublas[key] = _allocate(_cublas_workspace_size(), tensor)


def _product(it: Call) -> Iterator[int]:
    """cuBLAS reads rows or columns that are contiguous. Other matrices are copied."""
    _use_cublas(it.first)
    tensors = [
        value for name, value in it.arguments.items() if isinstance(value, Tensor) and name != "out"
    ]
    for matrix in (tensor for tensor in tensors[-2:] if tensor.dim() >= 2):
        (rows, columns), (down, across) = matrix.shape[-2:], matrix.stride()[-2:]
        is_readable = (across == 1 and down >= columns) or (down == 1 and across >= rows)
        if not (is_readable or (matrix.dim() == 2 and is_dense(matrix)) or 1 in (rows, columns)):
            yield matrix.nbytes


def _contiguous(*names: str) -> Callable[[Call], Iterator[int]]:
    def sizes(it: Call) -> Iterator[int]:
        tensors = (it.arguments[name] for name in names)
        return (tensor.nbytes for tensor in tensors if not tensor.is_contiguous())

    return sizes


def _softmax_backward(it: Call) -> Iterator[int]:
    """It multiplies the gradient by the output first."""
    yield it.output.nbytes


def _sum(it: Call) -> Iterator[int]:
    """The input is cast first, except from a half type to float32."""
    given = it.first.dtype
    wanted = it.dtype or (given if given.is_floating_point or given.is_complex else torch.int64)
    if wanted != given and not (given in HALVES and wanted == torch.float32):
        yield it.first.numel() * wanted.itemsize


def _reduction(it: Call) -> Iterator[int]:
    """A long reduction down columns, such as a bias's gradient, is shared among blocks of threads.
    Their partial results get far more room than they fill."""
    x, dims = it.first, {dim % max(it.first.dim(), 1) for dim in it.arguments.get("dim") or ()}
    depth = math.prod(x.size(dim) for dim in dims if x.dim())
    if depth < _LONGEST_SHARE or not x.numel():
        return
    by_stride = sorted((dim for dim in range(x.dim()) if x.size(dim) > 1), key=x.stride)
    across = [x.size(dim) for dim in itertools.takewhile(lambda dim: dim not in dims, by_stride)]
    if not across:
        return
    results = x.numel() // depth
    is_packed = x.stride(by_stride[0]) == 1
    steps = map(x.stride, by_stride[len(across) :])
    lanes = math.gcd(4, math.prod(across), x.storage_offset(), *steps) if is_packed else 1
    width = min(32, 1 << (results // lanes).bit_length() - 1)
    threads = _THREADS_OF_A_REDUCTION // lanes
    share = math.ceil(depth / (threads // width))
    card = identity.get_device_properties(x.device.index)
    room = card.multi_processor_count * (card.max_threads_per_multi_processor // threads)
    columns = math.ceil(results // lanes / width)
    if share < _LONGEST_SHARE or columns > room:
        return
    most = min(math.ceil(room / columns), math.ceil(share / _SHORTEST_SHARE))
    blocks = max(most, math.ceil(share / _LONGEST_SHARE))
    if blocks > 1:
        is_summed = "dtype" in it.arguments  # An extreme needs no wider type.
        itemsize = max((it.dtype or x.dtype).itemsize, 4) if is_summed else x.itemsize
        yield itemsize * results * blocks * width * lanes


def _sort(it: Call) -> Iterator[int]:
    """Short rows are sorted in place, very long ones one at a time, and a few as one sequence."""
    x = it.first
    length = x.size(it.dim) if x.dim() else 1
    if length <= 4096:
        return
    rows = x.numel() // length
    if rows == 1 or length >= 1_000_000:
        yield min(rows, 1) * length * (16 + x.itemsize)
    else:
        yield x.numel() * (24 + 2 * x.itemsize if rows < 128 else 16 + x.itemsize)


def _safe_softmax(it: Call) -> Iterator[int]:
    """It marks the masked scores, to find the rows that have no others."""
    yield it.first.numel()


def _embedding_backward(it: Call) -> Iterator[int]:
    """Beyond 3,072 indices it sorts them, and sums each ten of a row apart in float32."""
    count = it.indices.numel()
    if count > 3072:
        parts = count // 10 + min(count, it.num_weights)
        yield parts * it.grad_output.size(-1) * max(it.grad_output.itemsize, 4)


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def _attention_backward(it: Call) -> Iterator[int]:
    """Each fused backend sums the query's gradient in float32, and has a number for each row."""
    query, key = it.query, it.key
    if query.dim() != 4:
        return
    batch, heads, length, features = query.shape
    is_grouped = key.size(1) != heads
    asked = attention.Attention(query, key, it.value, it.attn_bias, 0, it.is_causal, is_grouped)
    backend = attention.choose(asked)
    if backend == attention.CUDNN:
        uncounted.add("attention")
    elif not it.grad_out.transpose(1, 2).is_contiguous():
        yield it.grad_out.nbytes
    if backend == attention.FLASH and not it.out.transpose(1, 2).is_contiguous():
        yield it.out.nbytes
    rows = batch * heads * _round_up(length, 128 if backend == attention.FLASH else 64)
    yield 4 * rows
    yield 4 * rows * _round_up(features, 32 if backend == attention.FLASH else 64)
    if is_grouped:  # The gradients are made for every head, and then summed.
        yield from (tensor.nbytes * (heads // key.size(1)) for tensor in (key, it.value))


def _convolution(it: Call) -> Iterator[int]:
    uncounted.add("convolutions")
    layouts = (torch.contiguous_format, torch.channels_last, torch.channels_last_3d)
    for image in (it.arguments.get("grad_output"), it.input):
        if image is not None and not any(image.is_contiguous(memory_format=n) for n in layouts):
            yield image.nbytes


_NATIVE = "aten/src/ATen/native"
_TEMPORARIES: tuple[tuple[str, Callable[[Call], Iterable[int]], str], ...] = (
    (
        "mm addmm _addmm_activation bmm baddbmm addbmm addmv dot vdot _int_mm _scaled_mm",
        _product,
        f"aten/src/ATen/cuda/CublasHandlePool.cpp and {_NATIVE}/cuda/cuBlasCommonArgs.h",
    ),
    ("_softmax _log_softmax", _contiguous("self"), f"{_NATIVE}/cuda/SoftMax.cu"),
    ("_softmax_backward_data", _softmax_backward, f"{_NATIVE}/cuda/SoftMax.cu"),
    ("_log_softmax_backward_data", _contiguous("grad_output"), f"{_NATIVE}/cuda/SoftMax.cu"),
    (
        "native_layer_norm _fused_rms_norm",
        _contiguous("input"),
        f"{_NATIVE}/cuda/layer_norm_kernel.cu",
    ),
    (
        "native_layer_norm_backward _fused_rms_norm_backward",
        _contiguous("grad_out", "input"),
        f"{_NATIVE}/cuda/layer_norm_kernel.cu",
    ),
    ("sum", _sum, f"{_NATIVE}/ReduceOpsUtils.h"),
    ("sum mean amax amin", _reduction, f"{_NATIVE}/cuda/Reduce.cuh"),
    ("sort.stable sort.values_stable", _sort, f"{_NATIVE}/cuda/Sort.cu"),
    ("_safe_softmax", _safe_softmax, f"{_NATIVE}/transformers/attention.cpp"),
    ("embedding_dense_backward", _embedding_backward, f"{_NATIVE}/cuda/EmbeddingBackwardKernel.cu"),
    (
        "_scaled_dot_product_fused_attention_overrideable_backward",
        _attention_backward,
        f"{_NATIVE}/transformers/cuda/flash_attn/flash_api.cpp and attention_backward.cu",
    ),
    (
        "convolution_overrideable convolution_backward_overrideable",
        _convolution,
        f"{_NATIVE}/Convolution.cpp",
    ),
)
