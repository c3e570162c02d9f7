"""What sets some ops apart, so that no device is blamed for what an op leaves open."""

import contextlib
import math
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from mapdevice_tools.conformance._checks.closeness import Closeness
from mapdevice_tools.conformance._checks.comparison import Comparison
from mapdevice_tools.conformance._checks.databases import (
    BinaryUfuncInfo,
    OpInfo,
    UnaryUfuncInfo,
)
from mapdevice_tools.conformance._checks.staging import WIDER, OnHost, tensors_in

SPARSE = {"to_sparse", "sparse.sampled_addmm", "sparse.mm"}

# They move, select or cast values, so one result is right to the last bit.
_EXACT = re.compile(
    r"""
    (as_strided|diagonal|select|slice)(_scatter|_copy)? | [dhv]?(split|stack)(_with_sizes)?(_copy)?
    | (alias|expand|narrow|permute|squeeze|t|transpose|unbind|unfold|unsqueeze|view)(_copy|_as)?
    | m?[HT] | atleast_.d | broadcast_(to|tensors) | (un)?flatten | ravel | reshape(_as)? | movedim
    | view_as_(real|complex) | real | imag | (resolve_)?(conj|neg) | conj_physical | resize(_as)?_
    | clone | contiguous | to | bfloat16 | half | float | double | cfloat | cdouble | chalf
    | cat | (unsafe_)?(chunk|split) | tensor_split | column_stack | block_diag | tile
    | repeat(_interleave)? | flip(lr|ud)? | roll | rot90 | tri[lu] | diag(flat|_embed)? | meshgrid
    | __getitem__ | gather | take(_along_dim)? | index_(select|fill|copy) | scatter | where
    | masked_(fill|scatter|select) | fill | (new_)?(full|ones|zeros)(_like)? | eye
    | m?sort | topk | kthvalue | mode | (nan)?median | unique(_consecutive)? | aminmax
    | (a|f|cum|clamp_)?(max|min) | (max|min)imum | clamp | ceil | floor | trunc | sign | copysign
    | nextafter | nan_to_num
    | nn.functional.(relu | pad | unfold | \w+_(un)?shuffle | (\w+_)?max_(un)?pool.d)
    """,
    re.VERBOSE,
)
# No terms cancel in them, so even their small elements are accurate.
_PRODUCTS = ("softmax", "nn.functional.softmin", "cumprod", "prod")


def closeness_of(op: OpInfo, dtype: torch.dtype, kwargs: dict[str, Any]) -> Closeness:
    # Some samples in double precision have weights in single, which are summed as they are.
    has_singles = any(tensor.dtype == torch.float32 for tensor in tensors_in(kwargs))
    return Closeness(
        elementwise=is_elementwise(op) or op.name in _PRODUCTS,
        precision=torch.float32 if has_singles and dtype in WIDER.values() else None,
        exact=bool(_EXACT.fullmatch(op.name)),
    )


def is_elementwise(op: OpInfo) -> bool:
    activations = ("gelu", "hardswish", "leaky_relu")  # OpInfo does not class these as such.
    is_activation = op.name.removeprefix("nn.functional.") in activations
    return is_activation or isinstance(op, UnaryUfuncInfo | BinaryUfuncInfo)


# Factorisations, solvers and transforms. A repeated row makes their matrix singular, and where a
# NaN spreads depends on the algorithm.
_ALGORITHMS = {
    *("cholesky", "cholesky_inverse", "cholesky_solve", "geqrf", "logdet", "lu", "lu_solve"),
    *("matrix_exp", "ormqr", "pca_lowrank", "pinverse", "qr", "svd", "svd_lowrank"),
    *("triangular_solve", "stft", "istft"),
}
_PLAIN_LINALG = {"cross", "diagonal", "multi_dot", "vander", "vecdot", "vector_norm"}


def is_algorithm(op: OpInfo) -> bool:
    family, _, name = op.name.partition(".")
    is_linalg = family == "linalg" and name not in _PLAIN_LINALG
    return is_linalg or family == "fft" or op.name in _ALGORITHMS


