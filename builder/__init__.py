"""Builds the native libraries with ninja, for setup.py and for `make`.

torch.utils.cpp_extension builds one library with one set of flags. We need a library for each
instruction set, and precompiled headers to keep the build short.
"""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


class BuildError(Exception):
    """The build cannot go on, for a reason that the message gives."""
