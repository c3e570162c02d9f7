import random

import pytest
import torch

import mapdevice  # noqa: F401

# The share of each long suite that a plain `pytest` runs. Name one, or pass --full, for all of it.
SHARES = {"tests/compile/": 0.2, "tests/kernels/": 0.35, "tests/opinfo/test_device_generic": 0.2}


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the slow tests, and whole suites")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: too long for every run, so it needs --full")
    config.addinivalue_line("markers", "cpu_operands: gives an op CPU tensors to work on there")


@pytest.hookimpl(tryfirst=True)  # pytest-xdist reads the groups in the same hook.
def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        keep_a_share(config, items)
    if config.pluginmanager.has_plugin("xdist"):
        group_for_workers(items)


def group_for_workers(items):
    """A file's tests share fixtures, and the last kernel test sums up the audits of all others."""
    for item in items:
        group = "kernels" if item.nodeid.startswith("tests/kernels/") else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


def keep_a_share(config, items):
    shares = {} if config.args_source == pytest.Config.ArgsSource.ARGS else SHARES

    def is_chosen(item):
        share = next((it for path, it in shares.items() if item.nodeid.startswith(path)), 1)
        return "slow" not in item.keywords and random.Random(item.nodeid).random() < share

    config.hook.pytest_deselected(items=[item for item in items if not is_chosen(item)])
    items[:] = filter(is_chosen, items)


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
