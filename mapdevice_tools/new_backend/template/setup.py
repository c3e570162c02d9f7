# [1 setup]
"""Has `make` build the C++, for the PyTorch and the driver that are installed."""

import os
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


def ask_python(code: str) -> str:
    """pip hides the installed packages from a build, through variables that -E ignores."""
    return subprocess.check_output([sys.executable, "-E", "-c", code], text=True).strip()


def folder_of(package: str) -> Path:
    code = f"import importlib.util as u; print(getattr(u.find_spec({package!r}), 'origin', ''))"
    if not (origin := ask_python(code)):
        sys.exit(f"acme is built against {package}, so install that first.")
    return Path(origin).parent


class Make(build_ext):
    def build_extension(self, extension: Extension) -> None:
        jobs = os.environ.get("MAX_JOBS", os.cpu_count())
        subprocess.run(["make", f"-j{jobs}", f"TORCH={TORCH}", f"DRIVER={DRIVER}"], check=True)
        target = Path(self.get_ext_fullpath(extension.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        self.copy_file("build/libacme.so", str(target))


TORCH, DRIVER = folder_of("torch"), folder_of("mapdevice") / "lib"
# [1 setup until 17 pin]
REQUIREMENT = "torch"
# [end]
# [17 pin]
# PyTorch's C++ interface changes with each release, so a wheel serves only one.
RELEASE = ask_python("import importlib.metadata as m; print(m.version('torch'))")
REQUIREMENT = f"torch=={RELEASE.partition('+')[0]}"
# [end]

setup(
    install_requires=[REQUIREMENT],
    ext_modules=[Extension("acme._native", sources=[])],
    cmdclass={"build_ext": Make},
)
