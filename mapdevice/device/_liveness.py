"""A graph's `check_input_liveness`: refuses a replay after a captured input has been freed."""

import weakref
from typing import Any

import torch

from mapdevice._torch_private import TorchDispatchMode, tree_flatten
from mapdevice.device._snapshots import memory_snapshot


class InputWatch(TorchDispatchMode):
    """Sees the ops of a capture, while it is entered."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._inputs: dict[int, tuple[weakref.ref[torch.UntypedStorage], str]] = {}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for it in tree_flatten((args, kwargs))[0]:
            if getattr(it, "is_mapdev", False) and it.layout == torch.strided and it.numel():
                storage, use = (
                    it.untyped_storage(),
                    f"one of size {list(it.shape)}, which {op} uses",
                )
                self._inputs.setdefault(storage.data_ptr(), (weakref.ref(storage), use))
        return op(*args, **kwargs or {})

    def forget_pool(self, pool: tuple[int, int]) -> None:
        """The graph keeps its own pool's memory."""
        spans = [
            range(it["address"], it["address"] + it["total_size"]) for it in memory_snapshot(pool)
        ]
        self._inputs = {
            at: it for at, it in self._inputs.items() if not any(at in span for span in spans)
        }

    def check(self) -> None:
        if dead := [use for storage, use in self._inputs.values() if storage() is None]:
            raise RuntimeError(
                f"mapdev graph replay detected {len(dead)} dead tensor(s), such as {dead[0]}. "
                "Keep every tensor from before the capture alive for as long as the graph."
            )
