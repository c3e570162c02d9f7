"""The `torch.backends` entry point, which runs inside every `import torch`."""

import os

_ON, _OFF = ("1", "true", "on", "yes"), ("0", "false", "off", "no")


def autoload() -> None:
    """Register the device if MAPDEV_AUTOLOAD asks for it.

    That is opt-in because a registered device becomes the process's accelerator, ahead of CUDA, and
    installing this package must change no other program.
    """
    given = os.environ.get("MAPDEV_AUTOLOAD", "")
    value = given.strip().lower()
    if value in _ON:
        import mapdevice  # noqa: F401
    elif value and value not in _OFF:
        raise ValueError(
            f"MAPDEV_AUTOLOAD={given!r} is not valid: use one of {', '.join(_OFF + _ON)}"
        )
