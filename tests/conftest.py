import pytest
import torch

import mapdevice  # noqa: F401


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the slow tests, and whole suites")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes minutes, so it runs only with --full")
    config.addinivalue_line("markers", "cpu_operands: gives an op CPU tensors to work on there")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[item for item in items if "slow" in item.keywords])
        items[:] = [item for item in items if "slow" not in item.keywords]


@pytest.fixture(autouse=True)
def clean_device(monkeypatch):
    """Forbid the fallback, seed the generators, and blame a late error on the right test."""
    monkeypatch.setenv("MAPDEV_FALLBACK", "error")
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
