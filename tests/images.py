"""What the tests of ops on images share."""

import torch
from torch.utils._pytree import tree_leaves

from support import sample, to_device

LAYOUTS = ["contiguous", "channels_last", "strided"]


def image(*shape, layout="contiguous", dtype=torch.float32, seed=0):
    """Return a seeded batch of images, which requires a gradient if its dtype can have one."""
    values = sample(*shape, dtype=dtype, seed=seed)
    if layout == "channels_last":
        values = values.movedim(1, -1).contiguous().movedim(-1, 1)
    elif layout == "strided":
        values = torch.stack([values, values], -1)[..., 1]
    return values.requires_grad_(dtype.is_floating_point or dtype.is_complex)


def evaluate(function, inputs, device, widen=False):
    """Return the results of `function` and the gradients of the first, on the CPU."""
    dtype = inputs[0].dtype
    leaves = [to_device(t.double() if widen else t, device) for t in inputs]
    results = tree_leaves(function(*leaves))
    upstream = sample(*results[0].shape, dtype=dtype, seed=99).to(results[0])
    gradients = torch.autograd.grad(results[0], leaves, upstream)
    return [t.detach().cpu() for t in (*results, *gradients)]


def check_against_float64(function, *inputs):
    """Allow the error of one rounding to the dtype, and that of sums in its compute type."""
    dtype = inputs[0].dtype
    summing = 64 * torch.finfo(torch.promote_types(dtype, torch.float32)).eps
    expected = evaluate(function, inputs, "cpu", widen=True)
    for got, wanted in zip(evaluate(function, inputs, "mapdev"), expected, strict=True):
        if not wanted.is_floating_point():
            torch.testing.assert_close(got, wanted)
            continue
        assert got.dtype == dtype
        scale = wanted.abs().max().item()
        torch.testing.assert_close(
            got.double(), wanted, rtol=torch.finfo(dtype).eps, atol=summing * scale
        )


def check_strides(function, *inputs):
    """Check that the results and gradients have the CPU's memory format."""
    got, wanted = (evaluate(function, inputs, device) for device in ("mapdev", "cpu"))
    assert [t.stride() for t in got] == [t.stride() for t in wanted]


def check_same_bits(set_threads, function, *inputs):
    runs = []
    for threads in (1, 2, 5):
        set_threads(threads)
        runs.append(evaluate(function, inputs, "mapdev"))
    for run in runs[1:]:
        torch.testing.assert_close(run, runs[0], rtol=0, atol=0)
