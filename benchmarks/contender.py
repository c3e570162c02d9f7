"""One side of a comparison, in a process of its own, or one for each rank.

Only so can the CPU backend be timed as installed: without mapdevice, and with malloc untouched.
"""

import ctypes
import gc
import importlib
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

import numpy
import torch
import torch.distributed as dist

from benchmarks.suites import SUITES
from benchmarks.workloads import Side, Sizes

T = TypeVar("T")


class Contender:
    def __init__(self, side: Side) -> None:
        spawn = multiprocessing.get_context("spawn")
        self._folder = tempfile.TemporaryDirectory()
        self._processes = [
            ProcessPoolExecutor(1, spawn, _start, (side, rank, self._folder.name))
            for rank in range(side.ranks)
        ]

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Every rank makes the call, and the first one's result is returned."""
        calls = [process.submit(function, *arguments) for process in self._processes]
        first, *_ = (call.result() for call in calls)
        return first

    def close(self) -> None:
        for process in self._processes:
            process.shutdown(cancel_futures=True)
        self._folder.cleanup()


# The rest runs in the contender's process.

_side: Side
_repeat: Callable[[], Any] | None = None


def _start(side: Side, rank: int, folder: str) -> None:
    global _side
    _side = side
    if side.device == "mapdev":
        os.environ["MAPDEV_CHECK"] = str(int(side.checks_hazards))
        device = importlib.import_module("mapdevice")
        if side.as_cuda:
            device.configure(as_cuda=True)
    if side.threads:
        torch.set_num_threads(side.threads)
    if side.ranks > 1:
        torch.set_num_threads(max(1, torch.get_num_threads() // side.ranks))
        dist.init_process_group(None, f"file://{folder}/store", world_size=side.ranks, rank=rank)
    if side.keeps_memory:
        trim_threshold, mmap_max = -1, -4  # From glibc's malloc.h.
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, -1)


def prepare(key: str, index: int, seed: int | None) -> numpy.ndarray:
    """Sets a suite's workload up, and returns its first result."""
    global _repeat
    _repeat = None
    gc.collect()
    suite = next(suite for suite in SUITES if suite.key == key)
    torch.manual_seed(0)
    _repeat = suite.workloads(Sizes(seed))[index].prepare(_side)
    result = torch.as_tensor(_repeat()).detach().cpu().float().numpy()
    _pause()
    return result


def take_turn(count: int) -> float:
    """The seconds for one of `count` repetitions."""
    assert _repeat is not None
    if _side.ranks > 1:
        dist.barrier()
    start = time.perf_counter()
    for _ in range(count):
        _repeat()
    torch.get_device_module(_side.device).synchronize()
    seconds = time.perf_counter() - start
    _pause()
    return seconds / count


def _pause() -> None:
    """Waits until this process's threads stop spinning, or they would slow the next side."""
    step = 0.005
    for _ in range(200):
        used = time.process_time()
        time.sleep(step)
        if time.process_time() - used < step / 10:
            return
