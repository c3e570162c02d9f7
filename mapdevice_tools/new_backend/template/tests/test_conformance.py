# [2 tests]
"""`mapdevice conformance` passes what the lists in this folder name."""

import json
import subprocess
import sys
from pathlib import Path

# [4 tests]
import pytest

# [end]


def check(folder: Path, listing: str, *options: str) -> None:
    names = Path(__file__).with_name(listing).read_text().split()
    command = [sys.executable, "-m", "mapdevice_tools", "conformance", "--output", str(folder)]
    command += ["--device", "acme", "--import", "acme", "--jobs", "1", "--op", *names, *options]
    subprocess.run(command, check=True)
    # A feature that is absent does not fail the command.
    results = json.loads((folder / "report.json").read_text())["results"]
    assert [it["op"] for it in results if it["status"] != "pass"] == []


def test_the_runtime_keeps_its_promises(tmp_path: Path) -> None:
    check(tmp_path, "promises.txt")


# [4 tests]
def test_the_kernels_need_no_fallback(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("ACME_FALLBACK", "error")
    check(tmp_path, "kernels.txt", "--check", "values", "layouts", "--dtype", "float32")
    # [end]
