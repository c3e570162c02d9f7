"""nn.DataParallel and the copies under it, against one model on the CPU."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.parallel import comm

from support import assert_same, sample


@pytest.mark.parametrize("source", ["cpu", "mapdev"])
@pytest.mark.parametrize("rows", [1, 7])
def test_values_and_gradients_are_those_of_one_model(source, rows):
    model = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.Linear(8, 2))
    parallel, devices = nn.DataParallel(copy.deepcopy(model).to("mapdev")), set()
    parallel.module.register_forward_hook(lambda _, inputs, output: devices.add(output.device))
    x = sample(rows, 4).requires_grad_()
    expected = model(x)
    with torch.mapdev.check_hazards():
        actual = parallel(x.to(source))
        *gradients, of_input = torch.autograd.grad(actual.sum(), [*parallel.parameters(), x])
    *wanted, wanted_of_input = torch.autograd.grad(expected.sum(), [*model.parameters(), x])
    assert len(devices) == min(rows, 2)
    assert_same((actual, gradients), (expected, wanted))
    torch.testing.assert_close(of_input, wanted_of_input)


def test_the_copies_fill_given_tensors():
    x = sample(5, 3)
    parts = [torch.empty(rows, 3, device=f"mapdev:{i}") for i, rows in enumerate([1, 4])]
    assert_same(comm.scatter(x, out=parts), x.split([1, 4]))
    assert torch.equal(comm.gather(parts, out=torch.empty(5, 3)), x)
    twins = [torch.empty(5, 3, device=f"mapdev:{i}") for i in range(2)]
    assert_same(comm.broadcast(x, out=twins), [x, x])
    assert_same(comm.reduce_add(twins, 1), 2 * x)
    with pytest.raises(RuntimeError, match="Expected an output of shape"):
        comm.broadcast(x[:1], out=twins)
