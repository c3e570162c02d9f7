"""The table of what CUDA refuses of an op's arguments, beyond their dtype.

Attention, FFTs, recurrent layers and NCCL take more than a row, and have files of their own.
"""

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from mapdevice import device as mapdev
from mapdevice._versions import CUDA_HAS_MORE_HALVES
from mapdevice.disguise.cards import attention, products, refuse
from mapdevice.disguise.cards._torch_private import BACKEND, Call, around, forms
from mapdevice.disguise.cards.dtypes import BOOL, COMPLEX, HALVES, name_of, refuse_dtype
from mapdevice.disguise.changes import call
from mapdevice.disguise.patching import Patch

Check = Callable[[Call], None]
_INT_MAX = 2**31 - 1
_MAX_OF_A_BAG = 2
_NATIVE = "aten/src/ATen/native"


class Rule(NamedTuple):
    ops: str
    check: Check
    source: str
    key: str = BACKEND
    unless: str = ""  # A quick test for calls that need no check.


def _if(is_broken: Callable[[Call], Any], words: str) -> Check:
    return lambda it: refuse(words) if is_broken(it) else None


def _nondeterministic(op: str, kernel: str, when: Callable[[Call], Any] = lambda it: True) -> Rule:
    def check(it: Call) -> None:
        if not (torch.are_deterministic_algorithms_enabled() and when(it)):
            return
        words = f"{kernel} does not have a deterministic implementation, but you set "
        if not torch.is_deterministic_algorithms_warn_only_enabled():
            refuse(f"{words}'torch.use_deterministic_algorithms(True)'.")
        setting = "'torch.use_deterministic_algorithms(True, warn_only=True)'"
        warnings.warn(f"{words}{setting}. This is the card's rule.", stacklevel=4)

    return Rule(op, check, "the docstring of torch.use_deterministic_algorithms")


def _waits(ops: str, source: str, when: Callable[[Call], Any] = lambda it: True) -> Rule:
    """CUDA's op reads a value on the host, so it cannot be captured in a graph."""

    def check(it: Call) -> None:
        if it.first.device.type != "cpu" and when(it):
            mapdev.current_stream(it.first.device).synchronize()

    return Rule(ops, check, f"{_NATIVE}/{source}")


def _is_searched_by_sorting(it: Call) -> bool:
    """Against a few candidates, each pair is compared. More are first made unique."""
    count = it.elements.numel()
    return bool(
        count and not it.assume_unique and it.test_elements.numel() >= int(10 * count**0.145)
    )


def _scatter_reduce(it: Call) -> None:
    """Only the sum has a kernel for them."""
    if it.reduce not in ("sum", "mean") and it.src.numel() and it.src.dtype in BOOL + COMPLEX:
        refuse_dtype("cuda_scatter_gather_base_kernel_func", name_of(it.src.dtype))


def _sampled_addmm(it: Call) -> None:
    if it.mat1.dtype in HALVES and not CUDA_HAS_MORE_HALVES:
        refuse_dtype("sampled_addmm_out_sparse_csr", name_of(it.mat1.dtype))


def _clamp(it: Call) -> None:
    """With one bound it is a maximum or a minimum, which take bool."""
    if all(t is not None and t.dtype == torch.bool for t in (it.first, it.min, it.max)):
        refuse_dtype("clamp_cuda", "Bool")


def _embedding_bag_backward(it: Call) -> None:
    if it.mode == _MAX_OF_A_BAG and it.grad.dtype == torch.bfloat16:
        refuse_dtype("embedding_bag_backward_cuda_max", "BFloat16")


def _norm(it: Call) -> None:
    """The CPU also takes float32 parameters for a half input."""
    given = it.input.dtype
    for parameter in (it.weight, it.bias):
        if (
            given in HALVES
            and parameter is not None
            and parameter.dtype != given
            and it.input.numel()
        ):
            refuse(f"expected scalar type {name_of(given)} but found {name_of(parameter.dtype)}")


def _is_sorted_too_long(it: Call) -> bool:
    return bool(it.first.numel() > _INT_MAX and it.first.size(it.dim) > _INT_MAX)


def _is_large_and_channels_last(it: Call) -> bool:
    grad = it.grad_output
    is_last = grad.is_contiguous(memory_format=torch.channels_last) and not grad.is_contiguous()
    return bool(is_last and grad.numel() >= _INT_MAX)


