"""Pointwise ops against the CPU: values, gradients, layouts, scalars and errors."""

import itertools
import math
from functools import partial

import pytest
import torch
import torch.nn.functional as F

from support import COMPLEX, FLOATS, INTEGERS, assert_same, check_against_cpu, sample

INF, NAN = math.inf, math.nan
WIDE = [torch.float32, torch.float64]
HALVES = [torch.bfloat16, torch.float16]


def named(namespace, names):
    return {name: getattr(namespace, name) for name in names.split()}


def cases(functions):
    return pytest.mark.parametrize("function", functions.values(), ids=functions.keys())


def dtypes(choices):
    return pytest.mark.parametrize("dtype", choices, ids=str)


ANALYTIC = named(
    torch,
    "neg abs sgn angle reciprocal sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sigmoid "
    "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh conj_physical",
) | {
    f"pow({power})": partial(torch.pow, exponent=power) for power in (2, 3, 0.5, -0.5, -1, -2, 2.5)
}
ROUNDING = named(torch, "sign floor ceil trunc round")
SPECIAL = named(torch, "frac erf erfc erfinv lgamma digamma logit nan_to_num")
ACTIVATIONS = named(
    F,
    "relu relu6 leaky_relu elu selu celu gelu silu mish softplus logsigmoid "
    "hardtanh hardsigmoid hardswish hardshrink softshrink",
) | {
    "gelu(tanh)": partial(F.gelu, approximate="tanh"),
    "softplus(beta)": partial(F.softplus, beta=2, threshold=3),
    "threshold": partial(F.threshold, threshold=0.5, value=-7),
    "elu_": lambda x: F.elu_(x * 1, 0.75),
    "logit(eps)": partial(torch.logit, eps=0.125),
    "clamp": partial(torch.clamp, min=-0.5, max=1),
}
UNARY = ANALYTIC | ROUNDING | SPECIAL | ACTIVATIONS
TESTS = named(torch, "isnan isposinf isneginf signbit logical_not")

ARITHMETIC = named(torch, "add sub rsub mul div pow logaddexp")
DIVISIONS = named(torch, "floor_divide remainder fmod") | {
    f"div({mode})": partial(torch.div, rounding_mode=mode) for mode in ("trunc", "floor")
}
EXTREMA = named(torch, "maximum minimum fmax fmin clamp_min clamp_max")
BINARY = ARITHMETIC | DIVISIONS | EXTREMA | named(torch, "atan2 hypot copysign xlogy logaddexp2")
COMPARISONS = named(torch, "eq ne lt le gt ge logical_and logical_or logical_xor")
BITWISE = named(torch, "bitwise_and bitwise_or bitwise_xor")
LOSSES = named(F, "mse_loss") | {
    "smooth_l1_loss": partial(F.smooth_l1_loss, beta=0.5),
    "huber_loss": partial(F.huber_loss, delta=0.5),
    "binary_cross_entropy": F.binary_cross_entropy,
}


def leaves(count, dtype, shape=(3, 37)):
    return [sample(*shape, dtype=dtype, seed=seed).requires_grad_() for seed in range(count)]


def all_pairs(values, dtype):
    return torch.tensor(list(itertools.product(values, values)), dtype=dtype).unbind(1)


def on_device(*values, dtype=None):
    return torch.tensor(values, dtype=dtype, device="mapdev")


@dtypes(WIDE)
@cases(UNARY)
def test_unary_values_and_gradients(function, dtype):
    x = (sample(3, 37, dtype=dtype) * 2).requires_grad_(function is not torch.digamma)
    # The CPU works in float64, so that its own rounding, which varies by processor, is left out.
    check_against_cpu(lambda t: function(t if t.is_mapdev else t.double()).to(dtype), x)


@dtypes(COMPLEX)
@cases(ANALYTIC)
def test_unary_on_complex_numbers(function, dtype):
    check_against_cpu(function, *leaves(1, dtype))


def complex_grid(values, dtype):
    return torch.complex(*all_pairs(values, dtype.to_real()))


def assert_parts_match_cpu(function, *inputs):
    """Each part is compared alone, because one NaN part would hide a mistake in the other."""

    def apply(*inputs):
        return torch.view_as_real(function(*inputs).to(inputs[0].dtype))

    check_against_cpu(apply, *inputs, rtol=1e-5, atol=1e-5)


