"""The ops of bitsandbytes. It has kernels in plain PyTorch for any device, which serve its 8-bit
layers. A device supplies what those lack, or do slowly.

Ours are in csrc/kernels/quantized/, behind the ops of `torch.ops.mapdev`.
"""

import importlib
import math
from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor

from mapdevice.device import is_current_stream_capturing
from mapdevice.libraries._serving import Server

_ours, _server = torch.ops.mapdev, Server("bitsandbytes")
_kernel = _server.kernel

# These two are the others' rules with the update's norm cut down.
_RULES = {"lamb": "adam", "lars": "momentum"}
_FEW_ROWS = 32
_tables: dict[tuple[str, torch.device], Tensor] = {}


def _table_of(kind: str, device: torch.device) -> Tensor:
    """The 16 values of "nf4" or "fp4". A capture allows no wait, and owns what is made in it."""
    if (kind, device) not in _tables:
        values = importlib.import_module("bitsandbytes.functional").get_4bit_type(kind, "cpu")
        if is_current_stream_capturing():
            return torch.stack(
                [torch.full((), it, dtype=values.dtype, device=device) for it in values.tolist()]
            )
        _tables[kind, device] = values.to(device)  # The copy waits, so any stream may read them.
    return _tables[kind, device]


def _quantized(numbers: Tensor, table: Tensor, block: int, codes: Tensor) -> Tensor:
    scales = numbers.new_empty(math.ceil(numbers.numel() / block), dtype=torch.float32)
    _ours.quantize_blocks(numbers, table, block, codes, scales)
    return scales


@_kernel("quantize_blockwise", 3)
def _quantize_8bit(numbers: Tensor, table: Tensor, block: int) -> tuple[Tensor, Tensor]:
    codes = numbers.new_empty(numbers.shape, dtype=torch.uint8)
    return codes, _quantized(numbers, table.contiguous(), block, codes)


@_kernel("dequantize_blockwise.out", 6)
def _dequantize_8bit_into(
    codes: Tensor, scales: Tensor, table: Tensor, block: int, dtype: torch.dtype, out: Tensor
) -> None:
    _ours.dequantize_blocks(codes.contiguous(), scales.contiguous(), table.contiguous(), block, out)


@_kernel("dequantize_blockwise", 5)
def _dequantize_8bit(
    codes: Tensor, scales: Tensor, table: Tensor, block: int, dtype: torch.dtype
) -> Tensor:
    out = codes.new_empty(codes.shape, dtype=dtype)
    _dequantize_8bit_into(codes, scales, table, block, dtype, out)
    return out


@_kernel("quantize_4bit", 4)
def _quantize_4bit(
    numbers: Tensor, block: int, kind: str, storage: torch.dtype
) -> tuple[Tensor, Tensor]:
    codes = numbers.new_zeros(math.ceil(numbers.numel() / 2 / storage.itemsize), 1, dtype=storage)
    table = _table_of(kind, numbers.device)
    return codes, _quantized(numbers, table, block, codes.view(torch.uint8))


@_kernel("dequantize_4bit.out", 7)
def _dequantize_4bit_into(
    codes: Tensor,
    scales: Tensor,
    block: int,
    kind: str,
    shape: Sequence[int],
    dtype: torch.dtype,
    out: Tensor,
) -> None:
    raw = codes.reshape(-1).contiguous().view(torch.uint8)
    _ours.dequantize_blocks(raw, scales.contiguous(), _table_of(kind, codes.device), block, out)


@_kernel("dequantize_4bit", 6)
def _dequantize_4bit(
    codes: Tensor, scales: Tensor, block: int, kind: str, shape: Sequence[int], dtype: torch.dtype
) -> Tensor:
    out = codes.new_empty(shape, dtype=dtype)
    _dequantize_4bit_into(codes, scales, block, kind, shape, dtype, out)
    return out


