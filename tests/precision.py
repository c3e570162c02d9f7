"""Judging a function and its gradients: against float64, and across thread counts."""

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from support import assert_same, sample, to_device


def with_gradients(function, inputs, dtype):
    """Return the results, the inputs afterwards, and the gradients for values that fit `dtype`."""
    results = tree_leaves(function(*inputs))
    tensors = [t for t in tree_leaves(inputs) if isinstance(t, torch.Tensor)]
    upstream = [sample(*t.shape, dtype=dtype, seed=99).to(t) for t in results]
    gradients = torch.autograd.grad(results, [t for t in tensors if t.requires_grad], upstream)
    return [*results, *tensors, *gradients]


def check_against_float64(function, *inputs):
    """Allow a few roundings of each result's largest element: half types round only at the end."""
    dtype = inputs[0].dtype

    def widen(t):
        return t.detach().double().requires_grad_(t.requires_grad) if t.is_floating_point() else t

    actual = with_gradients(function, tree_map_only(torch.Tensor, to_device, inputs), dtype)
    exact = with_gradients(function, tree_map_only(torch.Tensor, widen, inputs), dtype)
    unit = torch.finfo(dtype).eps * {torch.float64: 256, torch.float32: 16}.get(dtype, 4)
    assert actual[0].dtype == dtype
    for got, wanted in zip(actual, exact, strict=True):
        largest = wanted.abs().max().item() if wanted.numel() else 0
        assert_same(got.to(wanted.dtype), wanted, rtol=0, atol=unit * largest)


def check_same_bits_for_any_threads(set_threads, function, *inputs):
    inputs = tree_map_only(torch.Tensor, to_device, inputs)
    results = []
    for threads in (1, 2, 5):
        set_threads(threads)
        torch.manual_seed(0)
        results.append([t.cpu() for t in with_gradients(function, inputs, torch.float32)])
    torch.testing.assert_close(results[1:], [results[0]] * 2, rtol=0, atol=0)
