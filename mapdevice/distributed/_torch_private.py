"""Every private API and patch that mapccl needs, with the reason for each."""

import functools
from typing import Any

from torch.distributed import Backend, BackendConfig, ProcessGroup, distributed_c10d


def apply_patches() -> None:
    _patch_default_backends()


def _patch_default_backends() -> None:
    """Without a backend's name, PyTorch makes only the accelerator's and then labels it Gloo.

    CPU tensors would have no backend, and the group would not find its default one. And once any
    backend has been registered, a list such as "cpu:gloo" gets no default unless NCCL is in it.
    """
    original = distributed_c10d._new_process_group_helper

    @functools.wraps(original)
    def new_group(size: int, rank: int, members: Any, backend: str, *args: Any, **kw: Any) -> Any:
        if backend == Backend.UNDEFINED:
            backend = Backend("cpu:gloo,mapdev:mapccl")
        group, store = original(size, rank, members, backend, *args, **kw)
        if isinstance(group, ProcessGroup) and ":" in backend:
            backends = BackendConfig(Backend(backend)).get_device_backend_map().values()
            if "mapccl" in backends:
                group._set_default_backend(ProcessGroup.BackendType.CUSTOM)
            elif Backend.GLOO in backends and Backend.NCCL not in backends:
                group._set_default_backend(ProcessGroup.BackendType.GLOO)
        return group, store

    distributed_c10d._new_process_group_helper = new_group  # type: ignore[assignment]
