"""arange, linspace, logspace and eye."""

import pytest
import torch

from support import COMPLEX, FLOATS, INTEGERS, assert_same, check_against_cpu

HALVES = [torch.bfloat16, torch.float16]


def check_factory(factory, *arguments, **options):
    assert_same(factory(*arguments, **options, device="mapdev"), factory(*arguments, **options))


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
@pytest.mark.parametrize("arguments", [(0,), (100,), (3, 90, 7), (50, 2, -3), (0.5, 9, 1.25)])
def test_arange(arguments, dtype):
    check_factory(torch.arange, *arguments, dtype=dtype)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_long_ranges_are_exact(threads, set_threads):
    set_threads(threads)
    check_factory(torch.arange, 2**60, 2**60 + 70_000)
    steps = torch.arange(70_000)
    assert_same(
        torch.arange(0, 7000, 0.1, device="mapdev"), (steps.double() * 0.1).float(), rtol=0, atol=0
    )


@pytest.mark.filterwarnings("ignore:torch.range is deprecated")
@pytest.mark.parametrize("dtype", [torch.float32, torch.int32])
def test_range_includes_its_end(dtype):
    check_factory(torch.range, 1, 7, 1.5, dtype=dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, *INTEGERS, *COMPLEX])
@pytest.mark.parametrize("steps", [0, 1, 2, 7, 1500])
def test_linspace_and_logspace(steps, dtype):
    end = 4.5 + 1j if dtype.is_complex else 4.5
    check_factory(torch.linspace, 100, end, steps, dtype=dtype)
    check_factory(torch.logspace, 0.25, end, steps, base=2, dtype=dtype)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("factory", [torch.linspace, torch.logspace])
def test_half_types_are_rounded_once(factory, dtype):
    expected = factory(-2, 3, 3001, dtype=torch.float64).to(dtype)
    assert_same(factory(-2, 3, 3001, dtype=dtype, device="mapdev"), expected)


@pytest.mark.parametrize("dtype", [torch.bool, torch.float16, torch.int64, torch.complex64])
@pytest.mark.parametrize("shape", [(0,), (4,), (2, 5), (5, 2)])
def test_eye(shape, dtype):
    check_factory(torch.eye, *shape, dtype=dtype)


def test_out_keeps_its_shape_and_strides():
    def fill(out):
        torch.arange(6, out=out[0].T)
        torch.linspace(0, 1, 3, out=out[1, :, 0])
        torch.eye(2, 3, out=out[2].T)

    check_against_cpu(fill, torch.full((3, 3, 2), 9.0))


@pytest.mark.parametrize(
    ("factory", "arguments", "dtype", "message"),
    [
        (torch.arange, (0, 1, 0), None, "step must be nonzero"),
        (torch.arange, (1, 0), None, "inconsistent with step sign"),
        (torch.arange, (0, torch.inf), None, "unsupported range"),
        (torch.arange, (2,), torch.bool, "not implemented for 'Bool'"),
        (torch.linspace, (0, 1, -1), None, "non-negative"),
        (torch.linspace, (0, 300, 3), torch.uint8, "without overflow"),
        (torch.eye, (-1,), None, "greater or equal to 0"),
    ],
)
def test_bad_arguments(factory, arguments, dtype, message):
    with pytest.raises(RuntimeError, match=message):
        factory(*arguments, dtype=dtype, device="mapdev")


def test_range_without_a_step():
    out = torch.empty(4, device="mapdev")
    assert torch.ops.aten.range.out_(0, 3, out=out).tolist() == [0, 1, 2, 3]


def test_a_long_linspace_is_accurate_where_it_crosses_zero():
    step = torch.tensor(6000.0).div(16356).double()
    expected = -3000 + step * torch.arange(8170, 8178)
    line = torch.linspace(-3000, 3000, 16357, device="mapdev")
    assert_same(line[8170:8178], expected.float(), rtol=1e-6, atol=0)
