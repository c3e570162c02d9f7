"""`--test-file` aims a file in the style of PyTorch's own at a device."""

import shlex

from conformance_runs import conformance

FILE = """\
import os, torch
from torch.testing._internal.common_device_type import *
from torch.testing._internal.common_utils import TestCase, run_tests

class TestThings(TestCase):
    @dtypes(torch.float32, torch.int8)
    def test_right(self, device, dtype):
        self.assertEqual(torch.ones(2, device=device, dtype=dtype).device.type, "mapdev")

    @onlyOn(["cuda", "xpu"])
    def test_wrong(self, device):
        self.assertEqual(torch.ones(2, device=device).sum(), 3)

    def test_crashing(self, device):
        os.abort()

    @onlyCUDA
    def test_cudas_own(self, device):
        raise AssertionError

    @largeTensorTest("100000GB", "cuda")
    def test_too_large(self, device):
        raise AssertionError

    @largeTensorTest(1000)
    def test_small_enough(self, device):
        torch.ones(250, device=device)

    def test_naming_another_device(self, device):
        torch.ones(2, device="xpu")

class TestHostThings(TestCase):
    def test_anything(self, device):
        raise AssertionError

instantiate_device_type_tests(TestThings, globals(), only_for="xpu", allow_xpu=True)
instantiate_device_type_tests(TestHostThings, globals(), only_for="cpu")
if __name__ == "__main__":
    run_tests()
"""


def test_each_test_that_applies_is_scored(tmp_path):
    file = tmp_path / "my tests" / "test_things.py"
    file.parent.mkdir()
    file.write_text(FILE)
    run = conformance(tmp_path, "--test-file", file, "--jobs", "1")
    statuses = {case.split(".")[-1]: result["status"] for case, result in run.results.items()}
    assert statuses == {
        "test_crashing any tests": "crash",
        "test_cudas_own any tests": "skip",
        "test_naming_another_device any tests": "skip",
        "test_right float32 tests": "pass",
        "test_right int8 tests": "pass",
        "test_small_enough any tests": "pass",
        "test_too_large any tests": "skip",
        "test_wrong any tests": "fail",
    }
    assert run.status == 1
    assert "3 of 5 (60.00%)" in run.stdout
    assert "1  The test names another device." in run.stdout
    assert (
        shlex.join(["--test-file", str(file), "--op", "test_things.TestThings.test_wrong"])
        in run.stdout
    )


def test_a_file_that_cannot_be_imported_is_named(tmp_path):
    (file := tmp_path / "test_broken.py").write_text("import no_such_module")
    run = conformance(tmp_path, "--device", "cpu", "--test-file", file, "--jobs", "1")
    assert run.status == 1
    assert f"importing {file} raises ModuleNotFoundError" in run.stderr
    assert "Traceback" not in run.stderr
