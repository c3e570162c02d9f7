"""The command lines of `mapdevice needs` and `mapdevice compare`."""

import argparse
from collections.abc import Callable
from pathlib import Path

from mapdevice_tools.conformance._command import add_device_options


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    def add_watcher(name: str, summary: str) -> argparse.ArgumentParser:
        parser = add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            usage="%(prog)s [options] (script.py | -m module) [arguments ...]",
            allow_abbrev=False,  # The program's own options must not be taken for ours.
        )
        add_device_options(parser.add_argument)
        parser.add_argument("-m", dest="is_module", action="store_true", help="run a module")
        parser.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
        parser.set_defaults(refuse=parser.error)
        return parser

    needs = add_watcher("needs", "list the ops that a program uses, and those that a device lacks")
    needs.set_defaults(run=_needs)
    compare = add_watcher("compare", "find the first op of a program that differs from the CPU's")
    compare.add_argument(
        "--output",
        type=Path,
        default=Path("compare-report"),
        metavar="FOLDER",
        help="for the reproduction (default: compare-report)",
    )
    compare.set_defaults(run=_compare)


def _needs(options: argparse.Namespace) -> int:
    from mapdevice_tools.conformance._programs.needs import list_needs

    return list_needs(options)


def _compare(options: argparse.Namespace) -> int:
    from mapdevice_tools.conformance._programs.compare import compare

    return compare(options)
