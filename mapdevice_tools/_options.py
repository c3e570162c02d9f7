"""The options that `mapdevice run` and the pytest plugin share.

They become environment variables, which is how they reach child processes too.
"""

import argparse
import re
from collections.abc import Callable

AS_CUDA_NOTICE = 'mapdevice: "cuda" means mapdev in this run. No GPU is used.'

_UNITS = {"": 1, "b": 1} | {
    f"{prefix}{suffix}": base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("b", 1000), ("ib", 1024))
}


def add_options(add: Callable[..., object], prefix: str) -> None:
    add(f"--{prefix}devices", type=_count, metavar="N", help="the number of devices")
    add(f"--{prefix}memory", type=_size, metavar="SIZE", help="each one's capacity, such as 8GiB")
    add(f"--{prefix}check", action="store_true", help="turn on the hazard checker")
    add(
        f"--{prefix}fallback",
        type=str.lower,
        choices=["allow", "warn", "error"],
        help="what to do about an op that has no kernel",
    )
    add(f"--{prefix}as-cuda", action="store_true", help="make code that asks for CUDA use mapdev")
    add(
        f"--{prefix}summary",
        action="store_true",
        help="end with the peak memory, fallbacks and synchronisations",
    )


def environment(options: argparse.Namespace, prefix: str) -> dict[str, str]:
    """The variables for the options that were given. Others keep what the user's shell set."""
    variables = {
        "devices": "MAPDEV_DEVICES",
        "memory": "MAPDEV_MEMORY",
        "check": "MAPDEV_CHECK",
        "fallback": "MAPDEV_FALLBACK",
        "as_cuda": "_MAPDEV_AS_CUDA",
    }
    given = {variable: getattr(options, prefix + name) for name, variable in variables.items()}
    settings = {name: "1" if value is True else value for name, value in given.items() if value}
    return settings | {"MAPDEV_AUTOLOAD": "1", "TORCH_DEVICE_BACKEND_AUTOLOAD": "1"}


# The driver checks these too, but from inside the program's `import torch`.
def _count(text: str) -> str:
    if not (re.fullmatch("[0-9]{1,2}", text) and 1 <= int(text) <= 16):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 16")
    return text


def _size(text: str) -> str:
    match = re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+) *([a-z]*)", text.strip().lower())
    if not (match and 2**21 <= float(match[1]) * _UNITS.get(match[2], 0) <= 2**40):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a size from 2MiB to 1TiB, such as 8GiB or 512MB"
        )
    return text
