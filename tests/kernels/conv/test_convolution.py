import itertools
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
from support import COMPLEX, FLOATS, assert_same, check_against_cpu, sample, to_device

# The input's shape, the weight's shape, and the options.
PLAIN = {
    "3x3": ((2, 5, 9, 11), (7, 5, 3, 3), {"padding": 1}),
    "1x1": ((3, 24, 13, 12), (20, 24, 1, 1), {}),
    "1x1 on large planes": ((1, 8, 40, 41), (6, 8, 1, 1), {}),
    "1x1 on small planes": ((9, 16, 5, 5), (12, 16, 1, 1), {}),
    "1x1 strided": ((2, 8, 9, 10), (6, 8, 1, 1), {"stride": 2}),
    "1x1 padded": ((2, 4, 3, 3), (6, 4, 1, 1), {"padding": 2}),
    "stem": ((1, 3, 45, 47), (16, 3, 7, 7), {"stride": 2, "padding": 3}),
    "many bands": ((3, 40, 30, 29), (18, 40, 3, 3), {"padding": 1}),
    "patches": ((2, 3, 13, 12), (10, 3, 4, 4), {"stride": 4}),
    "uneven": ((2, 4, 14, 17), (6, 4, 2, 3), {"stride": (3, 4), "dilation": (2, 6), "padding": 5}),
    "one pixel": ((1, 6, 3, 3), (1, 6, 3, 3), {}),
    "groups": ((2, 12, 8, 7), (18, 4, 3, 2), {"groups": 3, "stride": (1, 2)}),
    "depthwise": ((2, 43, 12, 9), (43, 1, 3, 3), {"groups": 43, "padding": 1}),
    "depthwise in whole registers": ((2, 80, 6, 7), (80, 1, 3, 3), {"groups": 80, "stride": 2}),
    "depthwise strided": ((2, 5, 15, 16), (5, 1, 5, 3), {"groups": 5, "stride": 2, "padding": 4}),
    "depthwise large": ((1, 70, 50, 60), (70, 1, 3, 3), {"groups": 70, "dilation": 2}),
    "depth multiplier": ((2, 4, 7, 7), (12, 1, 3, 3), {"groups": 4}),
    "1d": ((2, 6, 300), (5, 6, 7), {"stride": 3, "dilation": 2, "padding": 4}),
    "1d depthwise": ((2, 10, 40), (10, 1, 4), {"groups": 10, "padding": 3}),
    "3d": ((2, 4, 5, 6, 7), (6, 2, 3, 2, 3), {"groups": 2, "stride": (2, 1, 2), "padding": 1}),
    "3d depthwise": ((1, 9, 5, 6, 7), (9, 1, 3, 3, 3), {"groups": 9, "padding": 1}),
}
TRANSPOSED = {
    "doubling": ((2, 6, 7, 8), (6, 5, 4, 4), {"stride": 2, "padding": 1}),
    "gaps": ((2, 3, 4, 5), (3, 4, 2, 1), {"stride": 3, "output_padding": (2, 1)}),
    "dilated": ((1, 4, 6, 5), (4, 3, 3, 3), {"dilation": 3, "output_padding": 2, "groups": 2}),
    "common factor": ((1, 2, 5, 5), (2, 3, 4, 5), {"stride": 4, "dilation": 6, "padding": 7}),
    "depthwise": ((2, 11, 6, 5), (11, 1, 3, 3), {"groups": 11, "stride": 2, "output_padding": 1}),
    "1d": ((2, 4, 20), (4, 3, 5), {"stride": 2, "padding": 3}),
    "3d": ((1, 3, 3, 4, 5), (3, 2, 2, 3, 3), {"stride": (2, 1, 3), "padding": (0, 1, 1)}),
}
CASES = {name: (*case, False) for name, case in PLAIN.items()}
CASES |= {f"transposed {name}": (*case, True) for name, case in TRANSPOSED.items()}


def build(name, layout="contiguous", dtype=torch.float32):
    """Return the convolution, then its input, weight and bias."""
    shape, weight, options, transposed = CASES[name]
    function = getattr(F, f"conv{'_transpose' * transposed}{len(shape) - 2}d")
    outputs = weight[1] * options.get("groups", 1) if transposed else weight[0]
    return (
        partial(function, **options),
        image(*shape, layout=layout, dtype=dtype),
        image(*weight, layout=layout, dtype=dtype, seed=1),
        image(outputs, layout="strided", dtype=dtype, seed=2),
    )


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name, layout, dtype):
    check_against_float64(*build(name, layout, dtype))


