"""The dtypes and ops that CUDA has no kernel for, where mapdev has one."""

import functools
import json
from collections.abc import Iterator
from importlib import resources
from typing import NamedTuple, NoReturn

import torch

from mapdevice._versions import CUDA_HAS_MORE_HALVES
from mapdevice.disguise import _native
from mapdevice.disguise.cards import refuse
from mapdevice.disguise.cards._torch_private import Call, around, forms
from mapdevice.disguise.changes import call
from mapdevice.disguise.patching import Patch

BOOL = (torch.bool,)
SIGNED = (torch.int8, torch.int16, torch.int32, torch.int64)
WHOLE = (torch.uint8, *SIGNED)
HALVES = (torch.float16, torch.bfloat16)
COMPLEX = (torch.complex64, torch.complex128)
FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2)


class Gap(NamedTuple):
    ops: str
    dtypes: tuple[torch.dtype, ...]
    kernel: str  # As CUDA's error names it.
    entry: str  # In OpInfo. The tests check that its dtypesIfCUDA lacks these dtypes.


_SPECIAL = """
    airy_ai bessel_j0 bessel_j1 bessel_y0 bessel_y1 chebyshev_polynomial_t chebyshev_polynomial_u
    chebyshev_polynomial_v chebyshev_polynomial_w erfcx hermite_polynomial_h hermite_polynomial_he
    laguerre_polynomial_l legendre_polynomial_p log_ndtr modified_bessel_i0 modified_bessel_i1
    modified_bessel_k0 modified_bessel_k1 ndtri scaled_modified_bessel_k0 scaled_modified_bessel_k1
    shifted_chebyshev_polynomial_t shifted_chebyshev_polynomial_u shifted_chebyshev_polynomial_v
    shifted_chebyshev_polynomial_w spherical_bessel_j0 zeta
"""
_F = "nn.functional"

GAPS = (
    Gap("mm addmm _addmm_activation addbmm", BOOL + WHOLE + FLOAT8, "addmm_cuda", "addmm"),
    Gap("bmm baddbmm", BOOL + WHOLE, "baddbmm_cuda", "bmm"),
    Gap("addmv", BOOL + WHOLE, "addmv_impl_cuda", "addmv"),
    Gap("dot vdot", BOOL + WHOLE, "dot", "dot"),
    Gap("convolution_overrideable", BOOL + WHOLE, "slow_conv2d_cuda", f"{_F}.conv2d"),
    Gap("avg_pool2d", WHOLE, "avg_pool2d_out_cuda_frame", f"{_F}.avg_pool2d"),
    Gap("avg_pool3d", WHOLE, "avg_pool3d_out_cuda", f"{_F}.avg_pool3d"),
    Gap(
        "max_pool2d_with_indices",
        WHOLE,
        "max_pool2d_with_indices_out_cuda_frame",
        f"{_F}.max_pool2d",
    ),
    Gap("max_pool3d_with_indices", WHOLE, "max_pool3d_with_indices_out_frame", f"{_F}.max_pool3d"),
    *(
        Gap(
            f"upsample_nearest{n}d _upsample_nearest_exact{n}d",
            SIGNED,
            f"upsample_nearest{n}d_out_frame",
            f"{_F}.interpolate.nearest",
        )
        for n in (1, 2, 3)
    ),
    *(
        Gap(
            f"upsample_{mode}2d _upsample_{mode}2d_aa",
            WHOLE,
            f"upsample_{mode}2d_out_frame",
            f"{_F}.interpolate.{mode}",
        )
        for mode in ("bilinear", "bicubic")
    ),
    Gap("_ctc_loss", HALVES, "ctc_loss_cuda", f"{_F}.ctc_loss"),
    Gap("native_dropout", COMPLEX, "fused_dropout", f"{_F}.dropout"),
    Gap(
        "native_dropout_backward", BOOL + WHOLE + COMPLEX, "masked_scale", "native_dropout_backward"
    ),
    Gap(
        "_embedding_bag_per_sample_weights_backward",
        (torch.bfloat16,),
        "_embedding_bag_per_sample_weights_backward_cuda",
        f"{_F}.embedding_bag",
    ),
    Gap("histc", HALVES, "histc", "histc"),
    Gap("igamma", HALVES, "igamma_cuda", "igamma"),
    Gap("igammac", HALVES, "igammac_cuda", "igammac"),
    Gap("index_reduce", BOOL + COMPLEX, "index_reduce_func_cuda_impl", "index_reduce.prod"),
    *(Gap(it, HALVES, f"{it}_cuda", it) for it in ("angle", "polar") if not CUDA_HAS_MORE_HALVES),
    *(Gap(f"special_{it}", HALVES, f"{it}_cuda", f"special.{it}") for it in _SPECIAL.split()),
)


def patches() -> Iterator[Patch]:
    for gap in GAPS:
        for op in gap.ops.split():
            reason = f"CUDA lacks some dtypes, by OpInfo's entry {gap.entry}."
            yield Patch(f"aten::{op}", reason, call(functools.partial(_gate, f"aten::{op}", gap)))

    record = resources.files("mapdevice").joinpath("lib/missing_on_cuda.json").read_bytes()
    for layout, ops in json.loads(record)["ops"].items():
        for op in ops:
            missing = functools.partial(_refuse_op, f"aten::{op}", f"{layout}CUDA")
            change = call(
                functools.partial(around, f"aten::{op}", missing, [f"{layout}PrivateUse1"])
            )
            yield Patch(f"aten::{op}", "native_functions.yaml has no kernel for CUDA.", change)


def name_of(dtype: torch.dtype) -> str:
    """As PyTorch's errors spell it, such as "Half"."""
    return (
        torch.empty(0, dtype=dtype, device="cpu").type().rpartition(".")[2].removesuffix("Tensor")
    )


def refuse_dtype(kernel: str, dtype: str) -> NoReturn:
    refuse(f"\"{kernel}\" not implemented for '{dtype}'", NotImplementedError)


def _gate(op: str, gap: Gap) -> None:
    for form in forms(op):
        name, _, overload = form.partition(".")
        _native.gate_dtypes(name, overload, gap.dtypes, functools.partial(refuse_dtype, gap.kernel))


def _refuse_op(op: str, backend: str, _: Call) -> NoReturn:
    refuse(
        f"Could not run '{op}' with arguments from the '{backend}' backend.", NotImplementedError
    )
