"""What several ranks do together: large collectives, and a step of data-parallel training."""

from collections.abc import Callable
from functools import partial

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from benchmarks import networks
from benchmarks.networks import Model
from benchmarks.workloads import Side, Sizes, Workload, models

_CALLS: dict[str, Callable[[Tensor, Tensor], object]] = {
    "all-reduce": lambda whole, _: dist.all_reduce(whole),
    "broadcast": lambda whole, _: dist.broadcast(whole, 1),
    "all-gather": dist.all_gather_single,
    "reduce-scatter": lambda whole, part: dist.reduce_scatter_single(part, whole),
}


def _collective(name: str, count: int, side: Side) -> Callable[[], Tensor]:
    torch.manual_seed(dist.get_rank())
    whole, part = (torch.randn(n).to(side.device) for n in (count, count // side.ranks))

    def repeat() -> Tensor:
        _CALLS[name](whole, part)
        return part if name == "reduce-scatter" else whole

    return repeat


def collectives(sizes: Sizes) -> list[Workload]:
    (mebibytes,) = sizes(64)
    return [
        Workload(f"{name}, {mebibytes} MiB", partial(_collective, name, mebibytes * 2**18))
        for name in _CALLS
    ]


def _replica(make: Callable[..., Model], shape: list[int], device: str) -> Model:
    torch.manual_seed(dist.get_rank())  # Inputs differ, and DDP broadcasts the first's weights.
    model = make(*shape)
    return Model(DistributedDataParallel(model.module.to(device)), model.input)


def training(sizes: Sizes) -> list[Workload]:
    def workload(kind: str, make: Callable[..., Model], shape: list[int]) -> Workload:
        def prepare(side: Side) -> Callable[[], Tensor]:
            return models.training(partial(_replica, make, shape, side.device), side)

        return Workload(f"{kind}, {' x '.join(map(str, shape))} each", prepare, tolerance=2e-2)

    return [
        workload("GPT", networks.gpt, sizes(4, 96)),
        workload("ResNet-18", networks.resnet18, sizes(16, 32)),
        workload("MLP", networks.mlp, sizes(128, 1024)),
    ]
