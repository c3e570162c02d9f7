"""Spreads cases over workers, and replaces each worker that a case kills."""

import os
import queue
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

from mapdevice_tools.conformance._records import (
    REFERENCES,
    Case,
    Catalogue,
    Distrust,
    Result,
    Settings,
    variant_of,
)
from mapdevice_tools.conformance._runner.worker import START_SECONDS, Worker, WorkerLostError


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Seat:
    """A place for one worker at a time."""

    def __init__(self, settings: Settings, threads: int, timeout: float) -> None:
        self._settings, self._threads, self._timeout = settings, threads, timeout
        self._worker: Worker | None = None
        self._is_closed = False
        self._lock = threading.Lock()

    def start(self) -> Worker:
        """Return the worker, which may still be loading."""
        with self._lock:
            if self._is_closed:
                raise RuntimeError("the run has ended")
            self._worker = self._worker or Worker(self._settings, self._threads)
            return self._worker

    def ask(self, request: str, *args: Any, timeout: float | None = None) -> Any:
        worker = self.start()
        worker.wait_until_ready()
        try:
            return worker.ask(request, *args, timeout=timeout or self._timeout)
        except WorkerLostError:
            self._dismiss()
            raise

    def run(self, case: Case) -> Iterator[Result]:
        """Yields the result, so that it is kept even if no new worker can be started after it."""
        distrust: Distrust = Counter()
        while True:
            try:
                result = self._run_trials(case, distrust)
                break
            except WorkerLostError as loss:
                result = Result(case, loss.status, label=loss.label, message=str(loss))
            try:
                if not self._is_the_references_fault(result, distrust):
                    break
            except RuntimeError:
                if not self._is_closed:
                    yield result
                raise
            distrust[variant_of(result.label)] += 1
            if not result.label or distrust[variant_of(result.label)] > REFERENCES:
                result.status = "unjudged"
                result.message = f"Without the device too: {result.message}"
                break
        if not self._is_closed:  # Or else it was we who killed the worker.
            yield result

    def _run_trials(self, case: Case, distrust: Distrust) -> Result:
        result, done = Result(case, "skip"), 0
        while done is not None and result.status in ("skip", "pass", "unjudged"):
            result, done = self.ask("run", result, done, distrust)
            if done is not None:
                self._dismiss()
        return result

    def _is_the_references_fault(self, lost: Result, distrust: Distrust) -> bool:
        """A trial runs the CPU's kernels too. If those alone kill a worker, the next reference
        must judge it."""
        if self._settings.device == "cpu" or self._settings.test_files:
            return False
        try:
            lost.call = self.ask("rehearse", lost.case, lost.label, distrust)
        except WorkerLostError:
            return True
        return False

    def _dismiss(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None

    def close(self) -> None:
        """Called from another thread, which the worker's death wakes."""
        with self._lock:
            self._is_closed = True
            if worker := self._worker:
                worker.kill()


class Pool:
    def __init__(self, settings: Settings, jobs: int, timeout: float) -> None:
        threads = max(1, usable_cores() // jobs)
        self._seats = [_Seat(settings, threads, timeout) for _ in range(jobs)]

    def catalogue(self) -> tuple[Catalogue, str]:
        """What the workers can run, and the build that they have loaded."""
        first = self._seats[0]
        for seat in self._seats:  # Loading takes longer than the checks of one op.
            seat.start()
        try:
            catalogue = first.ask("catalogue", timeout=START_SECONDS)
            if isinstance(catalogue, ValueError):
                raise catalogue
            return catalogue, first.ask("build")
        except WorkerLostError as loss:
            raise RuntimeError(f"cannot list the cases. {loss}") from None

    def run(self, cases: list[Case], keep: Callable[[Result], None]) -> Iterator[Result]:
        """Yield each case's result as it arrives.

        `keep` gets it first, before the worker's next case, on a thread that Ctrl-C does not stop.
        """
        # The checks of one op and dtype share their samples, so one worker takes them all.
        # Huge tensors would fill the memory if two workers had them at once.
        huge = [case for case in cases if case.check == "huge"]
        others = groupby((case for case in cases if case.check != "huge"), lambda case: case[:2])
        batches = deque([huge] * bool(huge) + [list(batch) for _, batch in others])
        results: queue.SimpleQueue[Result | Exception] = queue.SimpleQueue()

        def work(seat: _Seat) -> None:
            try:
                while batch := _take(batches):
                    for case in batch:
                        for result in seat.run(case):
                            keep(result)
                            results.put(result)
            except Exception as error:
                results.put(error)

        for seat in self._seats[: len(batches)]:
            threading.Thread(target=work, args=(seat,), daemon=True).start()
        for _ in cases:
            result = results.get()
            if isinstance(result, Exception):
                raise result
            yield result

    def close(self) -> None:
        for seat in self._seats:
            seat.close()


def _take(batches: deque[list[Case]]) -> list[Case]:
    try:
        return batches.popleft()
    except IndexError:
        return []
