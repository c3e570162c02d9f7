"""The other kernel builds, and the package as pip installs it."""

import os
import random
import subprocess
import sys
import zipfile

import pytest

from mapdevice import _C
from support import ROOT

OTHER_ISAS = [isa for isa in _C.usable_isas() if isa != _C.selected_isa()]


def run(*command, cwd=ROOT, **environment):
    result = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr[-5000:]
    return result.stdout


@pytest.mark.parametrize("isa", OTHER_ISAS)
def test_the_kernel_tests_pass_with_another_instruction_set(isa, request):
    """A seeded quarter of the files or, with --full, all of them."""
    tests = [*sorted(ROOT.glob("tests/kernels/test_*.py")), ROOT / "tests/runtime/test_copies.py"]
    if not request.config.getoption("--full"):
        tests = random.Random(0).sample(tests, len(tests) // 4)
    assert " passed" in run(sys.executable, "-m", "pytest", "-q", *tests, MAPDEV_ISA=isa)


def test_the_build_and_the_development_tools_pin_one_torch():
    (pin,) = (x for x in (ROOT / "requirements-dev.txt").read_text().split() if "torch==" in x)
    assert f'"{pin}"' in (ROOT / "pyproject.toml").read_text()


@pytest.mark.slow
def test_a_wheel_trains_outside_the_checkout(tmp_path):
    pip = [sys.executable, "-m", "pip"]
    run(*pip, "wheel", "--no-build-isolation", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    (metadata,) = (x for x in zipfile.Path(wheel).iterdir() if x.name.endswith(".dist-info"))
    assert "Requires-Dist: torch==" in (metadata / "METADATA").read_text()

    run(sys.executable, "-m", "venv", tmp_path / "venv")
    programs = tmp_path / "venv" / "bin"
    run(programs / "pip", "install", wheel)
    assert "kernels" in run(programs / "mapdevice", "info", cwd=tmp_path)
    packaged = zipfile.ZipFile(wheel).namelist()
    assert {"page.html", "expected_failures.yaml"} <= {name.split("/")[-1] for name in packaged}
    demo = [programs / "python", ROOT / "examples" / "train_gpt.py", "--steps", "2"]
    assert "loss" in run(*demo, cwd=tmp_path, MAPDEV_FALLBACK="error")
    assert "1 launch" in run(programs / "mapdevice", "tour", "--html", "tour.html", cwd=tmp_path)
    assert "mapdevice/lib/include/mapdev/extension.h" in packaged
    compiled = "print(torch.compile(lambda x: x + 1)(torch.ones(1, device='mapdev')).item())"
    program = [programs / "python", "-c", f"import torch, mapdevice; {compiled}"]
    assert run(*program, cwd=tmp_path, TORCHINDUCTOR_CACHE_DIR=str(tmp_path)) == "2.0\n"
