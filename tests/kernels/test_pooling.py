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
from support import FLOATS, INTEGERS, check_against_cpu, sample

# VOLUME's channels fill whole registers, so that channels-last memory is used in place.
SMALL, LARGE, VOLUME = (2, 5, 11, 14), (2, 43, 50, 61), (2, 48, 7, 8, 9)
max_pool2d, max_pool3d = F.max_pool2d_with_indices, F.max_pool3d_with_indices

CASES = {
    "max": (LARGE, lambda x: max_pool2d(x, 3, 2, 1)),
    "max dilated": (SMALL, lambda x: max_pool2d(x, (2, 3), (3, 2), 1, (3, 2), ceil_mode=True)),
    "max unbatched": (SMALL[1:], lambda x: max_pool2d(x, 2)),
    "max 1d": ((3, 1, 5000), lambda x: F.max_pool1d_with_indices(x, 9, 2)),
    "max 3d": (VOLUME, lambda x: max_pool3d(x, (2, 3, 2), 2, 1, (2, 1, 1), ceil_mode=True)),
    "adaptive max": (SMALL, lambda x: F.adaptive_max_pool2d_with_indices(x, (4, 17))),
    "adaptive max 3d": (VOLUME, lambda x: F.adaptive_max_pool3d_with_indices(x, (3, 1, 4))),
    "average": (LARGE, lambda x: F.avg_pool2d(x, 3, 1, 1)),
    "average with gaps": (SMALL, lambda x: F.avg_pool2d(x, 2, 4)),
    "average overhanging": (SMALL, lambda x: F.avg_pool2d(x, (4, 3), 2, 1, ceil_mode=True)),
    "average inside": (SMALL, lambda x: F.avg_pool2d(x, 4, 3, 2, True, count_include_pad=False)),
    "average divisor": (SMALL, lambda x: F.avg_pool2d(x, 3, 2, 1, divisor_override=-5)),
    "average 3d": (VOLUME, lambda x: F.avg_pool3d(x, (3, 2, 4), 2, 1, ceil_mode=True)),
    "adaptive average": (LARGE, lambda x: F.adaptive_avg_pool2d(x, 7)),
    "adaptive average growing": (SMALL, lambda x: F.adaptive_avg_pool2d(x, (25, 3))),
    "adaptive average 3d": (VOLUME, lambda x: F.adaptive_avg_pool3d(x, (2, 5, 9))),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name, layout, dtype):
    shape, function = CASES[name]
    check_against_float64(function, image(*shape, layout=layout, dtype=dtype))


@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize("name", ["max", "max 3d", "average", "adaptive average"])
def test_memory_format_and_threads(name, layout, set_threads):
    shape, function = CASES[name]
    check_strides(function, image(*shape, layout=layout))
    check_same_bits(set_threads, function, image(*shape, layout=layout))


@pytest.mark.parametrize("layout", LAYOUTS[:2])
def test_max_with_ties_infinities_and_nan(layout):
    x = image(*SMALL, layout=layout).detach().round()
    x[x == 2], x[x < 0], x[0, 0] = torch.nan, -torch.inf, -torch.inf
    check_against_cpu(lambda x: max_pool2d(x, 3, 2, 1), x.requires_grad_())


def test_a_window_of_padding_has_no_index_and_no_gradient():
    x = torch.ones(1, 1, 1, 1, device="mapdev", requires_grad=True)
    y, indices = max_pool2d(x, 2, 1, 1, 2)
    y.backward(torch.ones_like(y))
    assert (y.item(), indices.item(), x.grad.item()) == (-torch.inf, -1, 0)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_max(dtype):
    check_against_cpu(lambda x: max_pool2d(x, 3, 2, 1), sample(*SMALL, dtype=dtype))


@pytest.mark.parametrize("divisor", [None, -1, 7])
def test_integer_average_truncates(divisor):
    function = partial(F.avg_pool2d, kernel_size=3, divisor_override=divisor)
    check_against_cpu(function, sample(*SMALL, dtype=torch.int64) * 2**55)


@pytest.mark.parametrize("name", ["max", "average", "adaptive average", "adaptive max"])
def test_empty_batch(name):
    check_against_cpu(CASES[name][1], image(0, 3, 8, 8))


def test_strided_out():
    def into(x, out):
        return torch.ops.aten.avg_pool2d.out(x, [2], out=out[..., ::2])

    check_against_cpu(into, sample(2, 3, 8, 8), sample(2, 3, 4, 8))


@pytest.mark.parametrize("index", [-2, 16])
def test_backward_checks_each_index(index):
    x, gradient = torch.ones(1, 2, 4, 4).to("mapdev"), torch.ones(1, 2, 2, 2).to("mapdev")
    indices = torch.full(gradient.shape, index).to("mapdev")
    with pytest.raises(IndexError, match=f"index {index} is out of bounds"):
        torch.ops.aten.adaptive_max_pool2d_backward(gradient, x, indices).cpu()


def test_bad_arguments():
    x = torch.ones(2, 3, 4, 4).to("mapdev")
    with pytest.raises(RuntimeError, match="Expected indices to have size"):
        torch.ops.aten.max_pool3d_with_indices_backward(x, x, 1, 1, 0, 1, False, x[:1].long())
    with pytest.raises(RuntimeError, match="expected scalar type Long"):
        torch.ops.aten.max_pool3d_with_indices_backward(x, x, 1, 1, 0, 1, False, x.int())
    with pytest.raises(RuntimeError, match="Expected grad_output to have size"):
        torch.ops.aten._adaptive_avg_pool2d_backward(x[:1], x)
    with pytest.raises(RuntimeError, match="Output size is too small"):
        F.max_pool3d(x, 5)
    with pytest.raises(NotImplementedError, match="not implemented for 'Int'"):
        F.avg_pool2d(x.int(), 2)
