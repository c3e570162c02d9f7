"""Named so that it runs after the other kernel tests."""

import pytest


@pytest.mark.slow
def test_the_kernel_tests_reach_every_listed_op(unaudited_ops):
    assert sorted(unaudited_ops) == []