# Their arguments must agree in ways that OpInfo does not state: they are sorted, or add up to a
# size, or are the indices that another op has chosen.
_STRUCTURED = re.compile(
    r"""
    searchsorted | bucketize | histogram(dd)? | _segment_reduce | lu_unpack | as_strided\w*
    | resize(_as)?_ | gradient | _unsafe_masked_index\w* | unravel_index
    | sparse\..* | torch\._scaled_mm\w*
    | nn.functional.(max_unpool.d | ctc_loss | multilabel_margin_loss | fractional_max_pool.d)
    """,
    re.VERBOSE,
)


def is_structured(op: OpInfo) -> bool:
    """Whether random values in the place of a sample's would make no sense."""
    return (is_algorithm(op) and not _is_transform(op)) or bool(_STRUCTURED.fullmatch(op.name))


def _is_transform(op: OpInfo) -> bool:
    return op.name.startswith("fft.") or op.name == "stft"


def dims_that_may_grow(op: OpInfo, tensor: Tensor) -> range:
    """Of a structured argument, only the batch can be repeated."""
    if op.variant_test_name == "circular":  # At other sizes, cropping leaves a part unwritten.
        return range(1)
    if not is_structured(op):
        return range(tensor.ndim)
    return range(tensor.ndim - 2 if is_algorithm(op) and op.name != "istft" else 0)


def multiplies_elements(op: OpInfo) -> bool:
    return op.name.rpartition(".")[2] in ("prod", "cumprod", "vander")


# Correct libraries differ in how far from zero they keep these accurate.
_SPECIAL_FUNCTIONS = re.compile(r"special\..*|.*gammac?|i0|erfinv")
_CASTS_TO_INTEGERS = ("byte", "char", "short", "int", "long")
_ARITHMETIC = re.compile(
    r"add|r?sub|mul|div|floor_divide|remainder|fmod|pow|maximum|minimum|eq|ne|[lg][te]"
)
_PRODUCTS_WITH_A_SUM = ("addmm", "addmv", "addbmm", "baddbmm", "addr")


def takes_any_value(op: OpInfo, dtype: torch.dtype) -> bool:
    is_unsafe_cast = dtype.is_floating_point and op.name in _CASTS_TO_INTEGERS
    return takes_any_number(op) and not is_unsafe_cast and not dtype.is_complex


def takes_any_number(op: OpInfo) -> bool:
    is_special = _SPECIAL_FUNCTIONS.fullmatch(op.name)
    return not (is_special or is_structured(op) or op.is_factory_function)


def takes_large_integers(op: OpInfo) -> bool:
    """Others take their data for sizes or indices, or are undefined once they overflow."""
    others = (
        r"bincount|.*one_hot|repeat_interleave|histc|lcm|bitwise_\w+_shift|.*pow.*|.*avg_pool.d"
    )
    return not re.fullmatch(others, op.name)


def is_arithmetic(op: OpInfo) -> bool:
    """Every accelerator takes a second operand of any kind for these."""
    return bool(_ARITHMETIC.fullmatch(op.name))


def factors_of(op: OpInfo) -> dict[str, int]:
    """The factors that a function of ATen has, with their defaults."""
    if op.name in _PRODUCTS_WITH_A_SUM:
        return {"beta": 1, "alpha": 1}
    names = {"add": "alpha", "sub": "alpha", "addcmul": "value", "addcdiv": "value"}
    return {names[op.name]: 1} if op.name in names else {}


def keeps_nan_in_place(op: OpInfo) -> bool:
    """It does not spread to every result, and what becomes of it does not depend on the method."""
    return not is_structured(op) and (is_elementwise(op) or chooses_among_ties(op))


def chooses_among_ties(op: OpInfo) -> bool:
    return (
        bool(_CHOOSES_A_ZERO.fullmatch(op.name))
        and not is_elementwise(op)
        and "soft" not in op.name
    )


def restrides_out(op: OpInfo, trial: Comparison) -> bool:
    """For a vector times a matrix, PyTorch resizes `out` before any backend sees it."""
    return op.name in ("matmul", "nn.functional.linear") and trial.args[0].ndim == 1


