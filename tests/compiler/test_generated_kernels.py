"""The values that generated kernels compute, in each form that their loops can take."""

import pytest
import torch
import torch.nn.functional as F

from compiling import check_compiled, compile_for_mapdev, launches
from support import assert_same, keep_busy, run_python, sample

LOOSE = {"rtol": 1e-4, "atol": 1e-4}
IS_VECTORISED = torch.mapdev.get_device_properties().isa != "generic"


def test_a_chain_and_a_reduction_are_one_launch_that_does_not_wait():
    def chain(x, y):
        return ((((x * 2 + y).relu() - 0.5).tanh() * y + x).abs().sqrt().neg()).mean()

    x, y = sample(300, 401), sample(401, seed=1)
    code = check_compiled(chain, x, y)
    (kernel,) = launches(code)
    assert kernel.startswith("mapdev_fused")
    assert ("at::vec::" in code) == IS_VECTORISED
    assert "#pragma omp" not in code

    compiled, inputs = torch.compile(chain), (x.to("mapdev"), y.to("mapdev"))
    compiled(*inputs)
    keep_busy()
    earlier = torch.mapdev.current_stream().record_event()
    result = compiled(*inputs)
    assert not earlier.query()
    assert_same(result, chain(x, y))


def reductions(x, dim):
    return x.sum(dim), x.amax(dim), x.var(dim), (x > 2).any(dim), (x * 99).long().sum(dim)


# Few outputs and many, along rows and across them, with a tail and without.
SHAPES = {
    "all": ((70_001,), 0),
    "few long rows": ((3, 40_003), 1),
    "many rows": ((301, 77), 1),
    "columns": ((1000, 37), 0),
    "whole vectors of columns": ((515, 64), 0),
    "middle": ((5, 300, 19), 1),
    "outermost and innermost": ((9, 6, 2100), (0, 2)),
}


@pytest.mark.parametrize(("shape", "dim"), SHAPES.values(), ids=SHAPES)
def test_reductions_are_right_and_the_same_for_any_thread_count(shape, dim, set_threads):
    x = sample(*shape)
    call = compile_for_mapdev(lambda x: reductions(x, dim))
    results = []
    for threads in (1, 2, 7):
        set_threads(threads)
        results.append([result.cpu() for result in call(x.to("mapdev"))])
    torch.testing.assert_close(results[0], list(reductions(x, dim)), **LOOSE)
    torch.testing.assert_close(results[1:], [results[0]] * 2, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int16], ids=str)
def test_reductions_of_narrow_integers(dtype):
    def function(x):
        return x.amin(1), x.argmin(1), (-x).amax(1), x.min(), x.sum(1, dtype=dtype), x.amin(0)

    check_compiled(function, torch.randint(50, 90, (40, 531), dtype=dtype))


def test_long_sums_stay_accurate():
    def sums(x):
        return x.sum(), x.view(-1, 8).sum(0), x.view(128, -1).sum(1)

    x = torch.full((2**23,), 0.1)
    exact = [result.float() for result in sums(x.double())]
    assert_same(torch.compile(sums)(x.to("mapdev")), exact, rtol=5e-5, atol=0)


def test_argmax_counts_in_logical_order_and_takes_the_first_of_equals():
    def function(x, ties):
        whole = x.t().argmax(), x.t().argmin(keepdim=True), x.argmax(0)
        return *whole, ties.argmax(), ties.view(-1, 50).argmin(0)

    check_compiled(function, sample(300, 170), sample(50_000, dtype=torch.int64).float())


def test_transposed_sliced_and_broadcast_inputs():
    def function(x, y, z):
        return x.t() * y[::2, 1:] + z, (x.t() + y[:131, 1:]).sum(1), torch.cat([x, z.t()], 1) * 2

    check_compiled(function, sample(150, 131), sample(262, 151), sample(131, 150), **LOOSE)


