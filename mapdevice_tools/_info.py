"""`mapdevice info`: the device as this machine and environment configure it."""

import argparse
import importlib.metadata
import os
from collections.abc import Callable

from mapdevice_tools._ops import describe_tiers, load_ops


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    add_parser("info", help="show versions, devices and settings").set_defaults(run=run)


def run(_: argparse.Namespace) -> int:
    import torch

    from mapdevice import _C, device

    properties = device.get_device_properties(0)
    rows = {
        "mapdevice": importlib.metadata.version("mapdevice"),
        "torch": torch.__version__,
        "devices": device.device_count(),
        "memory": f"{_format_size(properties.total_memory)} for each device",
        "threads": properties.multi_processor_count,
        "kernels": f"{properties.isa} (usable here: {', '.join(_C.usable_isas())})",
        "launches": "blocking" if _C.launch_blocking() else "asynchronous",
        "checker": "on" if _C.check_setting() else "off",
        "fallback": os.environ.get("MAPDEV_FALLBACK", "").strip().lower() or "warn",
        "ops": describe_tiers(load_ops()),
    }
    for name, value in rows.items():
        print(f"{name:<11}{value}")
    return 0


def _format_size(count: int) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count / 2**20:.0f} MiB"
