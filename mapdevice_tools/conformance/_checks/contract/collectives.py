"""torch.distributed, as far as a group of one process can show."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist
from torch import nn

from mapdevice_tools.conformance._checks.contract.feature import (
    Feature,
    delay,
    expect_equal,
    filled,
    numbers,
)


@contextmanager
def _group(device: torch.device) -> Iterator[None]:
    backend = dist.get_default_backend_for_device(device)
    dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
    try:
        yield
    finally:
        dist.destroy_process_group()


collectives = Feature("collectives", "16-collectives", dist.get_default_backend_for_device)


@collectives.promise
def keep_their_place(device: torch.device) -> None:
    """A collective follows the work queued before it, and what comes after its wait sees it."""
    with _group(device):
        source, gathered = filled(1, device), filled(0, device)
        delay(device)
        dist.all_gather([gathered], source.add_(1), async_op=True).wait()
        expect_equal(gathered * 3, 6, "What is computed from a gathered tensor")


@collectives.promise
def serve_data_parallel(device: torch.device) -> None:
    """DistributedDataParallel on one rank gives the gradients of the plain model."""
    reference, x = nn.Linear(5, 3), numbers(4, 5)
    layer = copy.deepcopy(reference).to(device)
    reference(x).sum().backward()
    with _group(device):
        model = nn.parallel.DistributedDataParallel(layer)
        model(x.to(device)).sum().backward()
        for ours, theirs in zip(layer.parameters(), reference.parameters(), strict=True):
            assert ours.grad is not None
            assert theirs.grad is not None
            expect_equal(ours.grad, theirs.grad, "A parameter's gradient", 1e-6)
