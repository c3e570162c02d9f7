"""Softmax, the negative log-likelihood, the normalisations, and the recurrent layers."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from precision import check_against_float64, check_same_bits_for_any_threads
from support import FLOATS, assert_same, check_against_cpu, sample, to_device

aten = torch.ops.aten
HALVES = [torch.bfloat16, torch.float16]
LAYOUTS = {
    "contiguous": lambda x: x,
    "channels_last": lambda x: x.movedim(1, -1).contiguous().movedim(-1, 1),
    "strided": lambda x: torch.stack([x, x], -1)[..., 1],
}


def leaf(*shape, dtype=torch.float32, seed=0, layout="contiguous"):
    return LAYOUTS[layout](sample(*shape, dtype=dtype, seed=seed)).requires_grad_()


def affine(*shape, dtype=torch.float32):
    return leaf(*shape, dtype=dtype, seed=1), leaf(*shape, dtype=dtype, seed=2)


def running(channels, dtype=torch.float32):
    return sample(channels, dtype=dtype, seed=3), sample(channels, dtype=dtype, seed=4).abs() + 0.5


# Softmax

SOFTMAXES = [torch.softmax, torch.log_softmax, aten._safe_softmax]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("softmax", SOFTMAXES)
@pytest.mark.parametrize(
    ("shape", "dim"),
    [((70, 131), 1), ((2, 9001), -1), ((150, 75), 0), ((3, 2, 2100), 1), ((5, 40, 3), 1), ((), 0)],
)
def test_softmax(softmax, shape, dim, dtype):
    check_against_float64(lambda x: softmax(x, dim), leaf(*shape, dtype=dtype))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dim", range(4))
def test_softmax_layouts(layout, dim):
    check_against_cpu(lambda x: x.log_softmax(dim), leaf(3, 18, 5, 7, layout=layout))
    assert to_device(leaf(3, 18, 5, 7, layout=layout)).softmax(dim).is_contiguous()


@pytest.mark.parametrize("softmax", SOFTMAXES)
@pytest.mark.parametrize("dim", [0, 1])
def test_softmax_of_extreme_values(softmax, dim):
    x = sample(20, 37)
    x[0], x[1, :-1], x[2, 36], x[3, 5], x[4] = -math.inf, -math.inf, math.nan, math.inf, 1e30
    x[5], x[5, 9] = -math.inf, math.nan
    check_against_cpu(lambda x: softmax(x, dim), x.movedim(1, dim).contiguous())
    check_against_cpu(lambda x: softmax(x, dim), sample(0, 3))


def test_softmax_writes_to_any_out_tensor():
    x, out = to_device(sample(33, 40)), torch.empty(40, 33, device="mapdev").t()
    for dim in (0, 1):
        assert_same(aten._softmax.out(x, dim, False, out=out), x.cpu().softmax(dim))
    expected = x.cpu().log_softmax(0)
    assert_same(aten._log_softmax.out(x, 0, False, out=x), expected)


@pytest.mark.parametrize("dim", [None, 1])
def test_masked_softmax(dim):
    mask = sample(2, 3, 5, 5, dtype=torch.bool)
    mask[0, 0, 0] = True
    check_against_cpu(lambda x, m: aten._masked_softmax(x, m, dim, 2), leaf(2, 3, 5, 5), mask)


@pytest.mark.parametrize(("rows", "kind"), [(5, 0), (2, 1)])
def test_masked_softmax_with_the_masks_of_attention(rows, kind):
    inputs = sample(2, 3, 5, 5), sample(rows, 5, dtype=torch.bool)
    check_against_cpu(lambda x, m: aten._masked_softmax(x, m, 3, kind), *inputs)


def test_softmax_from_half_to_float():
    x = leaf(4, 50, dtype=torch.float16)
    on_device = to_device(x)
    results = aten._softmax(on_device, 1, True), x.float().softmax(1)
    assert_same(*results)
    for result in results:
        result.backward(sample(4, 50).to(result.device))
    assert_same(on_device.grad, x.grad)


# Negative log-likelihood


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(7,), (2500, 7), (3, 7, 11), (2, 7, 30, 31)])
def test_nll_loss(shape, weighted, reduction, dtype):
    scores = sample(*shape, dtype=dtype).abs().requires_grad_()
    target = torch.randint(7, shape[:1] + shape[2:]) if shape[1:] else torch.tensor(3)
    weight = sample(7, dtype=dtype).abs() if weighted else None

    def loss(scores, target, weight):
        return F.nll_loss(scores, target, weight, ignore_index=2, reduction=reduction)

    check_against_float64(loss, scores, target, weight)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_nll_loss_edge_cases(reduction):
    def loss(scores, target):
        return F.nll_loss(scores, target, reduction=reduction)

    check_against_cpu(loss, leaf(0, 3), torch.zeros(0, dtype=torch.int64))
    check_against_cpu(loss, torch.full((2, 3), math.nan).requires_grad_(), torch.full((2,), -100))
    check_against_cpu(loss, leaf(4, 3, layout="strided"), torch.arange(8).byte()[::2] % 3)


@pytest.mark.parametrize("label", [-1, 5, 2**40])
def test_nll_loss_checks_its_targets(label):
    with pytest.raises(IndexError, match=f"Target {label} is out of bounds"):
        F.nll_loss(to_device(sample(2, 5)), to_device(torch.tensor([0, label]))).item()


# Normalisation


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(700, 1, 67), (3, 2, 4500), (9, 1, 5), (0, 2, 4), (2, 0, 4)])
def test_layer_and_rms_norm(shape, dtype):
    x, (weight, bias) = leaf(*shape, dtype=dtype), affine(*shape[1:], dtype=dtype)
    check_against_float64(lambda x, w, b: F.layer_norm(x, shape[1:], w, b), x, weight, bias)
    check_against_float64(lambda x, w: F.rms_norm(x, shape[1:], w, 1e-6), x, weight)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layer_and_rms_norm_without_some_parameters(layout):
    x, (weight, bias) = leaf(4, 6, 37, layout=layout), affine(37)
    check_against_float64(lambda x: (F.layer_norm(x, [37]), F.rms_norm(x, [6, 37])), x)
    check_against_float64(lambda x, b: F.layer_norm(x, [37], None, b), x, bias)
    check_against_float64(lambda x, w: F.layer_norm(x, [37], w), x.detach(), weight)


CHANNEL_SHAPES = [
    (300, 38),
    (5, 18, 3),
    (90, 6, 7),
    (3, 6, 9, 11),
    (2, 36, 23, 21),
    (2, 6, 9, 30, 17),
]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", CHANNEL_SHAPES)
def test_batch_and_group_norm(shape, layout, dtype):
    x, parameters = leaf(*shape, dtype=dtype, layout=layout), affine(shape[1], dtype=dtype)
    for training in (True, False):
        check_against_float64(F.batch_norm, x, *running(shape[1], dtype), *parameters, training)
    check_against_float64(F.group_norm, x, 2, *parameters)


NORMS = {
    "layer": lambda x, weight, bias: F.layer_norm(x.movedim(1, -1), x.shape[1:2], weight, bias),
    "group": lambda x, weight, bias: F.group_norm(x, 2, weight, bias),
    "batch": lambda x, weight, bias: F.batch_norm(x, None, None, weight, bias, training=True),
    "instance": lambda x, weight, bias: F.instance_norm(x, weight=weight, bias=bias),
}


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("norm", NORMS)
def test_norm_of_half_input_with_float_parameters(norm, dtype):
    check_against_float64(NORMS[norm], leaf(3, 18, 5, 7, dtype=dtype), *affine(18))


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("norm", NORMS)
def test_norm_is_stable_about_a_large_mean(norm, layout):
    x = LAYOUTS[layout](sample(2, 32, 70, 70) + 1e4)
    # Only the mean is rounded, to within 2**-11, and the spread is at least a half.
    exact = NORMS[norm](x.double(), None, None).float()
    assert_same(NORMS[norm](to_device(x), None, None), exact, rtol=0, atol=2**-9)
    constant = to_device(torch.full_like(x, 1234.567))
    assert not NORMS[norm](constant, None, None).cpu().any()


@pytest.mark.parametrize("norm", ["batch", "group"])
def test_norm_keeps_channels_last(norm):
    x = to_device(leaf(2, 16, 5, 5, layout="channels_last"))
    assert NORMS[norm](x, None, None).stride() == x.stride()


@pytest.mark.parametrize(
    "function",
    [
        *NORMS.values(),
        lambda x, weight, bias: F.rms_norm(x.mT, [4], weight) + bias,
        lambda x, weight, bias: (x.mT * weight + bias).log_softmax(1).softmax(2),
    ],
)
def test_double_backward(function):
    def gradient(x, weight, bias):
        out = function(x, weight, bias)
        return torch.autograd.grad((out * out * out).sum(), x, create_graph=True)

    check_against_cpu(gradient, leaf(3, 4, 5, dtype=torch.float64), *affine(4, dtype=torch.float64))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("shape", "dim"), [((7,), 0), ((40, 3), 0), ((5, 9000), 0), ((20, 30, 33), 2), ((900, 2), 1)]
)
def test_weight_norm(shape, dim, dtype):
    magnitudes = [size if i == dim else 1 for i, size in enumerate(shape)]
    v, g = leaf(*shape, dtype=dtype), leaf(*magnitudes, dtype=dtype, seed=1)
    if len(shape) == 1:
        v = v.detach()  # Its gradient is exactly zero, which leaves no scale to judge by.
    check_against_float64(lambda v, g: torch._weight_norm(v, g, dim), v, g)


@pytest.mark.parametrize("shape", [(4, 3), (2, 3, 40)])
def test_an_infinite_input_makes_the_running_mean_infinite(shape):
    x = sample(*shape)
    x[0, 1] = math.inf
    check_against_cpu(lambda *args: F.batch_norm(*args, training=True), x, *running(3))


def test_batch_norm_under_the_names_that_compiled_graphs_use():
    def forms(x, weight, bias, mean, var):
        return (
            aten._native_batch_norm_legit(x, weight, bias, mean, var, True, 0.1, 1e-5)[0],
            aten._native_batch_norm_legit(x, weight, bias, True, 0.1, 1e-5)[0],
            aten._native_batch_norm_legit_no_training(x, weight, bias, mean, var, 0.1, 1e-5)[0],
            aten._batch_norm_with_update(x, weight, bias, mean.clone(), var.clone(), 0.1, 1e-5)[0],
            aten._batch_norm_no_update(x, weight, bias, mean, var, 0.1, 1e-5)[0],
        )

    check_against_float64(forms, leaf(4, 3, 20), *affine(3), *running(3))
    check_against_cpu(torch.batch_norm_update_stats, sample(4, 3, 20), *running(3), 0.3)


def test_the_steps_of_sync_batch_norm_add_up_to_batch_norm():
    x, (weight, bias), dy = leaf(7, 5, 20), affine(5), sample(7, 5, 20, seed=5)
    statistics = running(5)
    w, b, *moved = (to_device(t.detach()) for t in (weight, bias, *statistics))
    expected = F.batch_norm(x, *statistics, weight, bias, training=True)
    expected.backward(dy)

    parts = [
        tuple(to_device(t.detach())[rows] for t in (dy, x)) for rows in (slice(2), slice(2, 7))
    ]
    counts = to_device(torch.tensor([40, 100], dtype=torch.int32))
    gathered = map(
        torch.stack, zip(*(torch.batch_norm_stats(p[1], 1e-5) for p in parts), strict=True)
    )
    merged = torch.batch_norm_gather_stats_with_counts(
        parts[0][1], *gathered, *moved, 0.1, 1e-5, counts.float()
    )
    reduced = [torch.batch_norm_backward_reduce(*p, *merged, w, True, True, True) for p in parts]
    sums = list(map(torch.add, *reduced))
    out = torch.cat([torch.batch_norm_elemt(p[1], w, b, *merged, 1e-5) for p in parts])
    dx = torch.cat(
        [torch.batch_norm_backward_elemt(*p, *merged, w, *sums[:2], counts) for p in parts]
    )
    assert_same([out, dx, sums[2:], moved], [expected, x.grad, weight.grad, bias.grad, statistics])


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize(
    "function",
    [
        *NORMS.values(),
        lambda x, w, b: torch._weight_norm(x, (w * b)[:8, None, None, None], 0),
        lambda x, w, b: F.cross_entropy(x + (w * b)[:, None, None], x.detach().argmin(1)),
    ],
)
def test_same_bits_for_any_thread_count(function, layout, set_threads):
    inputs = leaf(8, 20, 40, 41, layout=layout), *affine(20)
    check_same_bits_for_any_threads(set_threads, function, *inputs)


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype, device="mapdev")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ones(2, dtype=torch.int64).softmax(0), "not implemented for 'Long'"),
        (lambda: aten._softmax(ones(2), 0, True), "Half type only"),
        (lambda: aten._softmax_backward_data(ones(2), ones(3), 0, torch.float32), "size"),
        (lambda: F.layer_norm(ones(2, 3), [4]), "normalized_shape"),
        (lambda: F.layer_norm(ones(2, 3), [3], ones(3).double()), "mixed dtype"),
        (lambda: F.group_norm(ones(2, 4), 2, ones(3)), "number of channels"),
        (lambda: aten.native_group_norm(ones(2, 4), None, None, 2, 4, 9, 2, 0.1), "HxW=9"),
        (
            lambda: aten.native_batch_norm(ones(2, 4), ones(3), *[None] * 3, True, 0, 0),
            "4 elements",
        ),
        (lambda: aten.native_batch_norm(ones(2, 4), *[None] * 4, False, 0, 0), "evaluation mode"),
        (lambda: F.nll_loss(ones(2, 3), ones(2)), "Long or Byte"),
        (lambda: F.nll_loss(ones(2, 3, 4, 4), ones(2, 4, 5).long()), "size mismatch"),
        (lambda: F.nll_loss(ones(2, 3, 4, 4), ones(2, 4, 4).long(), ones(2)), "all or no classes"),
        (lambda: aten._weight_norm_interface(ones(2, 3), ones(3, 1)), "g to have 2 elements"),
        (lambda: aten._masked_softmax(ones(2, 3), ones(2, 3)), "boolean"),
        (lambda: aten._masked_softmax(ones(2, 3), ones(3).bool()), "should match input shape"),
        (lambda: aten._transform_bias_rescale_qkv(ones(1, 1, 12), ones(12), 3), "3 heads divide"),
        (lambda: aten._thnn_fused_lstm_cell(ones(2, 8), ones(2, 8), ones(2, 3)), "input_gates"),
        (lambda: aten._thnn_fused_gru_cell_backward(ones(2, 3), ones(2, 9), False), "workspace"),
    ],
)
def test_bad_arguments_raise(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()


# Recurrent layers


def as_function(module, call=lambda forward, x: forward(x)):
    """Return a function of an input and of the module's parameters, and those parameters."""

    def function(x, parameters, *more):
        return call(lambda *args: torch.func.functional_call(module, parameters, args), x, *more)

    return function, dict(module.named_parameters())


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("cell", [nn.LSTMCell, nn.GRUCell])
def test_recurrent_cell(cell, bias, dtype):
    function, parameters = as_function(
        cell(5, 37, bias, dtype=dtype), lambda forward, x: forward(x, forward(x))
    )
    check_against_float64(function, leaf(70, 5, dtype=dtype), parameters)


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize(
    ("kind", "options"), [(nn.LSTM, {}), (nn.LSTM, {"proj_size": 6}), (nn.GRU, {})]
)
def test_recurrent_layers(kind, options):
    def packed(forward, x):
        out, state = forward(nn.utils.rnn.pack_padded_sequence(x, [4, 2, 1]))
        return out.data, state

    def gradient(forward, x):
        return torch.autograd.grad(forward(x)[0].tanh().sum(), x, create_graph=True)

    module = kind(5, 11, num_layers=2, bidirectional=True, dtype=torch.float64, **options)
    for call in (packed, gradient):
        function, parameters = as_function(module, call)
        check_against_cpu(function, leaf(4, 3, 5, dtype=torch.float64), parameters)


