"""Tells one build of a backend from another, so that their results are never mixed."""

import hashlib
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

import torch

from mapdevice_tools.conformance._records import Settings

# Python and PyTorch have versions, and too many files to read.
_VERSIONED = (*sys.stdlib_module_names, "torch")
_CODE = (".py", ".so", ".dylib", ".pyd", ".dll")
_LARGE = 1 << 20


def identify_build(settings: Settings) -> str:
    """A hash of all the code that this worker runs, which has the tool's own among it."""
    files = {*_modules(), *_libraries(), *_packages(settings), *map(Path, settings.test_files)}
    marks = sorted(_mark(file) for file in files if file.is_file())
    versions = [sysconfig.get_python_version(), torch.__version__, torch.version.git_version]
    return hashlib.sha256(repr([versions, marks]).encode()).hexdigest()


def _mark(file: Path) -> str:
    """A small file is known by its content, since some are generated anew at each start."""
    status = file.stat()
    if status.st_size < _LARGE:
        return hashlib.sha256(file.read_bytes()).hexdigest()
    return f"{file} {status.st_size} {status.st_mtime_ns}"


def _modules() -> Iterator[Path]:
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and name.partition(".")[0] not in _VERSIONED:
            yield Path(file)


def _libraries() -> Iterator[Path]:
    yield from map(Path, torch.ops.loaded_libraries)
    maps = Path("/proc/self/maps")  # Only Linux lists those that were loaded in other ways.
    for line in maps.read_text(errors="replace").splitlines() if maps.exists() else ():
        fields = line.split(maxsplit=5)
        if "x" in fields[1] and len(fields) == 6:
            yield Path(fields[5])


def _packages(settings: Settings) -> Iterator[Path]:
    """A backend may load its kernels or its compiler only at their first use."""
    for name in settings.imports:
        for folder in getattr(sys.modules.get(name), "__path__", ()):
            yield from (file for file in Path(folder).rglob("*") if file.suffix in _CODE)
