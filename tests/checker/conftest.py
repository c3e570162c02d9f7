import pytest
import torch


@pytest.fixture
def checked():
    """The checker is on for the test, which fails if a hazard is left over at its end."""
    with torch.mapdev.check_hazards():
        yield


@pytest.fixture
def side():
    return torch.mapdev.Stream()
