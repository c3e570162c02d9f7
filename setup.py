"""Hands the native build to builder/. The package's description is in pyproject.toml."""

import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

sys.path.insert(0, str(Path(__file__).resolve().parent))

import builder
from builder.toolchain import BuildError, torch_version


class BuildWithNinja(build_ext):
    def run(self) -> None:
        in_place = self.inplace or self.editable_mode
        try:
            builder.build((builder.ROOT if in_place else Path(self.build_lib)) / "mapdevice")
        except BuildError as error:
            raise CompileError(str(error)) from None


setup(
    # PyTorch's C++ ABI changes with each release, so a wheel works with one alone.
    install_requires=[f"torch=={torch_version()}"],
    ext_modules=[Extension("mapdevice._C", sources=[])],
    cmdclass={"build_ext": BuildWithNinja},
)
