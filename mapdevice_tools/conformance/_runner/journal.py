"""Keeps each result on disk as it arrives, so that an interrupted run can resume."""

import hashlib
import json
import threading
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from mapdevice_tools.conformance._records import VERSION, Case, Result, Settings


class Journal:
    """A line of JSON for each result. Only the same run on the same build finds the file again."""

    def __init__(self, folder: Path, settings: Settings, build: str, cases: list[Case]) -> None:
        run = json.dumps([VERSION, asdict(settings), build, cases], sort_keys=True)
        self._path = folder / f"unfinished-{hashlib.sha256(run.encode()).hexdigest()[:12]}.jsonl"
        self._lock = threading.Lock()

    def read(self) -> dict[Case, Result]:
        results = []
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            # A line that a kill cut short costs one case, which runs again.
            with suppress(KeyError, TypeError, ValueError):
                results.append(Result.from_json(json.loads(line)))
        # A hang gets another chance, as the user may have stopped the run to raise the timeout.
        return {result.case: result for result in results if result.status != "hang"}

    def add(self, result: Result) -> None:
        with self._lock, self._path.open("a", encoding="utf-8") as file:
            file.write(f"\n{json.dumps(result.to_json())}")

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
