"""Runs `mapdevice conformance` as a user does."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from support import ROOT, user_environment

FAULTY = ("--device", "mapdev", "--import", "faulty_vendor")
SEARCH_PATH = os.pathsep.join(map(str, [ROOT, ROOT / "tests" / "conformance"]))


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str
    folder: Path

    @property
    def report(self):
        return json.loads((self.folder / "report.json").read_text())

    @property
    def results(self):
        return {f"{r['op']} {r['dtype']} {r['check']}": r for r in self.report["results"]}


def conformance(folder, *arguments, timeout=600, **environment):
    process = subprocess.run(
        [sys.executable, "-m", "mapdevice_tools", "conformance", "--output", folder, *arguments],
        env=user_environment(PYTHONPATH=SEARCH_PATH, MAPDEV_FALLBACK="error") | environment,
        # A job in the background of a shell starts with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )
    return Run(process.returncode, process.stdout, process.stderr, Path(folder))
