"""Capturing work once and replaying it: the graphs of torch.cuda.

torch.accelerator.Graph does the work, through csrc/runtime/graph.cpp.
"""

import contextlib
import os
from typing import Any, ClassVar, cast

import torch

from mapdevice import _C
from mapdevice.device import streams
from mapdevice.device._devices import current_device, init, synchronize
from mapdevice.device._liveness import InputWatch
from mapdevice.device._pools import MemPool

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
        self._inputs: InputWatch | None = None
        self._watching = contextlib.ExitStack()

    def capture_begin(
        self,
        pool: Pool | MemPool | None = None,
        capture_error_mode: str = "global",
        check_input_liveness: bool = False,
    ) -> None:
        """Begin on the current stream, which must not be the default one."""
        _begin(self, pool, capture_error_mode)
        self._inputs = self._watching.enter_context(InputWatch()) if check_input_liveness else None

    def capture_end(self) -> None:
        """End the capture, after which the graph can be replayed."""
        self._watching.close()
        super().capture_end()
        if self._inputs:
            self._inputs.forget_pool(self.pool())

    def replay(self) -> None:
        """Queue the captured work on the current stream."""
        if self._inputs:
            self._inputs.check()
        super().replay()

    def reset(self) -> None:
        """Discard the captured work."""
        self._watching.close()
        self._inputs = None
        super().reset()

    def pools(self) -> list[Pool]:
        """Return the memory pools that it holds, which is one."""
        return [self.pool()]

    def debug_dump(self, debug_path: str, *, verbose: bool = True) -> None:
        """Write the graph for Graphviz. There is one level of detail."""
        super().debug_dump(os.fspath(debug_path))

    def register_generator_state(self, generator: torch.Generator) -> None:
        """Check the generator. A capture finds those that it uses by itself."""
        if generator.device.type != "mapdev":
            raise RuntimeError(f"Expected a mapdev generator, but got one for {generator.device}")


def _begin(graph: torch.accelerator.Graph, pool: Pool | MemPool | None, mode: str) -> None:
    graph.graph_pool = pool.id if isinstance(pool, MemPool) else pool
    graph.capture_error_mode = cast(Any, mode)
    torch.accelerator.Graph.capture_begin(graph)


class graph:  # noqa: N801
    """Capture the work of a `with` block, on a stream of its own unless one is given.

    Annotations are for NVIDIA's tools, so `enable_annotations` has no effect.
    """

    # One stream for each device, since graphs share a pool's blocks only on the same stream.
    _streams: ClassVar[dict[int, torch.Stream]] = {}

    def __init__(
        self,
        cuda_graph: torch.accelerator.Graph,
        pool: Pool | MemPool | None = None,
        stream: torch.Stream | None = None,
        capture_error_mode: str = "global",
        enable_annotations: bool = False,
        check_input_liveness: bool = False,
    ) -> None:
        if check_input_liveness and not isinstance(cuda_graph, CUDAGraph):
            raise TypeError("check_input_liveness needs a torch.mapdev.CUDAGraph")
        if stream is None and (stream := self._streams.get(current_device())) is None:
            stream = self._streams[current_device()] = streams.Stream()
        self.cuda_graph, self.capture_stream = cuda_graph, stream
        self._pool, self._mode, self._checks = pool, capture_error_mode, check_input_liveness

    def __enter__(self) -> None:
        synchronize(self.capture_stream.device)
        # What the shared pool has cached is of no use to the graph's.
        torch.accelerator.empty_cache()
        with contextlib.ExitStack() as scope:
            scope.enter_context(streams.stream(self.capture_stream))
            if isinstance(self.cuda_graph, CUDAGraph):
                self.cuda_graph.capture_begin(self._pool, self._mode, self._checks)
            else:
                _begin(self.cuda_graph, self._pool, self._mode)
            self._scope = scope.pop_all()

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        with self._scope:
            if kind is None:
                self.cuda_graph.capture_end()
            else:
                self.cuda_graph.reset()  # Half a graph must not be replayed.
