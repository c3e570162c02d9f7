"""Each kernel test doubles as a check that our ops dispatch no work to the CPU.

With --full every test is audited, and together they must reach every listed op. Without it, a
seeded quarter of them is.
"""

import zlib

import pytest

from cpu_audit import CpuAudit
from mapdevice_tools._ops import load_ops

COMPUTED = {
    name.partition(".")[0]
    for name, op in load_ops().items()
    if op["tier"] in ("kernel", "composite", "library")
}


@pytest.fixture(scope="session")
def audited_ops():
    """The ops that the audits have seen so far."""
    return set()


@pytest.fixture
def unaudited_ops(audited_ops):
    """An in-place form counts for its op, as the two share their code."""
    return {name.rstrip("_") for name in COMPUTED} - {name.rstrip("_") for name in audited_ops}


@pytest.fixture(autouse=True)
def no_cpu_dispatch(request, audited_ops):
    lot = zlib.crc32(f"{request.config.option.seed} {request.node.nodeid}".encode())
    chosen = request.config.getoption("--full") or lot % 4 == 0
    if not chosen or request.node.get_closest_marker("cpu_operands"):
        yield
        return
    with CpuAudit(COMPUTED) as audit:
        yield
    audited_ops |= audit.device_ops
    assert not audit.cpu_ops