@pytest.mark.parametrize("name", ["3x3", "depthwise", "transposed gaps"])
def test_without_bias(name):
    check_against_float64(*build(name)[:-1])


@pytest.mark.parametrize("layouts", list(itertools.product(LAYOUTS[:2], repeat=2)))
@pytest.mark.parametrize("name", ["3x3", "groups", "transposed doubling"])
def test_either_operand_makes_the_result_channels_last(name, layouts):
    function, x, _, bias = build(name, layouts[0])
    weight = build(name, layouts[1])[2]
    check_strides(function, x, weight, bias)
    check_against_float64(function, x, weight, bias)


@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize("name", ["many bands", "stem", "1x1", "depthwise large"])
def test_same_bits_for_any_thread_count(name, layout, set_threads):
    check_same_bits(set_threads, *build(name, layout))


@pytest.mark.parametrize("name", ["uneven", "groups", "depthwise", "transposed doubling", "1d"])
def test_double_backward(name):
    function, *inputs = build(name, dtype=torch.float64)

    def penalty(x, weight, bias):
        y = function(x, weight, bias)
        return torch.autograd.grad(y, (x, weight), y, create_graph=True)

    check_against_cpu(penalty, *inputs)


@pytest.mark.parametrize("dtype", [torch.int64, torch.uint8, torch.complex128])
def test_other_dtypes(dtype):
    check_against_cpu(*build("groups", dtype=dtype))


@pytest.mark.parametrize("dtype", [torch.int64, torch.complex128])
@pytest.mark.parametrize("name", ["depthwise", "3d", "transposed dilated", "transposed 3d"])
def test_other_dtypes_in_other_forms(name, dtype):
    check_against_cpu(*build(name, "channels_last", dtype))


def test_conv_tbc():
    check_against_float64(partial(F.conv_tbc, pad=2), image(9, 2, 4), image(3, 4, 5), image(5))


@pytest.mark.parametrize(
    ("name", "dims", "options"),
    [
        ("_slow_conv2d_forward", 2, (2, 1)),
        ("slow_conv3d_forward", 3, (2, 1)),
        ("slow_conv_dilated2d", 2, (2, 1, 2)),
        ("slow_conv_dilated3d", 3, (2, 1, 2)),
        ("slow_conv_transpose2d", 2, (2, 0, 1, 3)),
        ("slow_conv_transpose3d", 3, (2, 0, 1, 3)),
    ],
)
def test_the_cpus_ops_by_name(name, dims, options):
    def convolve(x, weight, bias):
        lists = ([value] * dims for value in options)
        return getattr(torch.ops.aten, name)(x, weight, [3] * dims, bias, *lists)

    inputs = image(2, 4, *(5, 6, 7)[:dims]), image(4, 4, *[3] * dims), image(4)
    check_against_float64(convolve, *inputs)
    x, weight, bias = (t.detach().double() for t in inputs)
    if name == "_slow_conv2d_forward":
        check_against_cpu(convolve, x, weight.flatten(1), bias)
    elif "forward" not in name:
        check_against_cpu(convolve, x[0], weight, bias)
    with pytest.raises(RuntimeError, match="for a kernel_size of"):
        convolve(*(t.to("mapdev") for t in (x, weight[..., :2], bias)))


def test_the_cpus_backward_op_with_outputs():
    def differentiate(grad, x, weight):
        outs = {name: x.new_empty(0) for name in ("grad_input", "grad_weight", "grad_bias")}
        return torch.ops.aten._slow_conv2d_backward(grad, x, weight, [3, 3], [1, 1], [0, 0], **outs)

    check_against_cpu(differentiate, sample(2, 4, 3, 3), sample(2, 3, 5, 5), sample(4, 3, 3, 3))


# The image's shape, and the window.
COLUMNS = {
    "3x3": ((3, 21, 30, 29), {"kernel_size": 3, "padding": 1}),
    "patches": ((2, 3, 13, 12), {"kernel_size": 4, "stride": 4}),
    "uneven": ((4, 9, 17), {"kernel_size": (2, 3), "stride": (3, 2), "dilation": 6, "padding": 7}),
    "pointwise": ((2, 5, 3, 4), {"kernel_size": 1}),
    "one pixel": ((2, 40, 1, 1), {"kernel_size": 3, "stride": 2, "padding": 3}),
    "empty batch": ((0, 2, 4, 4), {"kernel_size": 2}),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bool, *COMPLEX])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", COLUMNS)