@dtypes(COMPLEX)
@cases(named(torch, "abs angle sqrt exp log log2 log10 sin cos tan asin acos atan sinh cosh tanh"))
def test_complex_branch_cuts_and_infinities(function, dtype):
    values = [0.0, -0.0, 0.5, 1, -1, 2, -2, 1e20, INF, -INF, NAN]
    assert_parts_match_cpu(function, complex_grid(values, dtype))


@dtypes(COMPLEX)
def test_complex_magnitudes_neither_overflow_nor_underflow(dtype):
    info = torch.finfo(dtype)
    z = complex_grid([0, info.tiny, info.tiny**0.5 / 999, 1, info.max / 2], dtype)
    check_against_cpu(torch.abs, z, rtol=2 * info.eps, atol=0)


def test_complex_logaddexp_of_infinities():
    z = complex_grid([0, 1, INF, -INF, NAN], torch.complex64)
    assert_parts_match_cpu(torch.logaddexp, z, z[:, None])


@dtypes(COMPLEX)
def test_complex_ops_that_have_no_gradient(dtype):
    check_against_cpu(F.silu, sample(9, dtype=dtype))
    check_against_cpu(torch.Tensor.conj_physical_, sample(9, dtype=dtype))
    check_against_cpu(
        torch.nan_to_num, torch.tensor([complex(NAN, 1), complex(INF, -INF)]).to(dtype)
    )


@dtypes(HALVES)
@cases(UNARY)
def test_half_types_are_computed_in_float_and_rounded_once(function, dtype):
    x = sample(111, dtype=dtype)
    assert_same(function(x.to("mapdev")), function(x.float()).to(dtype))


@dtypes(WIDE)
@cases(UNARY | TESTS)
def test_unary_special_values(function, dtype):
    values = [0.0, -0.0, 1, -1, 0.5, 2.5, -3, 3, 1e-30, 88, -88, 1e4, -1e4, -INF, NAN]
    # The CPU's GELU of infinity depends on which library computes it.
    values += [] if function is F.gelu else [INF]
    check_against_cpu(function, torch.tensor(values, dtype=dtype))


@dtypes(INTEGERS)
@cases(ROUNDING | TESTS | named(torch, "neg abs relu square sqrt logit angle bitwise_not"))
def test_unary_on_integers(function, dtype):
    check_against_cpu(function, sample(70, dtype=dtype))


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_is_accurate_over_its_whole_range(approximate):
    def evaluate(x):
        y = F.gelu(x.requires_grad_(), approximate=approximate)
        return y.detach(), *torch.autograd.grad(y, x, torch.ones_like(y))

    x = torch.linspace(-12, 12, 20001)
    exact = [result.float() for result in evaluate(x.double())]
    assert_same(evaluate(x.to("mapdev")), exact, rtol=5e-7, atol=6e-7)


def test_sines_of_ragged_rows_have_the_same_bits_for_any_thread_count(set_threads):
    x, runs = (sample(199, 1003) * 50).to("mapdev"), []
    for threads in (1, 5, 7):
        set_threads(threads)
        runs.append([x[:, :1001].sin().cpu(), torch._foreach_sin([x[0, :3], x])[1].cpu()])
    torch.testing.assert_close(runs[1:], [runs[0]] * 2, rtol=0, atol=0)


def test_log_is_within_one_unit_over_all_exponents():
    every_1009th = torch.arange(1, 0x7F800000, 1009, dtype=torch.int32).view(torch.float32)
    x = torch.cat([every_1009th, torch.linspace(0.5, 2, 100_001)])
    actual, exact = x.to("mapdev").log().cpu(), x.double().log()
    unit = exact.float().abs().nextafter(torch.tensor(INF)) - exact.float().abs()
    assert ((actual - exact).abs() <= unit).all()


@dtypes(WIDE)
def test_erfinv_is_accurate_near_zero_and_one(dtype):
    powers = torch.logspace(-1, math.log2(torch.finfo(dtype).eps), 50, base=2, dtype=dtype)
    x = torch.cat([powers, powers**3, powers - 1])
    exact = torch.where(
        x > -0.5, x.double().erfinv(), torch.special.ndtri((1 + x.double()) / 2) / 2**0.5
    )
    assert_same(x.to("mapdev").erfinv(), exact.to(dtype), rtol=8 * torch.finfo(dtype).eps, atol=0)


@pytest.mark.parametrize("decimals", [-1, 0, 2])
def test_round_to_decimals(decimals):
    check_against_cpu(partial(torch.round, decimals=decimals), sample(50) * 100)


