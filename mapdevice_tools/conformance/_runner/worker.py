"""A process that runs cases. The device may crash it or hang it at any moment."""

import ctypes
import faulthandler
import gc
import importlib
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from tqdm import tqdm

from mapdevice_tools.conformance._records import Settings

# A fork would inherit the threads and the device state of whatever called us.
_PROCESSES = multiprocessing.get_context("spawn")
START_SECONDS = 300


class _Beacon(ctypes.Structure):
    """Shared memory that says which trial is running. It outlives a crash."""

    _fields_ = (("count", ctypes.c_uint64), ("label", ctypes.c_char * 120))


class WorkerLostError(Exception):
    """The process died, or made no progress and was killed."""

    def __init__(self, status: str, label: str, message: str) -> None:
        super().__init__(message)
        self.status, self.label = status, label


class Worker:
    """The command's end of the process."""

    def __init__(self, settings: Settings, threads: int) -> None:
        self._device = settings.device
        self._folder = tempfile.TemporaryDirectory(prefix="mapdevice-")
        self._log = Path(self._folder.name, "log")
        self._log.touch()
        self._beacon = _PROCESSES.RawValue(_Beacon)
        self._pipe, theirs = _PROCESSES.Pipe()
        self._process = _PROCESSES.Process(
            target=_serve, args=(settings, threads, theirs, self._beacon, self._log)
        )
        self._process.start()
        theirs.close()
        assert self._process.pid
        self._group = self._process.pid
        self._is_ready = False

    def wait_until_ready(self) -> None:
        if self._is_ready:
            return
        try:
            problem = self._receive(START_SECONDS)
        except WorkerLostError as error:
            problem = str(error)
        if problem:
            raise RuntimeError(f"cannot test the device {self._device!r}: {problem}")
        self._is_ready = True

    def ask(self, request: str, *args: Any, timeout: float) -> Any:
        """Return the process's answer, unless one trial takes over `timeout` seconds."""
        self._beacon.label = b""
        os.truncate(self._log, 0)
        with suppress(OSError):  # If it is dead, receiving finds out how it died.
            self._pipe.send((request, args))
        return self._receive(timeout)

    def kill(self) -> None:
        """With any processes that the backend has started."""
        with suppress(OSError):
            os.killpg(self._group, signal.SIGKILL)
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.join()
        self._pipe.close()
        self._folder.cleanup()

    def _receive(self, timeout: float) -> Any:
        count, since = self._beacon.count, time.monotonic()
        while not self._pipe.poll(min(timeout / 4, 1)):
            if not self._process.is_alive():  # A child of its own may hold the pipe open.
                raise self._crash()
            if self._beacon.count != count:
                count, since = self._beacon.count, time.monotonic()
            elif time.monotonic() - since > timeout:
                self.kill()
                raise self._lost("hang", f"There is no result after {timeout:g} seconds.")
        try:
            return self._pipe.recv()
        except (EOFError, OSError):
            raise self._crash() from None

    def _crash(self) -> WorkerLostError:
        self._process.join(10)
        code = self._process.exitcode or 0
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return self._lost("crash", f"The process ends: {cause}.")

    def _lost(self, status: str, message: str) -> WorkerLostError:
        output = self._log.read_text(errors="replace").partition("Extension modules:")[0].strip()
        label = self._beacon.label.decode()
        return WorkerLostError(status, label, f"{message}\n{output[:1500]}".strip())


def _serve(settings: Settings, threads: int, pipe: Connection, beacon: _Beacon, log: Path) -> None:
    """The process's end: load the device, then answer requests."""
    os.setsid()  # A group of its own, which Ctrl-C does not reach and the command can kill.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    faulthandler.enable(all_threads=False)
    warnings.simplefilter("ignore")
    # Inductor makes progress bars, whose default lock is a semaphore that a kill would leak.
    tqdm.set_lock(threading.RLock())
    sys.path.append(os.getcwd())  # For --import.
    # Some trials take more threads than their share, which must not spin on another's core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

    def announce(label: str) -> None:
        beacon.count += 1
        beacon.label = label.encode()

    try:
        import torch

        # The test databases look for a backend when they load, so it comes first.
        for module in settings.imports:
            importlib.import_module(module)
        from mapdevice_tools.conformance._runner.judge import Judge

        torch.set_num_threads(threads)
        judge = Judge(settings, announce)
        judge.check_device()
        gc.freeze()  # The databases are millions of objects, which each collection would walk.
    except Exception as error:
        pipe.send(f"{type(error).__name__}: {str(error)[:600]}")
        return
    pipe.send(None)
    while True:
        request, args = pipe.recv()
        pipe.send(getattr(judge, request)(*args))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
