"""What is printed when host code follows a device pointer, and that other faults are left alone."""

import signal

import pytest

from support import run_python

PRELUDE = "import ctypes, faulthandler, os, signal, torch, mapdevice"
DEVICE = "x = torch.ones(1000, device='mapdev:1')"


def crash(*lines):
    result = run_python("\n".join(lines), prelude=PRELUDE, check=False)
    assert result.returncode == -signal.SIGSEGV
    return result.stderr


@pytest.mark.parametrize(
    "setup", [["faulthandler.enable()", DEVICE], [DEVICE, "faulthandler.enable()"]]
)
def test_the_allocation_is_named_and_the_other_handler_runs(setup):
    text = crash(*setup, "ctypes.memset(x[10].data_ptr(), 0, 1)")
    assert "device memory of mapdev:1" in text
    assert "byte 40 of the allocation of 4000 bytes" in text
    assert "Fatal Python error" in text


def test_the_padding_after_a_tensor_is_told_apart():
    text = crash(DEVICE, "ctypes.string_at(x.data_ptr() + 4004, 1)")
    assert "byte 4004, past the end, of the allocation of 4000 bytes" in text


def test_freed_memory_is_told_apart():
    text = crash(DEVICE, "address = x.data_ptr()", "del x", "ctypes.string_at(address, 4)")
    assert "has been freed" in text


@pytest.mark.parametrize(
    "fault", ["ctypes.string_at(8, 4)", "os.kill(os.getpid(), signal.SIGSEGV)"]
)
@pytest.mark.parametrize("has_handler", [False, True])
def test_any_other_fault_is_passed_on_untouched(fault, has_handler):
    text = crash("faulthandler.enable()" * has_handler, DEVICE, fault)
    assert "mapdev" not in text.partition("Extension modules")[0]
    assert ("Fatal Python error" in text) == has_handler
