"""What CUDA asks of quantised products. These are checks for the table in rules.py."""

import torch
from torch import Tensor

from mapdevice.disguise.cards import GPU, refuse
from mapdevice.disguise.cards._torch_private import Call
from mapdevice.disguise.cards.dtypes import FLOAT8, name_of

_NEEDS_A_NEWER_CARD = (
    "_scaled_mm is only supported on CUDA devices with compute capability >= 9.0 or 8.9, or ROCm "
    "MI300+"
)
_UNSUPPORTED = "CUDA error: CUBLAS_STATUS_NOT_SUPPORTED"


def _check_contiguous(name: str, tensor: Tensor) -> None:
    if not tensor.is_contiguous():
        refuse(f"Expected {name}.is_contiguous() to be true, but got false.")


def check_int4_packing(it: Call) -> None:
    _check_contiguous("in", it.first)


def check_int4_mm(it: Call) -> None:
    _check_contiguous("A", it.first)
    _check_contiguous("B", it.mat2)
    check_has_rows(it)


def check_has_rows(it: Call) -> None:
    """The kernel is launched even so, on an empty grid."""
    if it.first.dim() == 2 and it.first.size(0) == 0:
        refuse("CUDA error: invalid argument", torch.AcceleratorError)


def _leading_dimension(matrix: Tensor) -> int:
    """The step between the rows, or the columns, that cuBLAS is given."""
    (rows, columns), (down, across) = matrix.shape, matrix.stride()
    if down == 1 and across >= rows:
        return across
    return down if across == 1 and down >= columns else columns


def check_int_mm(it: Call) -> None:
    if it.first.dim() != 2 or it.mat2.dim() != 2:
        return  # Our own kernel has the same words for that.
    (rows, depth), columns = it.first.shape, it.mat2.size(1)
    if rows <= 16:
        refuse(f"self.size(0) needs to be greater than 16, but got {rows}")
    for name, size in (("self", depth), ("mat2", columns)):
        if size == 0 or size % 8:
            refuse(f"{name}.size(1) needs to be greater than 0 and a multiple of 8, but got {size}")
    if it.first.dtype == torch.uint8:
        refuse("expected scalar type Char but found Byte")
    for name, matrix in (("self", it.first), ("mat2", it.mat2)):
        if (step := _leading_dimension(matrix)) % 4:
            words = f"{name} has a stride of {step}, which must be a multiple of 4"
            refuse(f"{_UNSUPPORTED} when calling cublasLtMatmul: {words}")


def check_scaled_mm(it: Call) -> None:
    if GPU.capability < (8, 9):
        refuse(f"torch.{_NEEDS_A_NEWER_CARD}")
    _check_float8(it, RuntimeError)
    _check_float8_result(it)


def check_scaled_mm_v2(it: Call) -> None:
    if GPU.capability < (8, 9):
        refuse(f"torch.{_NEEDS_A_NEWER_CARD}", NotImplementedError)
    _check_float8(it, ValueError)


def _check_float8(it: Call, kind: type[Exception]) -> None:
    a: Tensor = it.first
    b: Tensor = it.mat2
    if a.dim() != 2 or b.dim() != 2 or a.size(1) != b.size(0):
        return
    if a.size(1) % 16:
        shape = f"({a.size(0)}x{a.size(1)})"
        words = "Expected trailing dimension of mat1 to be divisible by 16 but got mat1 shape"
        refuse(f"{words}: {shape}.", kind)
    if b.size(1) % 16:
        refuse(f"mat2 shape ({b.size(0)}x{b.size(1)}) must be divisible by 16", kind)
    if a.dtype == b.dtype == torch.float8_e5m2:
        refuse("Multiplication of two Float8_e5m2 matrices is not supported", ValueError)
    if it.bias is not None:
        _check_bias(it.bias.dtype, it.out_dtype, kind)
    # Blackwell takes every layout. A single row or column has both.
    is_laid_out = (a.stride(1) == 1 or 1 in a.shape) and b.stride(0) == 1
    if GPU.capability < (10, 0) and a.numel() and b.numel() and not is_laid_out:
        refuse(
            "Only multiplication of row-major and column-major matrices is supported by cuBLASLt"
        )


def _check_bias(bias: torch.dtype, result: torch.dtype | None, kind: type[Exception]) -> None:
    if result == torch.float32:
        refuse("Bias is not supported when out_dtype is set to Float32", kind)
    if bias not in (torch.bfloat16, torch.float16):
        refuse(f"Bias must be BFloat16 or Half, but got {name_of(bias)}", kind)
    if result in (torch.bfloat16, torch.float16) and bias != result:
        wanted = (
            "BFloat16 to compute BFloat16" if bias == torch.float16 else "Float16 to compute Half"
        )
        refuse(f"Bias must be {wanted} output, but got {name_of(bias)}", kind)


def _check_float8_result(it: Call) -> None:
    factors = {it.first.dtype, it.mat2.dtype}
    result = it.out_dtype or it.arguments.get("out", it.first).dtype
    if result not in FLOAT8 or not (it.first.numel() and it.mat2.numel()):
        return
    if result == torch.float8_e5m2 and factors == {torch.float8_e4m3fn}:
        refuse(f"{_UNSUPPORTED}: a result in float8_e5m2 needs a factor in it")
    if it.scale_b.numel() > 1:
        refuse("CUDA error: CUBLAS_STATUS_INVALID_VALUE: scales by row give no result in float8")