def test_unfold_and_fold(name, layout, dtype):
    def there_and_back(x):
        columns = F.unfold(x, **window)
        return columns, F.fold(columns.mT.contiguous().mT, shape[-2:], **window)

    shape, window = COLUMNS[name]
    # Whole numbers have exact sums.
    x = image(*shape, layout=layout, dtype=torch.int8)
    check_against_cpu(there_and_back, x * (1 + 2j) if dtype == COMPLEX[0] else x.to(dtype))


def test_unfold_gradient_and_threads(set_threads):
    shape, window = COLUMNS["3x3"]
    check_against_float64(partial(F.unfold, **window), image(*shape, dtype=torch.bfloat16))
    check_same_bits(set_threads, partial(F.unfold, **window), image(*shape))


def test_bad_windows():
    x = torch.ones(2, 4, 9, device="mapdev")
    with pytest.raises(RuntimeError, match="components must be at least one"):
        F.unfold(x, 5)
    with pytest.raises(RuntimeError, match="stride should be greater than zero"):
        F.unfold(x, 2, stride=0)
    with pytest.raises(RuntimeError, match="number of sliding blocks"):
        F.fold(x, 5, 2)


def test_empty_batch():
    check_against_cpu(F.conv2d, image(0, 3, 5, 5), image(4, 3, 3, 3), image(4))


def backward(grad_output, x, weight, mask):
    return torch.ops.aten.convolution_backward(
        grad_output, x, weight, [4], [1, 1], [0, 0], [1, 1], False, [0, 0], 1, mask
    )


@pytest.mark.parametrize("mask", list(itertools.product([False, True], repeat=3)))
def test_output_mask(mask):
    inputs = sample(2, 4, 3, 3), sample(2, 3, 5, 5), sample(4, 3, 3, 3)
    expected = backward(*inputs, [True] * 3)
    actual = backward(*(t.to("mapdev") for t in inputs), mask)
    assert_same(actual, [t if wanted else None for t, wanted in zip(expected, mask, strict=True)])


def test_bad_arguments():
    x, weight = sample(2, 3, 5, 5).to("mapdev"), sample(4, 3, 3, 3).to("mapdev")
    with pytest.raises(RuntimeError, match=r"weight type .* should be the same"):
        F.conv2d(x, weight.double())
    with pytest.raises(RuntimeError, match=r"bias type .* should be the same"):
        F.conv2d(x, weight, sample(4, dtype=torch.float64).to("mapdev"))
    with pytest.raises(RuntimeError, match="same device"):
        F.conv2d(x, weight.cpu())
    with pytest.raises(RuntimeError, match="output padding must be smaller"):
        F.conv_transpose2d(x, weight.transpose(0, 1), output_padding=1)
    with pytest.raises(RuntimeError, match="Output size is too small"):
        F.conv_transpose2d(x, weight.transpose(0, 1), padding=4)
    with pytest.raises(RuntimeError, match=r"grad_output to have size \[2, 4, 3, 3\]"):
        backward(x, x, weight, [True] * 3)
    with pytest.raises(RuntimeError, match="does not fit an input"):
        torch.ops.aten.convolution_overrideable(x, weight, None, [1], [0], [1], False, [0], 2)


@pytest.mark.parametrize(
    ("stride", "extra", "dilation"), [(1, 0, 1), (2, 1, 1), (1, 1, 2), (3, 0, 2)]
)
def test_into_the_few_channels_of_a_picture(stride, extra, dilation):
    def upsample(x, weight, bias):
        return F.conv_transpose2d(x, weight, bias, stride, 1, extra, dilation=dilation)

    inputs = sample(5, 32, 60, 70), sample(32, 3, 3, 4) / 20, sample(3)
    assert_same(upsample(*map(to_device, inputs)), upsample(*inputs), rtol=1e-4, atol=1e-5)


def test_autocast_does_not_reach_into_a_backward_pass():
    def gradient(x, weight):
        result = F.conv2d(x.requires_grad_(), weight)
        with torch.autocast("mapdev", torch.bfloat16):
            return torch.autograd.grad(result.sum(), x)

    inputs = sample(2, 3, 16, 16), sample(32, 3, 3, 3)
    assert_same(gradient(*map(to_device, inputs)), gradient(*inputs), rtol=1e-4, atol=1e-4)