@dtypes(WIDE)
@cases(BINARY)
def test_binary_values_and_gradients_with_broadcasting(function, dtype):
    a, b = sample(3, 37, dtype=dtype), sample(37, dtype=dtype, seed=1)
    differentiable = function is not torch.floor_divide
    check_against_cpu(function, a.requires_grad_(differentiable), b.requires_grad_(differentiable))


@dtypes(COMPLEX)
@cases(ARITHMETIC | named(torch, "eq ne logical_and"))
def test_binary_on_complex_numbers(function, dtype):
    check_against_cpu(function, *leaves(2, dtype))


@dtypes(FLOATS)
@cases(BINARY | COMPARISONS)
def test_binary_special_values(function, dtype):
    check_against_cpu(function, *all_pairs([0.0, -0.0, 1, -1, 2.5, -6, INF, -INF, NAN], dtype))


@dtypes(INTEGERS)
@cases(DIVISIONS | EXTREMA | COMPARISONS | BITWISE | named(torch, "add sub mul div pow"))
def test_binary_on_integers(function, dtype):
    a, b = sample(200, dtype=dtype), sample(200, dtype=dtype, seed=1)
    check_against_cpu(function, a * 13, b.masked_fill(b == 0, 1))


@cases(COMPARISONS | BITWISE | named(torch, "add mul maximum minimum") | {"not": lambda a, _: ~a})
def test_binary_on_booleans(function):
    check_against_cpu(function, *all_pairs([False, True], torch.bool))


@dtypes([torch.bool, torch.uint8, torch.int16])
@pytest.mark.parametrize("length", [63, 64])
def test_bitwise_operators_on_narrow_elements_at_an_odd_offset(length, dtype):
    def apply(a, b):
        return a[1:] & b, a[1:] | b, a[1:] ^ b[0], ~a[1:], a[1:].bitwise_xor_(b)

    check_against_cpu(apply, sample(length + 1, dtype=dtype), sample(length, dtype=dtype, seed=1))


@dtypes(WIDE)
def test_fmod_is_exact(dtype):
    b = sample(4096, dtype=dtype)
    a = b * torch.logspace(-1, 18, 4096, dtype=dtype).round()
    exact = torch.tensor(list(map(math.fmod, a.tolist(), b.tolist())), dtype=dtype)
    assert_same(a.to("mapdev").fmod(b.to("mapdev")), exact, rtol=0, atol=0)


@dtypes(INTEGERS)
def test_shifts_by_any_count(dtype):
    values, counts = sample(80, dtype=dtype), torch.arange(-5, 75).to(dtype)
    check_against_cpu(
        lambda x, n: (x << n, x >> n, x << 2, x >> 1, x.__ilshift__(n)), values, counts
    )


@dtypes(HALVES)
@cases(DIVISIONS)
def test_half_divisions_round_as_the_cpu_does(function, dtype):
    a, b = sample(512, dtype=dtype) * 8, sample(512, dtype=dtype, seed=1).abs() + 0.5
    check_against_cpu(lambda a, b: (function(a, b), function(a, 0.3)), a, b)


@cases(DIVISIONS)
def test_integer_division_by_zero_is_reported(function):
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        function(on_device(4, 5), on_device(2, 0)).cpu()


@dtypes([torch.int32, torch.int64])
def test_lowest_integer_over_minus_one_wraps(dtype):
    lowest = on_device(torch.iinfo(dtype).min, dtype=dtype)
    results = [function(lowest, -1).item() for function in DIVISIONS.values()]
    assert results == [lowest.item(), 0, 0, lowest.item(), lowest.item()]


@dtypes([*WIDE, *COMPLEX])
def test_ternary_values_and_gradients(dtype):
    def apply(x, a, b):
        lerps = x.lerp(a, b), x.lerp(a, 0.25), x.lerp(a, 0.75)
        return *lerps, x.addcmul(a, b, value=-2), x.addcdiv(a, b, value=0.5), x.sub(a, alpha=3)

    check_against_cpu(apply, *leaves(3, dtype))


def test_clamp_between_tensors():
    def apply(x, low, high):
        return x.clamp(low, high), x.clamp(min=low), x.clamp(max=high[0]), x.clamp(max=NAN)

    check_against_cpu(apply, *leaves(3, torch.float32))


@dtypes(WIDE)
def test_complex_numbers_from_parts(dtype):
    check_against_cpu(lambda a, b: (torch.complex(a, b[0]), torch.polar(a, b)), *leaves(2, dtype))


