"""Prints the table in docs/performance.md."""

import itertools
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch

from benchmarks.timing import Workload, parse_options, print_table
from examples.train_gpt import GPT, Trainer, make_batches
from mapdevice import device as mapdev


def tiny_add(device: str) -> Callable[[], torch.Tensor]:
    x = torch.ones(1, device=device)
    return lambda: x + x


def product(size: int, dtype: torch.dtype, device: str) -> Callable[[], torch.Tensor]:
    torch.manual_seed(0)
    a, b = torch.randn(2, size, size, dtype=dtype).to(device)
    return lambda: torch.mm(a, b)


def training_step(device: str) -> Callable[[], torch.Tensor]:
    torch.manual_seed(0)
    trainer = Trainer(GPT(), device)
    batches = itertools.cycle(make_batches(8).to(device))
    return lambda: trainer.step(next(batches))


WORKLOADS: dict[str, Workload] = {
    "launch: add, one element": tiny_add,
    "mm float32 256": partial(product, 256, torch.float32),
    "mm float32 1024": partial(product, 1024, torch.float32),
    "mm float32 2048": partial(product, 2048, torch.float32),
    "mm float64 1024": partial(product, 1024, torch.float64),
    "mm bfloat16 256": partial(product, 256, torch.bfloat16),
    "mm float16 256": partial(product, 256, torch.float16),
    "training step of the demo": training_step,
}


def queueing() -> str:
    """How far ahead of the device the host can run."""
    a = torch.randn(2048, 2048).to("mapdev")
    shares = []
    for _ in range(3):
        start = time.perf_counter()
        for _ in range(50):
            torch.mm(a, a)
        queued = time.perf_counter() - start
        mapdev.synchronize()
        shares.append(queued / (time.perf_counter() - start))
    return (
        f"Queuing 50 products of 2048 x 2048 takes {statistics.median(shares):.3%} of the time "
        "until they finish."
    )


def main() -> None:
    options = parse_options("python -m benchmarks", __doc__, [*WORKLOADS, "queueing"])
    print_table(WORKLOADS, ("mapdev", "cpu"), options)
    if options.text in "queueing":
        print(queueing())


if __name__ == "__main__":
    main()
