"""Edges of the rule for what counts as equal."""

import pytest
import torch

from mapdevice_tools.conformance._checks.closeness import THE_CPU, Closeness, Expected
from mapdevice_tools.conformance._checks.trial import MismatchError


def test_the_largest_half_may_stand_only_for_what_barely_overflows():
    def check(exact):
        wide = torch.tensor([exact], dtype=torch.float64)
        expected = Expected(wide.half(), THE_CPU, lambda: wide, lambda: None)
        return Closeness(elementwise=True).check("It", torch.tensor([65504]).half(), expected)

    assert check(65520)
    with pytest.raises(MismatchError):
        check(66000)
