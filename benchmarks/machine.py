"""What the cores can do at best: their FMA peak and their bandwidth to memory."""

import ctypes
import os
import platform
import re
import shlex
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy

from benchmarks.workloads import Workload

_TRIES = 15


@dataclass(frozen=True)
class Machine:
    processor: str
    threads: int
    flops: float  # In float32, each second.
    bandwidth: float  # Bytes read each second.

    @classmethod
    def measure(cls, threads: int) -> "Machine":
        loops = _build_loops()
        flops = _best_rate(loops.multiply_add, threads, elements=1024, count=5_000_000)
        elements = 2**27 // threads  # 512 MiB in all, far more than any cache holds.
        bandwidth = _best_rate(loops.read_memory, threads, elements, count=elements)
        return cls(_processor(), threads, flops, bandwidth)

    def share(self, workload: Workload, seconds: float) -> str:
        """How much of the scarcer resource a workload that took `seconds` used."""
        share, name = max(
            (workload.flops / seconds / self.flops, "FMA"),
            (workload.bytes / seconds / self.bandwidth, "memory"),
        )
        return f"{share:.0%} {name}" if share else ""


def _build_loops() -> ctypes.CDLL:
    native = "-mcpu=native" if platform.machine() == "aarch64" else "-march=native"
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    source = Path(__file__).with_suffix(".cpp")
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "machine.so")
        flags = ["-O2", native, "-ffp-contract=fast", "-shared", "-fPIC"]
        subprocess.run([*compiler, *flags, source, "-o", library], check=True)
        return ctypes.CDLL(str(library))


def _best_rate(loop: Any, threads: int, elements: int, count: int) -> float:
    loop.argtypes, loop.restype = [ctypes.c_void_p, ctypes.c_int64], ctypes.c_double
    buffers = [numpy.full(elements, 0.5, numpy.float32) for _ in range(threads)]
    rates = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(_TRIES):
            start = time.perf_counter()
            done: float = sum(pool.map(lambda buffer: loop(buffer.ctypes.data, count), buffers))
            rates.append(done / (time.perf_counter() - start))
    return max(rates)


def _processor() -> str:
    fields = dict(re.findall(r"^(.+?)\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    if "model name" not in fields or "cpu family" not in fields:
        return f"{platform.machine()}, part {fields.get('CPU part', 'unknown')}"
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"
