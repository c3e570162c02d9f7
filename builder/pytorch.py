"""Finds the PyTorch to build for. Its C++ ABI changes with each release, so that must be the one
that the user runs."""

import importlib.metadata
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from builder import BuildError

SUPPORTED = ("2.13", "2.14")
REQUIREMENT = "torch>=2.13,<2.15"


@dataclass(frozen=True)
class PyTorch:
    folder: Path
    version: str  # Without a suffix such as +cpu: those builds share one C++ ABI.


def find_pytorch() -> PyTorch | None:
    """Return the one that is installed, without importing it, or refuse it."""
    found = _installed_in(sys.path) or _installed_in(_path_outside_pip())
    if found and ".".join(found.version.split(".")[:2]) not in SUPPORTED:
        raise BuildError(
            f"mapdevice supports torch {' and '.join(SUPPORTED)}, and this is torch "
            f'{found.version}. Install a supported one first: pip install "{REQUIREMENT}"'
        )
    return found


def _installed_in(path: list[str]) -> PyTorch | None:
    for package in importlib.metadata.distributions(name="torch", path=path):
        return PyTorch(Path(str(package.locate_file("torch"))), package.version.partition("+")[0])
    return None


def _path_outside_pip() -> list[str]:
    """pip hides the environment's packages from a build, through variables that -E ignores."""
    command = [sys.executable, "-E", "-c", "import json, sys; print(json.dumps(sys.path))"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return list(json.loads(output.splitlines()[-1]))
