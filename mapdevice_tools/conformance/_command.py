"""The command line of `mapdevice conformance`."""

import argparse
import importlib.util
import math
from collections.abc import Callable
from pathlib import Path

from mapdevice_tools.conformance._records import CHECKS

_NEEDED = {"numpy": "numpy", "expecttest": "expecttest", "yaml": "pyyaml", "tqdm": "tqdm"}


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser(
        "conformance",
        help="test any PyTorch device against the CPU",
        description="Runs PyTorch's test databases on a device, and checks its runtime.",
        epilog="checks:\n" + "\n".join(f"  {name:<11} {text}" for name, text in CHECKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument

    def add_list(flag: str, metavar: str, description: str) -> None:
        add(flag, nargs="+", action="extend", default=[], metavar=metavar, help=description)

    add_device_options(add)
    add_list("--op", "NAME", "only these: add, aten::mm, linalg, '*pool*', nn.GRU, runtime.streams")
    add_list("--dtype", "NAME", "only these dtypes: float32, bf16, 'int*'")
    add_list("--check", "NAME", "only these checks")
    add("--huge", action="store_true", help="add tensors past 2**31 elements; it needs 12 GiB")
    add(
        "--test-file",
        nargs="+",
        action="extend",
        default=[],
        type=_file,
        metavar="FILE",
        help="run these device-generic test files of PyTorch's instead",
    )
    add("--samples", type=_whole(1), metavar="N", help="run a seeded N samples of each case")
    add("--seed", type=_whole(0, 2**32), default=0, metavar="N", help="of the samples (default: 0)")
    add("--jobs", type=_whole(1, 256), metavar="N", help="workers (default: one a core, up to 8)")
    add(
        "--timeout",
        type=_seconds,
        default=120.0,
        metavar="SECONDS",
        help="after which one trial counts as a hang (default: 120)",
    )
    add(
        "--output",
        type=Path,
        default=Path("conformance-report"),
        metavar="FOLDER",
        help="for the JSON, JUnit and HTML reports (default: conformance-report)",
    )
    add("--restart", action="store_true", help="do not resume an interrupted run")
    add("--baseline", type=Path, metavar="FILE", help="an earlier report.json: fail only if worse")
    add(
        "--expected-failures",
        type=Path,
        metavar="FILE",
        help="failures to tolerate, each with a reason (mapdev and the CPU have their own)",
    )
    parser.set_defaults(run=run)


def add_device_options(add: Callable[..., object]) -> None:
    add(
        "--device", default="mapdev", type=str.lower, help="such as cpu or cuda:1 (default: mapdev)"
    )
    add(
        "--import",
        dest="imports",
        action="append",
        default=[],
        type=_module,
        metavar="MODULE",
        help="a module that registers the device",
    )


def imports_for(options: argparse.Namespace) -> list[str]:
    is_mapdev = options.device.partition(":")[0] == "mapdev"
    return list(dict.fromkeys(["mapdevice"] * is_mapdev + options.imports))


def _file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {text!r}")
    return Path(text)


def _module(text: str) -> str:
    if not all(part.isidentifier() for part in text.split(".")):
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of a module")
    return text


def _whole(least: int, most: float = math.inf) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not between {least} and {most}")
        return int(text)

    return number


def _seconds(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return float(text)


def run(options: argparse.Namespace) -> int:
    missing = [package for name, package in _NEEDED.items() if not importlib.util.find_spec(name)]
    if missing:
        raise ImportError(f"conformance needs more packages: pip install {' '.join(missing)}")
    from mapdevice_tools.conformance._session import run_session

    return run_session(options)