def takes_a_tensor_twice(op: OpInfo) -> bool:
    """A distance that comes from a product is, for equal points, the root of a rounding error."""
    return not is_structured(op) and op.name != "cdist"


def may_shrink(op: OpInfo) -> bool:
    """The CPU's antialiased result is wrong if it is one pixel wide."""
    return not op.name.endswith("_aa")


def grows_only_by_recipe(op: OpInfo) -> bool:
    """Random indices would write to a place twice, or be out of order. And with a single key,
    attention's gradients are nothing but rounding errors."""
    names = ("scatter", "index_copy", "put", "index_put", "embedding_bag")
    return op.name.rpartition(".")[2] in (*names, "scaled_dot_product_attention")


def longest_axis(op: OpInfo) -> float:
    if re.fullmatch(r"fft\..*fft[2n]", op.name):  # MKL corrupts the heap for some longer ones.
        return 37
    if op.name == "nn.functional.bilinear":  # PyTorch makes several calls for each output feature.
        return 263
    # No layer has a longer window, and the recipes have the long inputs.
    return 263 if op.name.startswith("nn.functional.conv") else math.inf


def takes_any_size(op: OpInfo, dtype: torch.dtype) -> bool:
    """CUDA's transforms in half precision take only powers of two. And among many steps that are
    cut to integers, some lie within a rounding of one."""
    if op.name in ("linspace", "logspace"):
        return dtype.is_floating_point or dtype.is_complex
    return not _is_transform(op) or dtype in op.supported_dtypes("cpu")


def terms_in_one_element(op: OpInfo) -> int:
    """A polynomial's terms cancel near each root, which one of many elements comes close to."""
    return 16 if "_polynomial_" in op.name else 0


def may_overwrite_inputs(op: OpInfo) -> bool:
    return is_elementwise(op) or op.name in ("addcdiv", "addcmul", "clamp", "lerp", "where")


# IEEE 754 and C fix the sign of a zero that these give. Between two zeros, a maximum is free.
_SIGNED_ARITHMETIC = re.compile(
    r"""
    abs | neg | positive | add | sub | mul | square | div | true_divide | reciprocal | r?sqrt | fmod
    | round | frexp | ldexp | expm1 | log1p | a?(sin|tan)h? | atan2 | erf | deg2rad | rad2deg
    | __r(add|mul)__
    """,
    re.VERBOSE,
)
_CHOOSES_A_ZERO = re.compile(r".*(max|min|sort|median|unique|clamp|relu).*|topk|kthvalue|mode|sign")


def fixes_signs_of_zeros(op: OpInfo) -> bool:
    if _EXACT.fullmatch(op.name):
        return not _CHOOSES_A_ZERO.fullmatch(op.name)
    return bool(_SIGNED_ARITHMETIC.fullmatch(op.name))


def takes_zeros(op: OpInfo) -> bool:
    """Other ops gain nothing from more zeros, and many have no defined result for them."""
    return is_elementwise(op) or (bool(_EXACT.fullmatch(op.name)) and not is_structured(op))


def is_cuda_source(op: OpInfo) -> bool:
    """These take a kernel's source code, and never reach the dispatcher."""
    return op.name.startswith("jiterator_")


def cancels_infinities(op: OpInfo) -> bool:
    """Whether an infinity meets another, or a zero weight, in some correct methods and not in all.

    Such an op may give NaN or an infinity for one. The CPU's own choice varies with the layout.
    """
    words = ("batch_norm", "group_norm", "instance_norm", "layer_norm", "_mean", "interpolate")
    return any(word in op.name for word in (*words, "upsample"))


def _is_causal(op: OpInfo, kwargs: dict[str, Any]) -> bool:
    is_attention = op.name.endswith(("scaled_dot_product_attention", "flash_attention_for_cpu"))
    return is_attention and bool(kwargs.get("is_causal"))


def masks_with_zeros(op: OpInfo, kwargs: dict[str, Any]) -> bool:
    """Whether the other inputs may be multiplied by zero, or skipped, so must stay finite."""
    return op.name.startswith("nn.functional.conv") or _is_causal(op, kwargs)