def _linear_4bit(
    x: Tensor, codes: Tensor, shape: Sequence[int], scales: Tensor, table: Tensor, block: int,
    bias: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """A few rows read the codes where they lie. Many pay for a wide copy, as on CUDA."""
    raw, scales = codes.reshape(-1).contiguous().view(torch.uint8), scales.contiguous()
    if 0 < x.numel() <= _FEW_ROWS * shape[1] and x.size(-1) == shape[1] and shape[1] % block == 0:
        rows = _ours.multiply_blocks(
            x.reshape(-1, shape[1]), raw, scales, table, block, shape[0], bias
        )
        return cast(Tensor, rows.view(*x.shape[:-1], shape[0]))
    weight = x.new_empty(shape)
    _ours.dequantize_blocks(raw, scales, table, block, weight)
    return torch.nn.functional.linear(x, weight, bias)


@_kernel("gemm_4bit", 10)
def _multiply_rows_4bit(
    x: Tensor, codes: Tensor, shape: Sequence[int], scales: Tensor, block: int, kind: str,
    bias: Tensor | None = None, scale_codes: Tensor | None = None,
    scale_table: Any = None, offset: Any = None,
) -> Tensor:  # fmt: skip
    if scale_codes is not None:  # The scales are quantised in their turn.
        scales = _dequantize_8bit(scale_codes, scales, scale_table, 256, torch.float32) + offset
    return _linear_4bit(x, codes, shape, scales, _table_of(kind, codes.device), block, bias)


_multiply_4bit = _kernel("gemv_4bit", 6)(_linear_4bit)


@_kernel("gemv_4bit.out", 7)
def _multiply_4bit_into(*arguments: Any) -> None:
    arguments[-1].copy_(_multiply_4bit(*arguments[:-1]))


@_kernel("int8_linear_matmul", 2)
def _multiply_int8(rows: Tensor, weight: Tensor) -> Any:
    """The library's own goes through float32, which rounds a long sum."""
    return _ours.multiply_bytes(rows.reshape(-1, rows.size(-1)), weight.t()).view(
        *rows.shape[:-1], len(weight)
    )


def _states(rule: str, first: Tensor, second: Tensor | None) -> list[Tensor]:
    """AdEMAMix keeps its fast and its slow mean in one tensor.

    CUDA's kernels see only pointers, so a state counts in the order of its memory.
    """
    states = [first] if second is None else [first, second]
    if rule == "ademamix":
        states = [first[0], *states[1:], first[1]]
    return [it if it.is_contiguous() else it.permute(it.dim_order()) for it in states]


@_kernel("optimizer_update_32bit", 18)
def _step_32bit(
    rule: str, grad: Tensor, parameter: Tensor, first: Tensor, second: Tensor | None,
    norm: Tensor | None, largest_ratio: float, parameter_norm: float,
    beta1: float, beta2: float, beta3: float, alpha: float, eps: float,
    decay: float, step: int, lr: float, grad_scale: float, skips_zeros: bool = False,
) -> None:  # fmt: skip
    _ours.blockwise_step(
        _RULES.get(rule, rule), parameter, grad, _states(rule, first, second), [], [],
        norm if largest_ratio > 0 else None, largest_ratio * parameter_norm,
        lr, beta1, beta2, beta3, alpha, eps, decay, grad_scale, step, skips_zeros,
    )  # fmt: skip


@_kernel("optimizer_update_8bit_blockwise", 19)
def _step_8bit(
    rule: str, grad: Tensor, parameter: Tensor, first: Tensor, second: Tensor | None,
    beta1: float, beta2: float, beta3: float, alpha: float, eps: float, step: int, lr: float,
    table1: Tensor, table2: Tensor | None, scales1: Tensor, scales2: Tensor | None,
    decay: float, grad_scale: float, skips_zeros: bool = False,
) -> None:  # fmt: skip
    states = _states(rule, first, second)
    _ours.blockwise_step(
        _RULES.get(rule, rule), parameter, grad, states, _states(rule, scales1, scales2),
        [table1, table2, table1][: len(states)], None, 0,
        lr, beta1, beta2, beta3, alpha, eps, decay, grad_scale, step, skips_zeros,
    )  # fmt: skip
