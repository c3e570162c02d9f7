"""What an outside C++ extension is built with. docs/reference/extending.md shows how."""

from pathlib import Path

_LIB = Path(__file__).resolve().with_name("lib")


def get_include() -> str:
    """Return the folder in which the compiler finds `<mapdev/extension.h>`."""
    return str(_LIB / "include")


def get_library() -> str:
    """Return the path of libmapdev, to link with."""
    return str(_LIB / "libmapdev.so")
