"""Aims PyTorch's device-generic test files at a device, and makes a case of each test.

Such a file calls `instantiate_device_type_tests`, which makes a class for each device.
"""

import gc
import importlib.machinery
import importlib.util
import re
import sys
import unittest
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch

from mapdevice_tools.conformance._checks.generic_tests._torch_private import aim_harness
from mapdevice_tools.conformance._checks.trial import (
    MismatchError,
    Trial,
    UnsuitableError,
    explain,
    synchronize,
)
from mapdevice_tools.conformance._records import ANY_DTYPE, Case, Catalogue

# What PyTorch raises when a test names a device that is not there.
_NO_SUCH_DEVICE = re.compile(
    r"Torch not compiled with (CUDA|XPU)|Found no NVIDIA driver|No (CUDA GPUs|XPU devices) are av"
    r"|not linked with support for (cuda|xpu|mps)|from the '(Sparse\w*)?(CUDA|XPU|MPS)' backend"
    r"|Cannot (get|initialize|access) .*(CUDA|XPU).* without ATen"
)
_MOST_LINES = 14  # Of a traceback's end.


class GenericTests:
    def __init__(self, files: list[str], device: str) -> None:
        self._device_type = torch.device(device).type
        self._files = {Path(file).stem.replace(".", "_"): Path(file) for file in files}
        if len(self._files) < len(files):
            raise ValueError("two of the test files have the same name")
        self._tests: dict[str, dict[Case, Callable[[], unittest.TestCase]]] = {}
        self._base = aim_harness(self._device_type)

    def list_cases(self) -> Catalogue:
        cases = [case for name in self._files for case in self._load(name)]
        return Catalogue(str(torch.__version__), cases, {case.op: "test" for case in cases})

    def trials_of(self, case: Case) -> Iterator[Trial]:
        yield _Test("test", self._load(case.op.partition(".")[0])[case])

    def _load(self, name: str) -> dict[Case, Callable[[], unittest.TestCase]]:
        if name not in self._tests:
            module = _import(name, self._files[name])
            self._tests[name] = dict(self._find_tests(name, vars(module)))
            if not self._tests[name]:
                raise ValueError(
                    f"{self._files[name]} has no device-generic test for {self._device_type}. "
                    "Those are made by instantiate_device_type_tests."
                )
        return self._tests[name]

    def _find_tests(self, file: str, scope: dict[str, Any]) -> Iterator[tuple[Case, Any]]:
        """A case leaves out the device's name, so that one device can be another's baseline."""
        for class_name, cls in scope.items():
            if not isinstance(cls, type) or self._base not in cls.__bases__:
                continue
            group = class_name.removesuffix(self._device_type.upper())
            owner = re.search(r"(cpu|cuda|mps|xpu)only", group.lower())
            if owner and owner[1] != self._device_type:
                continue
            for method in unittest.defaultTestLoader.getTestCaseNames(cls):
                name, mark, dtypes = method.rpartition(f"_{self._device_type}")
                if mark:
                    case = Case(f"{file}.{group}.{name}", dtypes[1:] or ANY_DTYPE, "tests")
                    yield case, partial(cls, method)


class _Test(Trial):
    def run(self, device: str) -> None:
        result = unittest.TestResult()
        with warnings.catch_warnings():
            warnings.simplefilter("default")  # As unittest's own runner does. Tests look for them.
            unittest.TestSuite([self.function()]).run(result)
        synchronize(device)
        with suppress(RuntimeError):  # A large test's memory would be missing from the next.
            torch.accelerator.empty_cache()
        for _, traceback in result.errors + result.failures:
            if missing := _NO_SUCH_DEVICE.search(traceback):
                raise UnsuitableError(f"The test names another device.\n{missing[0]}")
            if "No expect file exists" in traceback:
                raise UnsuitableError("The file has no expected output for this device.")
            # PyTorch's harness ends with a command that would not aim the test.
            lines = traceback.partition("To execute this test")[0].strip().splitlines()
            raise MismatchError("\n".join(line[:300] for line in lines[-_MOST_LINES:]))
        if result.expectedFailures:
            raise UnsuitableError("The file expects it to fail.")
        # A test with subtests may skip only some, and lists those in its own place.
        for test, reason in result.skipped:
            if not hasattr(test, "test_case"):
                raise UnsuitableError(reason or "The file skips it.")


def _import(name: str, file: Path) -> Any:
    """As `python FILE` would run it, with its neighbours importable, but not as `__main__`."""
    loader = importlib.machinery.SourceFileLoader(name, str(file))
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec
    sys.path.insert(0, str(file.parent))
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    vars(sys.modules["__main__"]).setdefault("__file__", str(file))  # Its messages name that.
    try:
        loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise ValueError(f"importing {file} raises {explain(error)}") from None
    gc.freeze()  # Many tests collect garbage, which would walk all the others each time.
    return module