def test_rows_that_pass_through_several_loops_forward_and_backward():
    def function(x, weight, bias):
        return F.gelu(F.layer_norm(x, weight.shape, weight, bias)).softmax(-1).log_softmax(0)

    inputs = sample(70, 525), sample(525, seed=1), sample(525, seed=2)
    check_compiled(function, *(t.requires_grad_() for t in inputs), **LOOSE)


def test_functions_from_the_eager_kernels_over_their_whole_range():
    def function(x):
        return x.exp(), x.tanh(), x.erf(), x.sigmoid(), F.gelu(x.clamp(-1e4, 1e4))

    special = torch.tensor([torch.nan, torch.inf, -torch.inf, -0.0, 88.7, -103.0])
    check_compiled(function, torch.cat([torch.linspace(-12, 12, 1001), special]))


def test_masks_pass_through_memory():
    def function(mask, x, wide):
        return mask & (x > 0), x.masked_fill(mask, 2), (wide < 0) | mask, x.bfloat16() * mask

    size = 1027
    inputs = sample(size, dtype=torch.bool), sample(size), sample(size, dtype=torch.float64)
    check_compiled(function, *inputs)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_other_floating_types(dtype):
    def function(x):
        return x.tanh(), x.sum(0), x.sum(), x.softmax(-1), x.t().contiguous()

    x = sample(300, 123, dtype=dtype)
    exact = [result.to(dtype) for result in function(x.double())]
    assert_same(torch.compile(function)(x.to("mapdev")), exact)


def test_division_by_a_constant_is_a_true_division():
    check_compiled(lambda x: (x / 49).floor(), torch.arange(0.0, 4900, 49))


def test_integer_division_at_its_limits():
    low = torch.iinfo(torch.int32).min
    a, b = torch.tensor([[7, -7, 7, low, 0] * 7, [2, 2, -2, -1, 5] * 7], dtype=torch.int32)
    divide = torch.compile(lambda a, b: torch.div(a, b, rounding_mode="trunc"))
    assert divide(a.to("mapdev"), b.to("mapdev")).tolist() == [3, -3, -3, low, 0] * 7


def test_scatters_that_collide_are_done_in_order(set_threads):
    def function(x, index, values):
        return x.index_add(0, index, values), x.index_put((index,), values)

    index, values = sample(5000, dtype=torch.int64).abs(), sample(5000, 40)
    added, put = torch.zeros(2, 10, 40)
    for row, value in zip(index, values, strict=True):
        added[row] += value
        put[row] = value
    set_threads(4)
    inputs = (t.to("mapdev") for t in (torch.zeros(10, 40), index, values))
    assert_same(torch.compile(function)(*inputs), (added, put), rtol=0, atol=0)


def test_a_scatter_whose_values_are_its_own_target():
    def function(x, index):
        a, b, c, d = x.sin(), x.cos(), x.tanh(), x.exp()
        wide = index[:, None].expand_as(x)
        added, put = a.index_add(0, index, a), b.index_put((index,), b.t())
        return added, put, c.scatter(0, wide, c), d.scatter_add(0, wide, d)

    check_compiled(function, sample(33, 33), torch.arange(33).flip(0))


def test_a_scatter_ends_before_its_result_is_read():
    def function(x, index):
        return x.tril().index_add(0, index % 3, x) + x, x + torch.arange(403, device=x.device) % 5

    check_compiled(function, sample(3, 403).requires_grad_(), torch.tensor([1, 2, 2]))


def test_a_returned_view_of_an_input_that_was_changed():
    def function(x, y, z):
        return x.flatten()[::2].zero_(), y.flatten()[3::4].add_(1), z.t()[1:].neg_()

    check_compiled(function, sample(7, 19), sample(7, 19, seed=1), sample(5, 3), dynamic=True)


