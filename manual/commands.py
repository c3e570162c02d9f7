"""Writes docs/reference/commands.md from what `mapdevice` and its commands print for `--help`."""

import contextlib
import io
import os
import re
from unittest import mock

from mapdevice_tools import cli

_INTRODUCTION = """\
<!-- Generated from the parser of the commands by `make pages`. Do not edit. -->
# Commands

This page has what `mapdevice` and each of its commands print for `--help`. In a clone, the program
is `.venv/bin/mapdevice`. `python -m mapdevice_tools` does the same. The options of the pytest
plugin are under [Running existing code](../run/running.md#pytest).
"""


def render() -> str:
    overview = _help()
    sections = [_INTRODUCTION, f"```text\n{overview}```\n"]
    for name in re.findall(r"^ {4}(\S+)", overview, re.MULTILINE):
        sections.append(f"## mapdevice {name}\n\n```text\n{_help(name)}```\n")
    return "\n".join(sections)


def _help(*command: str) -> str:
    with (
        mock.patch.dict(os.environ, COLUMNS="84"),
        contextlib.redirect_stdout(io.StringIO()) as output,
        contextlib.suppress(SystemExit),
    ):
        cli.main([*command, "--help"])
    return output.getvalue()
