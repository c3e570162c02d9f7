import os

import pytest
import torch

import mapdevice  # noqa: F401


@pytest.fixture(autouse=True)
def clean_device(monkeypatch):
    """Forbid the fallback, seed every generator, and blame a late error on the test that made it."""
    monkeypatch.setenv("MAPDEV_FALLBACK", os.environ.get("MAPDEV_FALLBACK", "error"))
    torch.manual_seed(0)
    yield
    for device in range(torch.mapdev.device_count()):
        torch.mapdev.synchronize(device)


@pytest.fixture
def set_threads():
    """torch.set_num_threads, undone after the test."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
