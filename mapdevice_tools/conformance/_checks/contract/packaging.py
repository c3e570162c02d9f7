"""The backend as an installed package, which a new process loads."""

import subprocess
import sys
from importlib.metadata import entry_points

import torch

from mapdevice_tools.conformance._checks.contract.feature import Feature, expect, module_of
from mapdevice_tools.conformance._checks.trial import AbsentError

_PROGRAM = """
import {first}, {second}, os, signal
if (child := os.fork()) == 0:
    signal.alarm(60)
    assert torch.ones(2).to("{device}").tolist() == [1, 1]
    os._exit(0)
raise SystemExit(os.waitpid(child, 0)[1] != 0)
"""


def _package(device: torch.device) -> str:
    package: str = module_of(device).__name__.partition(".")[0]
    if not any(it.module.startswith(package) for it in entry_points(group="torch.backends")):
        raise AbsentError(f"{package} has no entry point in the group torch.backends.")
    return package


packaging = Feature("packaging", "17-packaging", _package)


@packaging.promise
def loads_without_starting(device: torch.device) -> None:
    """It can be imported before torch or after, and a child forked then can use the device."""
    for first, second in [(_package(device), "torch"), ("torch", _package(device))]:
        program = _PROGRAM.format(first=first, second=second, device=device)
        result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
        last_line = result.stderr.strip().rpartition("\n")[2]
        expect(result.returncode == 0, f"After `import {first}, {second}`: {last_line}")