@pytest.mark.parametrize("dim", [0, 1])
def test_glu_and_prelu(dim):
    x, slopes = sample(4, 6, 5).requires_grad_(), sample(6, seed=1).requires_grad_()
    check_against_cpu(lambda x, slopes: (F.glu(x, dim), F.prelu(x, slopes)), x, slopes)


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_glu_in_forward_mode():
    def apply(x, tangent):
        gradient = torch.func.grad(lambda x: F.glu(x).square().sum())
        return torch.func.jvp(F.glu, (x,), (tangent,)), torch.func.jvp(gradient, (x,), (tangent,))

    check_against_cpu(apply, sample(3, 38), sample(3, 38, seed=1))


@dtypes([torch.float32, torch.int8])
def test_add_relu(dtype):
    def apply(a, b):
        ops = torch.ops.aten
        results = ops._add_relu(a, b, alpha=2), ops._add_relu(a, 3, 2)
        out = ops._add_relu(a, b, out=a.new_empty(0))
        return results, out, ops._add_relu_(a.clone(), b), ops._add_relu_(b.clone(), -1)

    values = [0, 5, -9, 100] + ([INF] if dtype.is_floating_point else [])
    check_against_cpu(apply, *all_pairs(values, dtype))


@dtypes([*FLOATS, torch.int16, torch.bool])
def test_heaviside(dtype):
    values = [0.0, -0.0, 1, -2] + ([INF, NAN] if dtype.is_floating_point else [])
    check_against_cpu(torch.heaviside, *(t.to(dtype) for t in all_pairs(values, torch.float32)))


@dtypes([*FLOATS, *INTEGERS, *COMPLEX, torch.bool])
def test_where_and_masked_fill(dtype):
    def apply(mask, a, b):
        chosen = torch.where(mask, a, b), torch.where(mask, a, 1), torch.where(mask, 2.0, 3)
        return *chosen, a[0].masked_fill(mask[:, None], 1), a.masked_fill_(mask, b[0, 0])

    a, b = sample(5, 19, dtype=dtype), sample(5, 19, dtype=dtype, seed=1)
    check_against_cpu(apply, sample(19, dtype=torch.bool), a, b)


def test_where_takes_several_cpu_scalars():
    mask = sample(9, dtype=torch.bool)
    a, b = torch.tensor(2), torch.tensor(0.5)
    assert_same(torch.where(mask.to("mapdev"), a, b), torch.where(mask, a, b))


def test_masked_fill_warns_of_an_expanded_tensor():
    x = torch.zeros(1, device="mapdev").expand(3)
    with pytest.warns(UserWarning, match="masked_fill_ on expanded tensors"):
        x.masked_fill_(x == 0, 1)


@pytest.mark.filterwarnings("ignore:Use of masked_fill_ on expanded")
def test_masked_fill_of_an_expanded_tensor():
    mask = sample(3, 20) > 0.5
    check_against_cpu(lambda x, mask: x.expand(3, 20).masked_fill_(mask, 7), sample(20), mask)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@cases(LOSSES)
def test_losses(function, reduction):
    x, target = (sample(4, 1, 9, seed=seed).sigmoid().requires_grad_() for seed in (0, 1))
    check_against_cpu(partial(function, reduction=reduction), x, target)


def test_binary_cross_entropy_with_weights_and_certain_predictions():
    x, target = all_pairs([0, 0.25, 1], torch.float32)
    check_against_cpu(F.binary_cross_entropy, x.clone().requires_grad_(), target, sample(9))


def test_binary_cross_entropy_reports_a_bad_probability():
    with pytest.raises(RuntimeError, match="input should be between 0 and 1"):
        F.binary_cross_entropy(on_device(0.5, 1.5), on_device(0.0, 1.0)).item()


LAYOUTS = {
    "permuted": lambda t: t.permute(2, 0, 3, 1),
    "gaps": lambda t: t[1:, ::2, :, 1::3],
    "expanded": lambda t: t[:, :1, :, :1].expand(t.shape),
    "channels_last": lambda t: t.contiguous(memory_format=torch.channels_last),
    "zero_dim": lambda t: t[1, 2, 3, 4],
    "empty": lambda t: t[:, :0],
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS.keys())
def test_layouts(layout):
    def apply(a, b):
        a, b = layout(a), layout(b).contiguous()
        results = a.abs(), F.gelu(a), a - b, a > b, a.where(b > 0, b), a.masked_fill(b > 0, 1)
        return results, [str(result.stride()) for result in results if result.numel()]

    check_against_cpu(apply, *leaves(2, torch.float64, shape=(2, 4, 5, 70)))