def test_dynamic_shapes_need_one_compilation():
    def function(x):
        return x.sum(), x.sum(0), (x * x.shape[0]).amax(1), F.pad(x, (1, 2))

    compiled = torch.compile(function, dynamic=True)
    for number, shape in enumerate([(40, 33), (2, 3), (700, 129), (17, 1000)]):
        x = sample(*shape)
        with torch.compiler.set_stance("fail_on_recompile" if number else "default"):
            assert_same(compiled(x.to("mapdev")), function(x), **LOOSE)


def test_sizes_that_depend_on_the_data_may_be_zero():
    def function(x):
        chosen = x[x > 0]
        return chosen.sum(), chosen * 2, (chosen[:, None] * x).sum(0)

    compiled = torch.compile(function, fullgraph=True)
    for x in (sample(50), -sample(50).abs()):
        assert_same(compiled(x.to("mapdev")), function(x), **LOOSE)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x[i] + 1,
        lambda x, i: x.gather(0, i).sum(),
        lambda x, i: x.index_add(0, i, x),
        lambda x, i: F.pad(x.repeat(2)[i * 2 + i % 2], (1, 1))[::7].sum(),
    ],
    ids=["index", "gather and sum", "scatter", "under a mask"],
)
def test_a_bad_index_is_raised_at_the_next_synchronisation(function):
    x, index = sample(100_000), torch.arange(100_000)
    bad = index.clone().index_fill(0, torch.arange(90_000, 90_010), 2**40)
    compiled, on_device = torch.compile(function), x.to("mapdev")
    compiled(on_device, bad.to("mapdev"))
    with pytest.raises(IndexError, match=r"mapdev_fused.*index out of bounds"):
        torch.mapdev.synchronize()
    assert_same(compiled(on_device, index.to("mapdev")), function(x, index), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("size", [1, 100_003])
@pytest.mark.parametrize(
    "op",
    [torch.floor_divide, torch.remainder, torch.fmod, lambda a, b: a.div(b, rounding_mode="trunc")],
    ids=["floor", "remainder", "fmod", "trunc"],
)
def test_integer_division_by_zero_is_raised_at_the_next_synchronisation(op, size):
    a, b = sample(size, dtype=torch.int64), torch.full((size,), 3)
    compiled, on_device = torch.compile(lambda a, b: op(a, b) + 1), a.to("mapdev")
    compiled(on_device, b.index_fill(0, torch.tensor(size // 2), 0).to("mapdev"))
    with pytest.raises(RuntimeError, match=r"mapdev_fused\w*: ZeroDivisionError\nmapdev runs"):
        torch.mapdev.synchronize()
    assert_same(compiled(on_device, b.to("mapdev")), op(a, b) + 1)


@pytest.mark.slow
@pytest.mark.skipif("generic" not in torch.mapdev.get_arch_list(), reason="It was not built")
def test_the_generic_instruction_set():
    code = """
        from torch._inductor.utils import run_and_get_code
        def function(x):
            dropped = torch.nn.functional.dropout(x, 1e-9)
            return dropped.sum(), x.sum(0), x.softmax(1), torch.nn.functional.gelu(x)
        x = torch.randn(300, 200)
        results, (code,) = run_and_get_code(torch.compile(function), x.to("mapdev"))
        torch.testing.assert_close(results, function(x), check_device=False, atol=1e-3, rtol=1e-4)
        assert "at::vec" not in code
    """
    run_python(code, MAPDEV_ISA="generic")


@pytest.mark.skipif("generic" not in torch.mapdev.get_arch_list(), reason="It was not built")
def test_a_scalar_sum_does_not_drift():
    code = """
        short, long = (torch.full((n,), 0.1, device="mapdev") for n in (4000, 8000))
        print(*map(float, torch.compile(lambda: (short.sum(), long.sum()))()))
    """
    totals = map(float, run_python(code, MAPDEV_ISA="generic").stdout.split())
    assert list(totals) == pytest.approx([400, 800], rel=1e-7)
