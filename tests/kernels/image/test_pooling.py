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
@pytest.mark.parametrize(
    "name", ["max", "max 3d", "average", "adaptive average", "adaptive average 3d"]
)
def test_memory_format_and_threads(name, layout, set_threads):
    shape, function = CASES[name]
    check_strides(function, image(*shape, layout=layout))
    check_same_bits(set_threads, function, image(*shape, layout=layout))


def test_a_volume_without_a_batch_stays_channels_last():
    check_strides(lambda x: max_pool3d(x[0], 2), image(1, *VOLUME[1:], layout="channels_last"))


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


@pytest.mark.parametrize("dims", [2, 3])
def test_adaptive_average_with_out(dims):
    def pool(x, out):
        op = getattr(torch.ops.aten, f"adaptive_avg_pool{dims}d")
        return op(x, [3] * dims, out=out)

    check_against_cpu(pool, sample(*VOLUME[: dims + 2]), torch.empty(0))


def test_adaptive_average_backward_with_out():
    check_against_cpu(
        lambda grad, x, out: torch.ops.aten.adaptive_avg_pool3d_backward(grad, x, grad_input=out),
        sample(2, 48, 3, 3, 3),
        sample(*VOLUME),
        torch.empty(0),
    )


FRACTIONAL = {
    "2d": (LARGE, (2, 3), (31, 40)),
    "unbatched": (SMALL[1:], (3, 3), (1, 12)),
    "3d": (VOLUME, (2, 3, 2), (4, 2, 7)),
}


def fractional_pool(name, dtype=torch.float32, fill=None):
    shape, window, size = FRACTIONAL[name]
    dims = len(window)
    samples = sample(2, dims, shape[-dims - 1]).frac().abs().to(dtype).mT
    samples = samples if fill is None else samples.fill_(fill)
    op = getattr(torch.ops.aten, f"fractional_max_pool{dims}d")
    return shape, lambda x: op(x, window, size, samples.to(x.device))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", FRACTIONAL)
def test_fractional_max(name, layout, dtype):
    shape, function = fractional_pool(name, dtype)
    # The CPU's gradient rounds each partial sum to a half type.
    x = image(*shape, layout=layout, dtype=dtype).requires_grad_(dtype.itemsize > 2)
    check_against_cpu(function, x)


@pytest.mark.parametrize("name", ["2d", "3d"])
def test_fractional_max_in_any_format_and_on_any_threads(name, set_threads):
    shape, function = fractional_pool(name)
    check_strides(function, image(*shape, layout="channels_last"))
    check_same_bits(set_threads, function, image(*shape))
    x = sample(*shape).round()
    x[x == 2], x[x < 0] = torch.nan, -torch.inf
    check_against_cpu(function, x)


@pytest.mark.parametrize("fill", [torch.nan, torch.inf, -1e30, 1e7])
def test_fractional_windows_stay_inside_for_any_samples(fill):
    shape, function = fractional_pool("2d", fill=fill)
    x = sample(*shape)
    values, indices = (t.cpu().flatten(2) for t in function(x.to("mapdev")))
    assert torch.equal(values, x.flatten(2).gather(2, indices))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(2, 3, 20), LARGE, VOLUME, (0, 3, 4, 4)])
def test_unpool(shape, layout, dtype):
    def there_and_back(x):
        values, indices = getattr(F, f"max_pool{dims}d")(x, 2, return_indices=True)
        return getattr(F, f"max_unpool{dims}d")(values, indices, 2, output_size=shape[2:])

    dims = len(shape) - 2
    check_against_cpu(there_and_back, image(*shape, layout=layout, dtype=dtype))
    check_strides(there_and_back, image(*shape, layout=layout))


@pytest.mark.parametrize("device", ["cpu", "mapdev"])
@pytest.mark.parametrize("dims", [1, 2, 3])
def test_unpool_is_refused_in_deterministic_mode(dims, device):
    x = torch.ones([1] * (dims + 2), device=device)
    torch.use_deterministic_algorithms(True)
    try:
        with pytest.raises(
            RuntimeError, match=f"max_unpooling{max(dims, 2)}d_forward_out does not"
        ):
            getattr(F, f"max_unpool{dims}d")(x, x.long(), 2)
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("index", [-1, 16])
def test_unpool_checks_each_index(index):
    x = torch.ones(3, 2, 2, device="mapdev")
    with pytest.raises(IndexError, match=f"index {index} is out of bounds"):
        F.max_unpool2d(x, torch.full_like(x, index, dtype=torch.long), 2).cpu()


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
    with pytest.raises(RuntimeError, match="Expected shape of indices"):
        F.max_unpool2d(x, x[0].long(), 2)
    with pytest.raises(RuntimeError, match=r"_random_samples.size\(1\)"):
        F.fractional_max_pool2d(x, 2, 2, _random_samples=x.new_zeros(2, 1, 2))
    with pytest.raises(RuntimeError, match="Output size is too small"):
        F.max_pool3d(x, 5)
    with pytest.raises(NotImplementedError, match="not implemented for 'Int'"):
        F.avg_pool2d(x.int(), 2)
