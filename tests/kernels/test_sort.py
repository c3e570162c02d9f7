"""sort and topk, against the CPU's stable sort."""

import math

import pytest
import torch

from support import FLOATS, INTEGERS, assert_same, check_against_cpu, sample, to_device


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("length", [1, 30, 700])
@pytest.mark.parametrize("dtype", [torch.bool, *INTEGERS, *FLOATS])
def test_sort_is_stable(dtype, length, descending):
    x = sample(5, length, dtype=dtype)
    check_against_cpu(lambda x: x.sort(stable=True, descending=descending), x)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("repeats", [1, 20])
@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_is_greatest_and_zeros_are_equal(dtype, repeats, descending):
    x = torch.tensor([0.0, math.nan, -0.0, math.inf, -math.nan, -math.inf, 0.0, -1.0] * repeats)
    values, indices = to_device(x.to(dtype)).sort(stable=True, descending=descending)
    expected = x.to(dtype).sort(stable=True, descending=descending)
    assert_same((values, indices), tuple(expected))
    assert torch.equal(values.cpu().signbit(), expected.values.signbit())


@pytest.mark.parametrize("dtype", [torch.int64, torch.uint64])
def test_integers_keep_all_their_bits(dtype):
    x = torch.tensor([2**63 - 1, -1, 2**63 - 2, -(2**63), 0] * 20).view(dtype)
    check_against_cpu(lambda x: x.sort(stable=True).indices, x)


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_layouts_and_gradients(dim):
    x = sample(40, 6, 90).permute(1, 2, 0)[1:, ::2].requires_grad_()
    check_against_cpu(lambda x: (x.sort(dim=dim, stable=True), x.topk(2, dim)), x)


def test_outputs_may_be_strided_or_the_input():
    def sort(x, y, canvas, indices):
        torch.topk(x, 4, out=(canvas[:, ::2], indices[:4].t()))
        torch.sort(y, dim=0, out=(y, indices))

    inputs = sample(9, 80), sample(80, 9), sample(9, 8), torch.zeros(80, 9).long()
    check_against_cpu(sort, *inputs)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (0, 3)])
def test_degenerate_shapes(shape):
    check_against_cpu(lambda x: (x.sort(), x.topk(min(x.numel(), 1))), sample(*shape))


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("largest", [False, True])
def test_topk_is_the_start_of_a_stable_sort(largest, threads, set_threads):
    set_threads(threads)
    x = sample(2, 65540).mul(100).round()
    x[0, ::9000] = math.nan
    x[1] = x[1].sort().values
    values, indices = x.sort(stable=True, descending=largest)
    for k in (0, 1, 7, 2000, 5000, 65540):
        for rows in (slice(None), 0):
            expected = values[rows, :k], indices[rows, :k]
            assert_same(tuple(to_device(x)[rows].topk(k, largest=largest)), expected)


def test_errors():
    x = torch.ones(3, 4, device="mapdev")
    with pytest.raises(RuntimeError, match="out of range"):
        x.topk(5)
    with pytest.raises(IndexError, match="Dimension out of range"):
        x.sort(2)
    with pytest.raises((RuntimeError, ValueError), match="complex"):
        x.cfloat().sort()
