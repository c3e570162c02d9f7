"""F.interpolate, and reflection and replication padding."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F

from images import (
    LAYOUTS,
    check_against_float64,
    check_same_bits,
    check_strides,
    image,
)
from support import FLOATS, assert_same, check_against_cpu

SHAPES = {1: (2, 3, 13), 2: (2, 5, 9, 12), 3: (2, 4, 5, 6, 7)}
SIZES = [
    {"size": 8},
    {"size": 1},
    {"scale_factor": 2},
    {"scale_factor": 1.7},
    {"scale_factor": 0.6},
]
SMOOTH = [(1, "linear"), (2, "bilinear"), (2, "bicubic"), (3, "trilinear")]
FILTERS = [
    *((dims, {"mode": mode}) for dims in SHAPES for mode in ("nearest", "nearest-exact")),
    *((dims, {"mode": mode, "align_corners": on}) for dims, mode in SMOOTH for on in (False, True)),
    *((2, {"mode": mode, "antialias": True}) for mode in ("bilinear", "bicubic", "lanczos")),
]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize(("dims", "options"), FILTERS, ids=str)
def test_interpolate(dims, options, size, layout):
    x = image(*SHAPES[dims], layout=layout, dtype=torch.float64)
    check_against_cpu(partial(F.interpolate, **options, **size), x)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("dims", "options"), FILTERS, ids=str)
def test_interpolate_in_each_dtype(dims, options, dtype):
    function = partial(F.interpolate, scale_factor=2, **options)
    check_against_float64(function, image(*SHAPES[dims], dtype=dtype))


@pytest.mark.parametrize("factor", [1.2, 2.1])
@pytest.mark.parametrize("dims", SHAPES)
def test_nearest_gradient_returns_to_the_pixel_that_was_read(dims, factor):
    """In one and three dimensions the CPU's own gradient does not, for these factors."""
    x = torch.arange(4.0**dims).view(1, 1, *[4] * dims).to("mapdev").requires_grad_()
    y = F.interpolate(x, scale_factor=factor)
    y.backward(torch.ones_like(y))
    reads = y.detach().cpu().flatten().long().bincount(minlength=x.numel())
    assert x.grad.cpu().flatten().tolist() == reads.tolist()


@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "lanczos"])
def test_large_images(mode, layout, set_threads):
    function = partial(F.interpolate, size=(75, 224), mode=mode, antialias=mode == "lanczos")
    x = image(2, 35, 101, 130, layout=layout)
    check_against_cpu(function, x)
    check_strides(function, x)
    check_same_bits(set_threads, function, x)


@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize("size", [(50, 61), (11, 9), (30, 20)])
@pytest.mark.parametrize("options", [options for dims, options in FILTERS if dims == 2], ids=str)
def test_bytes_match_exactly(options, size, layout):
    x = image(2, 3, 30, 37, layout=layout, dtype=torch.uint8).random_(256)
    check_against_cpu(partial(F.interpolate, size=size, **options), x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex128, torch.int16])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("padding", [(2, 3, 4, 0, 1, 4), (-1, 3, 2, -2, -1, -1)], ids=str)
@pytest.mark.parametrize("dims", SHAPES)
@pytest.mark.parametrize("mode", ["reflect", "replicate"])
def test_pad(mode, dims, padding, layout, dtype):
    function = partial(F.pad, pad=padding[: 2 * dims], mode=mode)
    check_against_cpu(function, image(*SHAPES[dims], layout=layout, dtype=dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("mode", ["reflect", "replicate"])
def test_pad_without_a_batch(mode, dtype):
    check_against_float64(partial(F.pad, pad=(3, 1, 2, 2), mode=mode), image(3, 6, 7, dtype=dtype))


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("mode", ["reflect", "replicate"])
def test_pad_keeps_channels_last(mode, dims):
    x = image(*SHAPES[dims], layout="channels_last")
    check_strides(partial(F.pad, pad=[1, 2] * dims, mode=mode), x)


def test_pad_keeps_the_strides_of_out():
    x, out = image(*SHAPES[2], layout="channels_last").detach(), torch.empty(2, 5, 11, 14)
    expected = F.pad(x, [1] * 4, "replicate")
    out = torch.ops.aten.replication_pad2d(x.to("mapdev"), [1] * 4, out=out.to("mapdev"))
    assert out.is_contiguous()
    assert_same(out, expected)


def test_empty_batch():
    check_against_cpu(partial(F.interpolate, size=5, mode="bilinear"), image(0, 3, 4, 4))
    check_against_cpu(partial(F.pad, pad=(1, 1, 1, 1), mode="reflect"), image(0, 3, 4, 4))


def test_bad_arguments():
    x = torch.ones(2, 3, 4, 4).to("mapdev")
    with pytest.raises(RuntimeError, match="Padding size should be less"):
        F.pad(x, (4, 0, 0, 0), mode="reflect")
    with pytest.raises(RuntimeError, match="Expected grad_output to have size"):
        torch.ops.aten.replication_pad2d_backward(x, x, [1, 1, 1, 1])
    with pytest.raises(NotImplementedError, match="not implemented for 'Int'"):
        F.interpolate(x.int(), size=3, mode="bilinear")


@pytest.mark.parametrize("device", ["cpu", "mapdev"])
@pytest.mark.parametrize("dtype", [torch.int8, torch.int64])
def test_nearest_refuses_signed_integers(dtype, device):
    with pytest.raises(NotImplementedError, match="not implemented for"):
        F.interpolate(torch.ones(1, 1, 2, 2, dtype=dtype, device=device), size=3)