def test_out_may_be_strided_resized_or_of_another_dtype():
    def apply(a, b, canvas):
        torch.sub(a, b, out=canvas[0, :, ::2])
        torch.lt(a, b, out=canvas[1, :, 1::2])
        torch.where(a > 0, a.double(), b, out=canvas[2, :, 5:])
        return torch.abs(a, out=a.new_empty(0)), torch.logical_or(a, b, out=a.new_empty(0))

    check_against_cpu(apply, sample(4, 5), sample(5, seed=1), sample(3, 4, 10, dtype=torch.float64))


@dtypes([*HALVES, torch.float32, torch.uint8, torch.int32])
def test_scalars_promote_and_round_as_on_the_cpu(dtype):
    def apply(x):
        sums = x + 0.1, 3 - x, x * 1e5, x / 3e5, x // -3, 7 % (x.abs() + 1)
        return *sums, x**1.5, 2**x, x < 0.1, x == 300, x.clamp(min=0.1), x * torch.tensor(0.5)

    check_against_cpu(apply, sample(64, dtype=dtype))


REJECTED = {
    "float alpha for integers": lambda x: x.int().add(1, alpha=0.5),
    "boolean alpha": lambda x: x.add(x, alpha=True),
    "alpha overflows": lambda x: x.half().add(1, alpha=1e6),
    "bound overflows": lambda x: x.char().clamp(max=300),
    "fill overflows": lambda x: x.half().masked_fill(x > 0, -1e9),
    "complex value": lambda x: x.addcmul(x, x, value=1j),
    "negative integer power": lambda x: x.int() ** -1,
    "subtracted booleans": lambda x: x.bool() - x.bool(),
    "bits of floats": lambda x: x & x,
    "shift by a float": lambda x: x.int() << x,
    "negative order": lambda x: x.polygamma(-1),
    "exponent of another dtype": lambda x: torch.frexp(x, out=(x.clone(), x.clone())),
    "ordered complex numbers": lambda x: x.cfloat() < 0,
    "floored complex numbers": lambda x: x.cfloat().div(2, rounding_mode="floor"),
    "narrowing in place": lambda x: x.int().mul_(0.5),
    "broadcast in place": lambda x: x[:1].add_(x.clone()),
    "overlap": lambda x: x[1:].mul_(x[:-1]),
    "float condition": lambda x: torch.where(x, x, x),
    "where into another dtype": lambda x: torch.where(x > 0, x, x, out=x.double()),
    "float mask": lambda x: x.masked_fill(x, 0),
    "large mask": lambda x: x.masked_fill_(x[:, None] > 0, 0),
    "fill with a vector": lambda x: x.masked_fill(x > 0, x),
    "unknown approximation": lambda x: F.gelu(x, approximate="cubic"),
    "odd halves": lambda x: F.glu(x[:3]),
    "wrong gradient": lambda x: torch.ops.aten.glu_backward(x, x, 0),
    "wrong target": lambda x: torch.ops.aten.binary_cross_entropy(x * 0, x[:3] * 0),
}


@pytest.mark.parametrize("device", ["cpu", "mapdev"])
@cases(REJECTED)
def test_bad_arguments_are_rejected_as_on_the_cpu(function, device):
    with pytest.raises(RuntimeError):
        function(sample(4).to(device))


@cases({"add": torch.add, "where": lambda a, b: torch.where(a > 0, a, b)})
def test_mixed_devices_are_rejected(function):
    with pytest.raises(RuntimeError, match="same device"):
        function(on_device(1.0, 2.0), torch.ones(2))


def test_same_bits_for_any_thread_count(set_threads):
    x = sample(100_003).to("mapdev")

    def compute(threads):
        set_threads(threads)
        return torch.addcmul(F.gelu(x), x.sin(), x.half()).cpu()

    assert torch.equal(compute(1), compute(2))
    assert torch.equal(compute(1), compute(5))


def test_hardsigmoid_has_the_cpus_slope_to_the_last_bit():
    x = sample(9, dtype=torch.float64).requires_grad_()
    check_against_cpu(lambda x: torch.autograd.grad(F.hardsigmoid(x).sum(), x), x, rtol=0, atol=0)


def test_shifts_by_name():
    def shift(x, by):
        left, right = torch.bitwise_left_shift(x, by), torch.bitwise_right_shift(x, by)
        return left, right, torch.ops.aten.__irshift__(x, by)

    check_against_cpu(shift, sample(40, dtype=torch.int32), sample(40, dtype=torch.int32).abs())
