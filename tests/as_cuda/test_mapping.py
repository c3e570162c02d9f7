"""--as-cuda cannot be undone, so the tests in inside/ get a pytest process of their own."""

import sys
from pathlib import Path

import pytest
import torch

from support import run_program, run_python

INSIDE = Path(__file__).with_name("inside")


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(["names", "runtime", "precision", "files", "refusals"], id="eager"),
        pytest.param(["compiler", "distributed"], id="compiler", marks=pytest.mark.slow),
    ],
)
def test_inside(names):
    options = ["--noconftest", "--mapdev-as-cuda", "--mapdev-fallback=error", "-q"]
    files = [INSIDE / f"check_{name}.py" for name in names]
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *options, *files]
    assert '"cuda" means mapdev' in run_program(*command, timeout=600).stdout


def test_nothing_is_mapped_without_the_option():
    assert torch.device("cuda").type == "cuda"
    assert repr(torch.device("cuda")) == "device(type='cuda')"
    assert not torch.ones(1, device="mapdev").is_cuda
    assert "mapdevice.as_cuda" not in sys.modules


@pytest.mark.slow
def test_an_extension_that_needs_cudas_libraries_is_explained():
    result = run_python(
        "import ctypes; ctypes.CDLL('libcudart.so.99')", check=False, _MAPDEV_AS_CUDA="1"
    )
    assert "libcudart.so.99" in result.stderr
    assert "CUDA extensions cannot run" in result.stderr
