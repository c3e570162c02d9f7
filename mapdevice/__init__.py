"""Importing this package registers the device "mapdev" and the module `torch.mapdev`."""

from mapdevice._loader import register as _register

__all__: list[str] = []

_register()
