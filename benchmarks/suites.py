"""The tables of the benchmark: which sides run which workloads."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from benchmarks.workloads import Side, Sizes, Workload, graphs, kernels, models, products, ranks

MAPDEV = Side("mapdev", "mapdev")
CPU = Side("CPU")
CPU_KEEPING = Side("CPU, memory kept", keeps_memory=True)
OPENBLAS = Side("OpenBLAS", uses_numpy=True)
MAPDEV_COMPILED = Side("mapdev, compiled", "mapdev", compiles=True)
CPU_COMPILED = Side("CPU, compiled", compiles=True)
MAPCCL = Side("mapdev, mapccl", "mapdev", ranks=2)
GLOO = Side("CPU, Gloo", ranks=2)


@dataclass(frozen=True)
class Suite:
    key: str
    title: str
    workloads: Callable[[Sizes], list[Workload]]
    ours: Side
    # A ratio is the time of the fastest of these over ours.
    peers: tuple[Side, ...]
    # Timed and shown too. A summary counts the CPU with its memory kept as a peer.
    others: tuple[Side, ...] = ()

    @property
    def sides(self) -> tuple[Side, ...]:
        return (self.ours, *self.peers, *self.others)

    @property
    def strict_peers(self) -> tuple[Side, ...]:
        return (*self.peers, *(side for side in self.others if side.keeps_memory))


def _large(sizes: Sizes) -> list[Workload]:
    return [
        products.product(torch.float32, "square", "nn", sizes(1, 2048, 2048, 2048)),
        kernels.convolution(sizes(16, 128, 56, 56), torch.contiguous_format),
        kernels.convolution(sizes(16, 128, 56, 56), torch.channels_last),
    ]


SUITES = [
    Suite(
        "gemm",
        "Products in float32 and float64",
        products.full_precision,
        MAPDEV,
        (CPU, OPENBLAS),
    ),
    Suite("bfloat16", "Products in bfloat16", products.bfloat16, MAPDEV, (CPU,)),
    Suite(
        "halves",
        "Products in half precision",
        products.half_beside_single,
        MAPDEV,
        (Side("our float32", "mapdev"),),
    ),
    Suite("kernels", "Common kernels", kernels.common, MAPDEV, (CPU,), (CPU_KEEPING,)),
    Suite("tiny", "Ops on a few elements", kernels.tiny, MAPDEV, (CPU,)),
    Suite("eager", "Models, eager", models.whole, MAPDEV, (CPU,), (CPU_KEEPING,)),
    Suite(
        "compiled",
        "Models, compiled",
        models.whole,
        MAPDEV_COMPILED,
        (CPU_COMPILED,),
        (MAPDEV,),
    ),
    Suite("fusion", "Fusion", models.chain, MAPDEV_COMPILED, (MAPDEV,)),
    Suite(
        "graphs",
        "Graphs",
        graphs.small_ops,
        Side("mapdev, replayed", "mapdev", replays=True),
        (CPU,),
        (MAPDEV,),
    ),
    Suite(
        "checker",
        "Models under the hazard checker",
        lambda sizes: [it for it in models.whole(sizes) if "inference" not in it.name],
        Side("mapdev, checked", "mapdev", checks_hazards=True),
        (MAPDEV,),
    ),
    Suite(
        "threads",
        "Two threads",
        _large,
        Side("two threads", "mapdev", threads=2),
        (Side("one thread", "mapdev", threads=1),),
    ),
    Suite("collectives", "Collectives, two ranks", ranks.collectives, MAPCCL, (GLOO,)),
    Suite("ddp", "DDP, two ranks", ranks.training, MAPCCL, (GLOO,)),
]
