"""Follows the docs' code blocks, as a reader does."""

import os
import re
import subprocess
import sys
from pathlib import Path

from support import ROOT

PROGRAMS = Path(sys.executable).parent


def blocks(page):
    """The language and the text of each."""
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def follow(language, text, folder=ROOT, packages=ROOT):
    """Runs a block in `folder`, with this environment for `.venv`, and returns what it prints."""
    command = {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}[language]
    # The device's settings are the defaults, but a build must stay the one that is being tested.
    environment = {k: v for k, v in os.environ.items() if not re.match("MAPDEV_(?!BUILD)", k)}
    environment |= {"PATH": f"{PROGRAMS}:{os.environ['PATH']}", "PYTHONPATH": str(packages)}
    result = subprocess.run(
        [*command, text.replace(".venv/bin/", "")],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=1200,
        check=False,
    )
    assert result.returncode == 0, f"{text}\n{result.stdout[-4000:]}\n{result.stderr[-4000:]}"
    return result.stdout
