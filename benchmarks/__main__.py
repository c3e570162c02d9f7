"""Prints the table in docs/performance.md."""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch

from benchmarks.timing import Workload, compare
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
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("text", nargs="?", default="", help="run only names that contain this")
    parser.add_argument("--rounds", type=int, default=15, help="turns for each side (default: 15)")
    options = parser.parse_args()
    chosen = {name: workload for name, workload in WORKLOADS.items() if options.text in name}
    if options.rounds < 1 or not (chosen or options.text in "queueing"):
        parser.error(f"give at least one round, and part of: {', '.join(WORKLOADS)}, queueing")

    print(
        f"{mapdev.get_device_name()}, torch {torch.__version__}, {torch.get_num_threads()} threads"
    )
    print(f"{'':<28}{'mapdev':>10} {'CPU':>10} {'ratio':>7}   quartiles")
    for name, workload in chosen.items():
        print(f"{name:<28}{compare(workload, options.rounds)}", flush=True)
    if options.text in "queueing":
        print(queueing())


if __name__ == "__main__":
    main()
