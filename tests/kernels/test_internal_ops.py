"""Listed ops that PyTorch's usual Python spellings do not reach."""

import pytest
import torch

from support import assert_same, check_against_cpu, sample

aten = torch.ops.aten


def test_shifts_by_name():
    def shift(x, by):
        left, right = torch.bitwise_left_shift(x, by), torch.bitwise_right_shift(x, by)
        return left, right, aten.__irshift__(x, by)

    check_against_cpu(shift, sample(40, dtype=torch.int32), sample(40, dtype=torch.int32).abs())


@pytest.mark.filterwarnings("ignore:_aminmax is deprecated")
def test_older_reductions():
    def reduce(x):
        return aten._aminmax(x), aten._aminmax(x, 1), aten.norm(x, 3, [1])

    check_against_cpu(reduce, sample(5, 40))


@pytest.mark.parametrize("gelu", [False, True])
def test_a_product_with_its_activation(gelu):
    inputs = sample(7), sample(6, 5, seed=1), sample(5, 7, seed=2)
    check_against_cpu(lambda *args: aten._addmm_activation(*args, use_gelu=gelu), *inputs)


def test_a_copy_that_resizes():
    target = torch.empty(0, device="mapdev")
    aten._copy_from_and_resize(sample(2, 3), target)
    assert_same(target, sample(2, 3))
