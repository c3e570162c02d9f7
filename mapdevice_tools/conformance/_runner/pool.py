"""Spreads cases over workers, and replaces each worker that a case kills."""

import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

from mapdevice_tools.conformance._records import Case, Catalogue, Result, Settings
from mapdevice_tools.conformance._runner.worker import Worker, WorkerLostError


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Seat:
    """A place for one worker at a time."""

    def __init__(self, settings: Settings, threads: int, timeout: float) -> None:
        self._settings, self._threads, self._timeout = settings, threads, timeout
        self._worker: Worker | None = None
        self._is_closed = False
        self._lock = threading.Lock()

    def ask(self, request: str, *args: Any) -> Any:
        if self._worker is None:
            with self._lock:
                if self._is_closed:
                    raise RuntimeError("the run has ended")
                self._worker = Worker(self._settings, self._threads)
            self._worker.wait_until_ready()
        try:
            return self._worker.ask(request, *args, timeout=self._timeout)
        except WorkerLostError:
            self._dismiss()
            raise

    def run(self, case: Case) -> Iterator[Result]:
        """Yields the result, so that it is kept even if no new worker can be started after it."""
        result, done = Result(case, "skip"), 0
        try:
            while done is not None and not result.failed:
                result, done = self.ask("run", result, done)
                if done is not None:
                    self._dismiss()
        except WorkerLostError as loss:
            result = Result(case, loss.status, label=loss.label, message=str(loss))
            # A trial runs the CPU's kernels too, so those are tried alone first.
            try:
                result.call = self.ask("control", case, loss.label)
            except WorkerLostError:
                result.status = "cpu-fails"
            except RuntimeError:
                if not self._is_closed:
                    yield result
                raise
        if not self._is_closed:  # Or else it was we who killed the worker.
            yield result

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

    def catalogue(self) -> Catalogue:
        try:
            catalogue: Catalogue = self._seats[0].ask("catalogue")
        except WorkerLostError as loss:
            raise RuntimeError(f"cannot list the cases. {loss}") from None
        return catalogue

    def run(self, cases: list[Case], keep: Callable[[Result], None]) -> Iterator[Result]:
        """Yield each case's result as it arrives.

        `keep` gets it first, before the worker's next case, on a thread that Ctrl-C does not stop.
        """
        # The checks of one op and dtype share their samples, so one worker takes them all.
        batches = deque(list(batch) for _, batch in groupby(cases, key=lambda case: case[:2]))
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
