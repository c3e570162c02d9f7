"""The tables of the benchmark: which sides run which workloads."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from benchmarks.workloads import (
    Side,
    Sizes,
    Workload,
    decoding,
    graphs,
    kernels,
    models,
    products,
    ranks,
    runtimes,
)

MAPDEV = Side("mapdev", "mapdev")
CPU = Side("CPU")
CPU_KEEPING = Side("CPU, memory kept", keeps_memory=True)
OPENBLAS = Side("OpenBLAS", uses_numpy=True)
MAPDEV_COMPILED = Side("mapdev, compiled", "mapdev", compiles=True)
CPU_COMPILED = Side("CPU, compiled", compiles=True)
MAPCCL = Side("mapdev, mapccl", "mapdev", ranks=2)
GLOO = Side("CPU, Gloo", ranks=2)
_EXPORTER = ("onnx", "onnxscript")
ONNX_RUNTIME = Side("ONNX Runtime", runtime="onnxruntime", needs=_EXPORTER)
OPENVINO = Side("OpenVINO", runtime="openvino", needs=_EXPORTER)
LLAMA_CPP = Side("llama.cpp", runtime="llama_cpp", needs=("gguf", "torchao"))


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

    def with_installed_peers(self) -> "Suite":
        return replace(self, peers=tuple(side for side in self.peers if not side.missing))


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
    Suite(
        "runtimes",
        "Models, against inference runtimes",
        runtimes.published,
        MAPDEV_COMPILED,
        (ONNX_RUNTIME, OPENVINO),
        (MAPDEV,),
    ),
    Suite(
        "llama",
        "Text from a 360M Llama",
        decoding.llama,
        replace(MAPDEV_COMPILED, as_cuda=True),
        (LLAMA_CPP,),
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
