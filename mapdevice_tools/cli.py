"""The `mapdevice` command."""

import argparse
import os
import sys
from collections.abc import Sequence

from mapdevice_tools import _cards, _info, _ops, _run
from mapdevice_tools.conformance import _command as _conformance
from mapdevice_tools.conformance._programs import command as _programs
from mapdevice_tools.new_backend import _command as _new_backend
from mapdevice_tools.tour import _command as _tour


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="mapdevice", description="mapdev: an accelerator for PyTorch, made of software."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (_run, _cards, _info, _ops, _tour, _conformance, _programs, _new_backend):
        module.add_command(commands.add_parser)
    options = parser.parse_args(arguments)
    try:
        status: int = options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # As in `mapdevice ops | head`. Python would report it again when it closes stdout.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        print(f"mapdevice: {error}", file=sys.stderr)
        return 1
    return status