RULES = (
    Rule("_int_mm", products.check_int_mm, f"{_NATIVE}/cuda/Blas.cpp"),
    Rule("_convert_weight_to_int4pack", products.check_int4_packing, f"{_NATIVE}/cuda/int4mm.cu"),
    Rule(
        "_weight_int4pack_mm",
        products.check_int4_mm,
        f"{_NATIVE}/cuda/int4mm.cu",
        unless="contiguous",
    ),
    Rule(
        "_weight_int8pack_mm",
        products.check_has_rows,
        f"{_NATIVE}/cuda/int8mm.cu",
        unless="contiguous",
    ),
    Rule("_scaled_mm", products.check_scaled_mm, f"{_NATIVE}/cuda/ScaledBlas.cpp"),
    Rule("_scaled_mm_v2", products.check_scaled_mm_v2, f"{_NATIVE}/cuda/ScaledBlas.cpp"),
    Rule(
        "linalg_lstsq.default linalg_lstsq.out",
        _if(
            lambda it: (it.driver or "gels").lower() != "gels",
            "torch.linalg.lstsq: `driver` other than `gels` is not supported on CUDA",
        ),
        "the docstring of torch.linalg.lstsq",
    ),
    Rule(
        "_flash_attention_forward _flash_attention_forward_no_dropout_inplace "
        "_scaled_dot_product_flash_attention",
        attention.check_flash_op,
        f"{_NATIVE}/transformers/cuda/flash_attn/flash_api.cpp",
    ),
    Rule(
        "_efficient_attention_forward _scaled_dot_product_efficient_attention",
        attention.check_efficient_op,
        f"{_NATIVE}/transformers/cuda/attention.cu",
    ),
    Rule("_scaled_dot_product_cudnn_attention", attention.check_cudnn_op, "cuDNN's front end"),
    Rule("clamp.Tensor clamp.Tensor_out clamp_.Tensor", _clamp, "OpInfo's entry clamp"),
    Rule(
        "_embedding_bag_backward.default",
        _embedding_bag_backward,
        f"{_NATIVE}/cuda/EmbeddingBag.cu",
    ),
    Rule("native_layer_norm", _norm, f"{_NATIVE}/cuda/layer_norm_kernel.cu", unless="one dtype"),
    Rule("native_group_norm", _norm, f"{_NATIVE}/cuda/group_norm_kernel.cu", unless="one dtype"),
    Rule("scatter_reduce", _scatter_reduce, "OpInfo's entries for scatter_reduce"),
    Rule(
        "sparse_sampled_addmm.default sparse_sampled_addmm.out",
        _sampled_addmm,
        "OpInfo's entry sparse.sampled_addmm",
        key="SparseCsrPrivateUse1",
    ),
    _waits(
        "masked_fill.Tensor masked_fill_.Tensor",
        "cuda/Indexing.cu",
        lambda it: it.value.device == it.first.device,
    ),
    _waits(
        "searchsorted",
        "BucketizationUtils.h",
        lambda it: it.sorter is not None and it.sorter.numel(),
    ),
    _waits(
        "isin.Tensor_Tensor isin.Tensor_Tensor_out", "TensorCompare.cpp", _is_searched_by_sorting
    ),
    # Limits. That of 25 dimensions holds for every op, so the driver has it.
    Rule(
        "reflection_pad2d replication_pad2d",
        _if(
            lambda it: it.first.numel() >= _INT_MAX, "input tensor must fit into 32-bit index math"
        ),
        f"{_NATIVE}/cuda/ReflectionPad.cu and ReplicationPadding.cu",
    ),
    Rule(
        "upsample_nearest2d_backward _upsample_nearest_exact2d_backward",
        _if(
            _is_large_and_channels_last,
            "upsample_nearest_nhwc only supports grad_output tensors with less than INT_MAX "
            "elements",
        ),
        f"{_NATIVE}/cuda/UpSampleNearest2d.cu",
    ),
    Rule(
        "sort.stable sort.values_stable",
        _if(
            _is_sorted_too_long,
            "The dimension being sorted can not have more than INT_MAX elements.",
        ),
        f"{_NATIVE}/cuda/Sort.cpp",
    ),
    # The docstring also lists cumsum, reflection_pad2d and 1-D NLLLoss, whose kernels do not
    # raise, and bilinear and trilinear interpolation, which F.interpolate decomposes instead.
    *(
        _nondeterministic(op, f"{op.lstrip('_')}_cuda")
        for op in (
            "avg_pool3d_backward",
            "_adaptive_avg_pool2d_backward",
            "_adaptive_avg_pool3d_backward",
            "adaptive_max_pool2d_backward",
            "fractional_max_pool2d_backward",
            "fractional_max_pool3d_backward",
            "grid_sampler_2d_backward",
            "grid_sampler_3d_backward",
        )
    ),
    *(
        _nondeterministic(op, f"{op.lstrip('_')}_out_cuda")
        for op in (
            "reflection_pad1d_backward",
            "reflection_pad3d_backward",
            "upsample_linear1d_backward",
            "upsample_bicubic2d_backward",
            "_upsample_bicubic2d_aa_backward",
            "_upsample_bilinear2d_aa_backward",
        )
    ),
    _nondeterministic("max_unpool2d", "max_unpooling2d_forward_out"),
    _nondeterministic("max_unpool3d", "max_unpooling3d_forward_out"),
    _nondeterministic(
        "nll_loss2d_forward", "nll_loss2d_forward_out_cuda_template", lambda it: it.reduction
    ),
    _nondeterministic("_ctc_loss_backward", "ctc_loss_backward_gpu"),
    _nondeterministic(
        "_embedding_bag_backward.default",
        "embedding_bag_backward_cuda_max",
        lambda it: it.mode == _MAX_OF_A_BAG,
    ),
    _nondeterministic("put", "put_"),
    _nondeterministic("index_reduce", "index_reduce_cuda"),
    _nondeterministic(
        "histc", "_histc_cuda with floating point input", lambda it: it.first.is_floating_point()
    ),
    _nondeterministic("bincount", "_bincount_cuda", lambda it: it.weights is not None),
    _nondeterministic(
        "median.dim_values nanmedian.dim_values median.dim nanmedian.dim",
        "median CUDA with indices output",
    ),
    _nondeterministic(
        "scatter_reduce", "scatter_reduce_cuda_prod_", lambda it: it.reduce == "prod"
    ),
)


def patches() -> Iterator[Patch]:
    for rule in RULES:
        for op in rule.ops.split():
            change = call(functools.partial(_enforce, f"aten::{op}", rule))
            yield Patch(f"aten::{op}", f"CUDA refuses some calls, by {rule.source}.", change)


def _enforce(op: str, rule: Rule) -> None:
    def checked(it: Call) -> Any:
        rule.check(it)
        return it.run()

    for form in forms(op):
        around(form, checked, [rule.key], unless=rule.unless)
