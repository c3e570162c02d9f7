"""Named so that it runs after the other kernel tests."""

import pytest


@pytest.mark.slow
def test_the_kernel_tests_reach_every_listed_op(unaudited_ops):
    # These take no tensor, so the profiler cannot tell on which device they ran.
    assert unaudited_ops == {"aten::kaiser_window", "aten::tril_indices", "aten::triu_indices"}