def keeping_nan(op: OpInfo, function: Callable[..., Any]) -> Callable[..., Any]:
    """The CPU's fused attention gives zero for a NaN query if the keys do not fill a register.

    Its plain formula does not depend on the processor, so that is the reference.
    """
    if not op.name.endswith("scaled_dot_product_attention"):
        return function

    def attend(query: Tensor, *args: Any, **kwargs: Any) -> Any:
        with sdpa_kernel(SDPBackend.MATH) if query.is_cpu else contextlib.nullcontext():
            return function(query, *args, **kwargs)

    return attend


def mending_rows(op: OpInfo, function: Callable[..., Any]) -> Callable[..., Any]:
    """The CPU's fused op itself has no plain form, so a row with a NaN score is made NaN."""
    if not op.name.endswith("flash_attention_for_cpu"):
        return function

    def attend(query: Tensor, key: Tensor, *args: Any, **kwargs: Any) -> Any:
        result, logsumexp = function(query, key, *args, **kwargs)
        if query.is_cpu:
            scores = query.double() @ key.double().mT / query.size(-1) ** 0.5
            rows = scores.isnan().any(-1)
            result[rows] = logsumexp[rows] = torch.nan
        return result, logsumexp

    return attend


def with_all_results(op: OpInfo) -> Callable[..., Any]:
    """Outside training, the CPU's batch norm returns no statistics. PyTorch declares the running
    ones for an accelerator, which may do either."""
    if op.name not in ("native_batch_norm", "_native_batch_norm_legit"):
        return op

    def normalise(*args: Any, **kwargs: Any) -> Any:
        result, mean, scale = op(*args, **kwargs)
        if isinstance(args[3], Tensor) and mean.numel() < args[3].numel() and not args[5]:
            return result, args[3].to(mean), (args[4].cpu().double() + args[7]).rsqrt().to(scale)
        return result, mean, scale

    return normalise


def takes_infinity(op: OpInfo, kwargs: dict[str, Any]) -> bool:
    """A causal mask may be added to an infinite score, or the score may never be computed."""
    return not _is_causal(op, kwargs)


def result_to_shape_out(op: OpInfo, trial: Comparison) -> Any:
    """For accelerators PyTorch declares other batch norm statistics than the CPU returns. Outside
    training the CPU does not write them at all."""
    is_batch_norm = op.name.endswith(("batch_norm", "batch_norm_legit"))
    if is_batch_norm and not next(arg for arg in trial.args if isinstance(arg, bool)):
        return None
    if not is_batch_norm:
        return trial.expect().result
    args, kwargs = trial.arguments("meta")
    return op(*args, **kwargs)


def takes_nan(op: OpInfo) -> bool:
    """The CPU has no defined answer otherwise. It sorts with an order that NaN breaks, or returns
    a variable that it never set."""
    return op.name not in ("mode", "unique") and "_polynomial_" not in op.name


def takes_empty_input(op: OpInfo) -> bool:
    """Otherwise the CPU returns uninitialised memory, or multiplies sizes that do not match."""
    names = (
        "resize_",
        "resize_as_",
        "multi_margin_loss",
        "multilabel_margin_loss",
        "_scaled_mm_v2",
    )
    return op.name.rpartition(".")[2] not in names


def arguments_of(op: OpInfo, sample: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Marks the tensors that must stay on the CPU, and supplies what a sample leaves open."""
    args = (sample.input, *sample.args)
    if op.name == "tensor_split" and isinstance(args[1], Tensor):
        args = (args[0], OnHost(args[1]), *args[2:])
    if "fractional_max_pool" in op.name and "_random_samples" not in sample.kwargs:
        dims = int(op.name[-2])
        shape = (
            args[0].shape[0] if args[0].ndim == dims + 2 else 1,
            args[0].shape[-dims - 1],
            dims,
        )
        draws = torch.rand(shape, generator=torch.Generator().manual_seed(0)).mul(63).round() / 64
        return args, sample.kwargs | {"_random_samples": draws.to(args[0].dtype)}
    return args, sample.kwargs | ({"device": "cpu"} if op.is_factory_function else {})


# Muon orthogonalises its update in bfloat16, whatever the parameters' dtype.
OPTIMIZER_PRECISION = {"Muon": torch.bfloat16}
