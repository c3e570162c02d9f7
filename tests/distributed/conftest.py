"""A test that takes `rank` runs on each of `size` ranks, which have joined a group of `backend`."""

import inspect

import pytest

from ranks import Ranks, join


@pytest.fixture
def size():
    return 2


@pytest.fixture
def backend():
    return None


def join_group(rank, backend):
    join(backend)


@pytest.fixture(scope="module")
def pool_of():
    """Gives ranks that have joined a group, and keeps them for the next test."""
    pools, backends = {}, {}

    def find(size, backend=None):
        if size not in pools or not pools[size].is_open:
            pools[size] = Ranks(size)
        ranks = pools[size]
        if ranks not in backends or backends[ranks] != backend:
            ranks.run(join_group, backend=backend)
            backends[ranks] = backend
        return ranks

    yield find
    for ranks in pools.values():
        ranks.close()


@pytest.fixture
def rank(pool_of, size, backend):
    """Stands for all the ranks, until the call."""
    return pool_of(size, backend)


def pytest_pyfunc_call(pyfuncitem):
    names = inspect.signature(pyfuncitem.function).parameters
    if "rank" not in names:
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in names}
    arguments.pop("rank").run(pyfuncitem.function, **arguments)
    return True
