"""Capturing work once and replaying it: the graphs of torch.cuda.

torch.accelerator.Graph does the work, through csrc/runtime/graph.cpp.
"""

import contextlib
from typing import Any, ClassVar, cast

import torch

from mapdevice import _C
from mapdevice.device import streams
from mapdevice.device._devices import current_device, init, synchronize

__all__ = ["CUDAGraph", "graph", "graph_pool_handle", "is_current_stream_capturing"]

Pool = tuple[int, int]


def is_current_stream_capturing() -> bool:
    """Return whether work on the current stream goes into a graph."""
    return _C.is_capturing()


def graph_pool_handle() -> Pool:
    """Return a new memory pool, for graphs that are to share one."""
    return 0, _C.new_pool_id()


class CUDAGraph(torch.accelerator.Graph):
    """A graph of mapdev's kernels. It has CUDA's name, so that code needs no other."""

    def __new__(cls, keep_graph: bool = False) -> "CUDAGraph":
        return super().__new__(cls, keep_graph)

    def __init__(self, keep_graph: bool = False) -> None:
        init()
        super().__init__(keep_graph)

    def capture_begin(self, pool: Pool | None = None, capture_error_mode: str = "global") -> None:
        """Begin on the current stream, which must not be the default one."""
        _begin(self, pool, capture_error_mode)

    def register_generator_state(self, generator: torch.Generator) -> None:
        """Check the generator. A capture finds those that it uses by itself."""
        if generator.device.type != "mapdev":
            raise RuntimeError(f"Expected a mapdev generator, but got one for {generator.device}")


def _begin(graph: torch.accelerator.Graph, pool: Pool | None, mode: str) -> None:
    graph.graph_pool, graph.capture_error_mode = pool, cast(Any, mode)
    torch.accelerator.Graph.capture_begin(graph)


class graph:  # noqa: N801
    """Capture the work of a `with` block, on a stream of its own unless one is given."""

    # One stream for each device, since graphs share a pool's blocks only on the same stream.
    _streams: ClassVar[dict[int, torch.Stream]] = {}

    def __init__(
        self,
        cuda_graph: torch.accelerator.Graph,
        pool: Pool | None = None,
        stream: torch.Stream | None = None,
        capture_error_mode: str = "global",
        enable_annotations: bool = False,
        check_input_liveness: bool = False,
    ) -> None:
        if enable_annotations or check_input_liveness:
            raise NotImplementedError("mapdev has no enable_annotations or check_input_liveness")
        if stream is None and (stream := self._streams.get(current_device())) is None:
            stream = self._streams[current_device()] = streams.Stream()
        self.cuda_graph, self.capture_stream = cuda_graph, stream
        self._pool, self._mode = pool, capture_error_mode

    def __enter__(self) -> None:
        synchronize(self.capture_stream.device)
        # What the shared pool has cached is of no use to the graph's.
        torch.accelerator.empty_cache()
        with contextlib.ExitStack() as scope:
            scope.enter_context(streams.stream(self.capture_stream))
            _begin(self.cuda_graph, self._pool, self._mode)
            self._scope = scope.pop_all()

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        with self._scope:
            if kind is None:
                self.cuda_graph.capture_end()
            else:
                self.cuda_graph.reset()  # Half a graph must not be replayed.
