"""Every private API and patch that mapccl needs, with the reason for each."""

import functools
from typing import Any

import torch
from torch.distributed import Backend, BackendConfig, ProcessGroup, distributed_c10d

from mapdevice._imports import after_import


def apply_patches() -> None:
    _patch_default_backends()
    _patch_gloo_options()
    after_import("torch.distributed.pipelining.stage", _patch_pipeline_shapes)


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


def _patch_gloo_options() -> None:
    """split_group copies the accelerator's options. Ours are Gloo's, which cannot be copied."""
    cls = torch.distributed.ProcessGroupGloo._Options

    def copy(options: Any, _memo: object) -> Any:
        twin = cls()
        for name in ("_devices", "_threads", "_timeout", "global_ranks_in_group", "group_name"):
            setattr(twin, name, getattr(options, name))
        return twin

    cls.__deepcopy__ = copy  # type: ignore[attr-defined]


def _patch_pipeline_shapes() -> None:
    """A stage finds its shapes by a run on unwritten tensors, which the checker would report.

    The stages' module has taken the original by now, so their buffers are still left unwritten.
    """
    from torch.distributed.pipelining import _utils

    original = _utils._make_tensor_from_meta

    @functools.wraps(original)
    def make_tensor(meta: Any, device: torch.device | str) -> torch.Tensor:
        tensor = original(meta, device)
        return tensor.zero_() if tensor.device.type == "mapdev" else tensor

    _utils._make_tensor_from_meta = make_tensor
