"""Memory, growth with the size of the work, and idling. Each figure comes from a new process."""

import contextlib
import re
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from benchmarks import networks
from benchmarks.contender import Contender
from benchmarks.networks import Model
from benchmarks.suites import CPU, MAPDEV
from benchmarks.workloads import Side, models

# Each model at a base size, then at ten times the batch or length, with the growth of its work.
# A GPT's attention grows with the square of the length, and is 2% of the work at the base size.
_GROWTHS: dict[str, tuple[Callable[..., Model], dict[tuple[int, ...], float]]] = {
    "GPT": (networks.gpt, {(4, 96): 1, (40, 96): 10, (4, 960): 12.1}),
    "ResNet-18": (networks.resnet18, {(8, 32): 1, (80, 32): 10}),
    "MLP": (networks.mlp, {(256, 1024): 1, (2560, 1024): 10}),
    "LSTM": (networks.lstm, {(16, 32, 256): 1, (160, 32, 256): 10, (16, 320, 256): 10}),
}


@dataclass(frozen=True)
class Cost:
    """Of a training step. Memory is resident, in bytes."""

    seconds: float
    peak: int
    # Before the model existed.
    start: int


@dataclass(frozen=True)
class Growth:
    name: str
    work: float
    ours: Cost
    base: Cost
    cpu: Cost


def measure_growth() -> Iterator[Growth]:
    for kind, (make, shapes) in _GROWTHS.items():
        base = None
        for shape, work in shapes.items():
            ours, cpu = (_in_new_process(side, partial(make, *shape)) for side in (MAPDEV, CPU))
            base = base or ours
            yield Growth(f"{kind}, {' x '.join(map(str, shape))}", work, ours, base, cpu)


def measure_idling() -> float:
    """The share of one core that a process uses after its device has finished its work."""
    with contextlib.closing(Contender(MAPDEV)) as contender:
        return contender.call(_idle)


def _in_new_process(side: Side, make: Callable[[], Model]) -> Cost:
    with contextlib.closing(Contender(side)) as contender:
        return contender.call(_train, make, side)


def _train(make: Callable[[], Model], side: Side) -> Cost:
    torch.optim.AdamW([torch.zeros(1)])  # Its first use imports much of PyTorch.
    start = _resident("VmRSS")
    step, times = models.training(make, side), []
    for _ in range(4):
        begin = time.perf_counter()
        step()
        torch.get_device_module(side.device).synchronize()
        times.append(time.perf_counter() - begin)
    return Cost(statistics.median(times[1:]), _resident("VmHWM"), start)


def _resident(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes)


def _idle() -> float:
    seconds = 2
    x = torch.randn(1024, 1024, device="mapdev", requires_grad=True)
    (x @ x).sum().backward()
    torch.get_device_module("mapdev").synchronize()
    used = time.process_time()
    time.sleep(seconds)
    return (time.process_time() - used) / seconds