@pytest.mark.parametrize(
    "options", [{}, {"bias": False, "batch_first": True}, {"num_layers": 3, "bidirectional": True}]
)
@pytest.mark.parametrize("steps", [1, 9])
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers_from_a_given_state(kind, steps, options):
    def outputs(forward, x, state):
        out, last = forward(x, (state, state) if kind is nn.LSTM else state)
        return out.mul_(2), last

    def of_last_state(forward, x, state):
        return outputs(forward, x, state)[1][-1]

    def gradient(forward, x, state):
        loss = outputs(forward, x, state)[0].tanh().sum()
        return torch.autograd.grad(loss, (x, state), create_graph=True)

    module = kind(5, 11, dtype=torch.float64, **options)
    shape = (3, steps, 5) if module.batch_first else (steps, 3, 5)
    layers = module.num_layers * (1 + module.bidirectional)
    for call in (outputs, of_last_state, gradient):
        function, parameters = as_function(module, call)
        x, state = leaf(*shape, dtype=torch.float64), leaf(layers, 3, 11, dtype=torch.float64)
        check_against_cpu(function, x, parameters, state)


def test_recurrent_dropout_falls_between_layers_in_training():
    module, x = nn.LSTM(5, 11, num_layers=2, dropout=1.0), sample(4, 3, 5)
    for training in (True, False):
        expected = module.cpu().train(training)(x)
        assert_same(module.to("mapdev")(to_device(x)), expected)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers_under_autocast(kind, dtype):
    module, x = kind(5, 11), sample(4, 3, 5)
    on_device = copy.deepcopy(module).to("mapdev")
    with torch.autocast("mapdev", dtype):
        actual = on_device(to_device(x))[0]
    expected = module(x)[0]
    actual.sum().backward()
    expected.sum().backward()
    unit = 4 * torch.finfo(dtype).eps
    assert_same(actual, expected.to(dtype), rtol=0, atol=unit)
    assert_same(on_device.weight_hh_l0.grad, module.weight_hh_l0.grad, rtol=unit, atol=unit)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("layer", [torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu])
def test_batch_sizes_on_the_device_are_refused(layer, mode):
    state = [ones(1, 1, 2)] * 2 if layer is torch.lstm else ones(1, 1, 2)
    with mode(), pytest.raises(RuntimeError, match="batch_sizes should always be on the CPU"):
        layer(ones(1, 2), ones(1).long(), state, [ones(2, 2)] * 2, False, 1, 0.0, False, False)


@pytest.mark.cpu_operands
@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
def test_a_recurrent_layer_takes_batched_gradients(kind):
    def jacobian(layer, x):
        return torch.autograd.functional.jacobian(lambda x: layer(x)[0], x, vectorize=True)

    layer, x = kind(4, 4).double(), sample(3, 2, 4, dtype=torch.float64)
    expected = jacobian(layer, x)
    assert_same(jacobian(layer.to("mapdev"), x.to("mapdev")), expected)
