"""The ops behind a compiled graph's fused layers, at sizes that reach each method."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F

from support import assert_same, sample, to_device

ACTIVATIONS = {
    "": lambda x: x,
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
}
TOLERANCES = {torch.float32: 2e-5, torch.float16: 2e-2}


def check(got, expected, dtype):
    assert_same(got, expected.to(dtype), rtol=TOLERANCES[dtype], atol=TOLERANCES[dtype])


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize(
    ("m", "k", "n"),
    [
        *[(1, 300, 77), (8, 200, 1100), (7, 9, 11), (3, 900, 2), (700, 90, 1), (2, 100, 2100)],
        *[(20, 2500, 30), (13, 600, 520), (150, 1100, 272), (99, 70, 1203), (6, 0, 9)],
    ],
)
def test_products(m, k, n, is_transposed, dtype):
    a, b = (sample(m, k) / max(k, 1) ** 0.5).to(dtype), sample(k, n, dtype=dtype)
    b = b.t().contiguous().t() if is_transposed else b
    bias, scale, shift = sample(3, n, dtype=dtype, seed=1)
    residual, name = sample(n, m, dtype=dtype, seed=2).t(), list(ACTIVATIONS)[(m + n) % 5]
    expected = ACTIVATIONS[name]((a.double() @ b.double() + bias) * scale + shift + residual)
    arguments = [to_device(it) for it in (a, b, bias, scale, shift, residual)]
    check(torch.ops.mapdev.fused_mm(*arguments, name), expected, dtype)


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize(
    ("inputs", "outputs", "taps", "stride", "groups", "side"),
    [
        *[(64, 70, 3, 1, 1, 19), (96, 128, 3, 1, 2, 16), (3, 67, 7, 2, 1, 40), (5, 1, 3, 1, 1, 9)],
        *[(40, 33, 1, 1, 1, 37), (40, 34, 1, 2, 2, 37), (6, 9, 4, 4, 1, 90), (9, 9, 3, 2, 9, 11)],
        (8, 12, 3, 1, 1, 1),
    ],
)
def test_convolutions(inputs, outputs, taps, stride, groups, side, layout, dtype):
    x, weight = sample(2, inputs, side, side + 1), sample(outputs, inputs // groups, taps, taps)
    weight = (weight / weight[0].numel() ** 0.5).to(dtype, memory_format=layout)
    x, (bias, scale, shift) = x.to(dtype), sample(3, outputs, dtype=dtype, seed=1)
    options = [[stride] * 2, [taps // 2] * 2, [1, 1], groups]
    plain = F.conv2d(x.double(), weight.double(), bias.double(), *options)
    residual = sample(*plain.shape, dtype=dtype, seed=2)
    expected = F.silu(plain * scale.view(-1, 1, 1) + shift.view(-1, 1, 1) + residual)
    front, back = ([*map(to_device, it)] for it in ((x, weight, bias), (scale, shift, residual)))
    check(torch.ops.mapdev.fused_conv2d(*front, *options, *back, "silu"), expected, dtype)


def test_what_does_not_fit_is_refused():
    x = torch.ones(3, 3, device="mapdev")
    for arguments, message in [
        ((x, x[:2], None, None, None, None, ""), "Cannot multiply"),
        ((x, x, x[:2], None, None, None, ""), "does not broadcast"),
        ((x, x, None, x[0, :2], None, None, ""), "Expected 3 scales"),
        ((x, x, None, None, None, x[0], ""), "a residual of size"),
        ((x, x, None, None, None, None, "tanh"), "no activation tanh"),
        ((x.long(), x.long(), None, None, None, None, ""), "needs float32"),
    ]:
        with pytest.raises(ValueError, match=message):
            torch.ops.mapdev.fused_mm(*arguments)
