"""Threads and forks, which servers and data loaders bring to every device."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import torch
from torch.utils.data import DataLoader

from mapdevice_tools.conformance._checks.contract.feature import (
    Feature,
    delay,
    expect,
    expect_equal,
    filled,
    numbers,
)
from mapdevice_tools.conformance._checks.trial import AbsentError, MismatchError

_THREADS = 4
_FORK_SECONDS = 20

threads = Feature("threads", "05-autograd", lambda device: filled(1, device))


@threads.promise
def compute_at_once(device: torch.device) -> None:
    """Threads that allocate, compute and differentiate at once each get their own result."""

    def work(seed: int, device: torch.device | str) -> torch.Tensor:
        x, total = numbers(37, 67, seed=seed).to(device), torch.zeros(67, 19)
        for step in range(30):
            weight = numbers(67, 19, seed=100 * seed + step).to(device).requires_grad_()
            (gradient,) = torch.autograd.grad((x.mm(weight) * x.mm(weight)).sum(), weight)
            total += gradient.cpu()
        return total

    with ThreadPoolExecutor(_THREADS) as pool:
        results = list(pool.map(work, range(_THREADS), [device] * _THREADS))
    for seed, result in enumerate(results):
        expect_equal(result, work(seed, "cpu"), f"The result of thread {seed}", 1e-4)


@threads.promise
def share_the_default_stream(device: torch.device) -> None:
    """A thread sees the queued work of another, and a tensor outlives the thread that made it."""

    def produce() -> torch.Tensor:
        tensor = filled(1, device)
        delay(device)
        return tensor.add_(1)

    with ThreadPoolExecutor(1) as pool:
        tensor = pool.submit(produce).result()
    expect_equal(tensor * 3, 6, "A result from a thread that has ended")


def _require_fork(device: torch.device) -> None:
    if not hasattr(os, "fork"):
        raise AbsentError("This system cannot fork.")


forks = Feature("forks", "02-memory", _require_fork)


@forks.promise
def serve_a_data_loader(device: torch.device) -> None:
    """A DataLoader's forked workers run while the device is busy, and do not disturb it."""
    rows, total = numbers(12, 5), filled(0, device, 5)
    delay(device)
    options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": _FORK_SECONDS}
    for row in DataLoader(list(rows), batch_size=None, **options):  # type: ignore[arg-type]
        total.add_(row.to(device))
    expect_equal(total, rows.sum(0), "The sum of the batches")


@forks.promise
def work_or_refuse(device: torch.device) -> None:
    """In a forked child the device works or raises. It neither hangs nor gives wrong values."""
    tensor = filled(1, device, 5)
    delay(device)
    tensor.add_(1)
    if (child := os.fork()) == 0:
        is_wrong = False
        try:
            is_wrong = (tensor + tensor).tolist() != [4] * 5
        finally:
            os._exit(is_wrong)
    deadline = time.monotonic() + _FORK_SECONDS
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        if time.monotonic() > deadline:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            raise MismatchError("The child hangs.")
        time.sleep(0.01)
    status = os.waitstatus_to_exitcode(ended[1])
    expect(status == 0, "The child crashes." if status < 0 else "The child gets a wrong value.")
    expect_equal(tensor, 2, "The parent's tensor")
