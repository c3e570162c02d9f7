"""Importing this package registers the device "mapdev" and the module `torch.mapdev`."""

from mapdevice._extension import get_include, get_library
from mapdevice._loader import register as _register

_register()

from mapdevice._tour.trace import trace  # noqa: E402  (It needs the device.)

__all__ = ["get_include", "get_library", "trace"]
