"""Every private API and patch that mapccl needs, with the reason for each."""

import functools
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
from torch.distributed import Backend, BackendConfig, ProcessGroup, distributed_c10d
from torch.nn.parallel import DistributedDataParallel

from mapdevice import _C
from mapdevice._imports import after_import

# The ops through which scaled_dot_product_attention reaches a vendor's kernel.
ATTENTION = "_scaled_dot_product_fused_attention_overrideable"
ATTENTION_BACKWARD = f"{ATTENTION}_backward"


def register_sharding(name: str, rule: Callable[..., list[list[Any]]]) -> None:
    """The public function of this name imports Dynamo, which may be what is importing DTensor.

    `rule` takes the mesh and the op's arguments. It lists ways to place the results and tensors.
    """
    from torch.distributed.tensor._ops import utils

    op = getattr(torch.ops.aten, name).default

    @utils.register_op_strategy(op)
    def strategy(call: Any) -> Any:
        mesh, results = call.get_mesh_from_args(), len(op._schema.returns)
        ways = rule(mesh, *call.args_schema)
        return utils.expand_to_full_mesh_op_strategy(mesh, call, ways, input_index=results)


def apply_patches() -> None:
    _patch_new_groups()
    _patch_barrier()
    _patch_timeouts()
    _patch_gloo_options()
    _patch_bfloat16_hooks()
    after_import("torch.distributed.pipelining.stage", _patch_pipeline_shapes)


def _patch_new_groups() -> None:
    """Without a backend's name, PyTorch makes only the accelerator's and then labels it Gloo.

    CPU tensors would have no backend, and the group would not find its default one. And once any
    backend has been registered, a list such as "cpu:gloo" gets no default unless NCCL is in it.
    """
    original = distributed_c10d._new_process_group_helper

    @functools.wraps(original)
    def new_group(size: int, rank: int, members: Any, backend: str, *args: Any, **kw: Any) -> Any:
        if backend == Backend.UNDEFINED:
            backend = Backend("cpu:gloo,mapdev:mapccl")
        listed = BackendConfig(Backend(backend)).get_device_backend_map() if ":" in backend else {}
        if listed.get("mapdev") == Backend.GLOO:  # Its send would abort the process.
            raise ValueError("Gloo cannot read mapdev tensors: use 'cpu:gloo,mapdev:mapccl'.")
        group, store = original(size, rank, members, backend, *args, **kw)
        if not isinstance(group, ProcessGroup):  # This rank is no member.
            return group, store
        if "mapccl" in listed.values():
            group._set_default_backend(ProcessGroup.BackendType.CUSTOM)
            if listed.get("cpu") == Backend.GLOO:
                gloo: Any = group._get_backend(torch.device("cpu"))
                name_members(gloo, members)
        elif Backend.GLOO in listed.values() and Backend.NCCL not in listed.values():
            group._set_default_backend(ProcessGroup.BackendType.GLOO)
        return group, store

    distributed_c10d._new_process_group_helper = new_group  # type: ignore[assignment]


def name_members(gloo: Any, members: list[int]) -> None:
    """The default group lists none, and then any Gloo but a process's first crashes in a split."""
    gloo.options.global_ranks_in_group = members or list(range(gloo.size()))


def _patch_barrier() -> None:
    """A group that has Gloo too gives it the barriers. NCCL's would wait for the current stream."""
    original: Any = ProcessGroup.barrier

    @functools.wraps(original)
    def barrier(group: ProcessGroup, *args: Any, **kw: Any) -> Any:
        options = kw.get("opts")
        blocks_in_gloo = options and not options.asyncOp and options.device == torch.device("cpu")
        if blocks_in_gloo and _serves_mapdev(group) and _C.is_initialized():
            torch.accelerator.current_stream().synchronize()
        return original(group, *args, **kw)

    ProcessGroup.barrier = barrier  # type: ignore[method-assign, assignment]


def _patch_timeouts() -> None:
    """Trainers shorten the timeout after the first step, by a function that knows NCCL and Gloo."""
    original = distributed_c10d._set_pg_timeout

    @functools.wraps(original)
    def set_timeout(timeout: timedelta, group: ProcessGroup | None = None) -> None:
        group = group or distributed_c10d._get_default_group()
        if isinstance(group, ProcessGroup) and _serves_mapdev(group):
            group.set_timeout(timeout)
        else:
            original(timeout, group)

    distributed_c10d._set_pg_timeout = set_timeout


def _serves_mapdev(group: ProcessGroup) -> bool:
    return torch.device("mapdev") in group._device_types


def _patch_gloo_options() -> None:
    """split_group copies the accelerator's options. Ours are Gloo's, which cannot be copied."""
    cls = torch.distributed.ProcessGroupGloo._Options  # type: ignore[attr-defined]

    def copy(options: Any, _memo: object) -> Any:
        twin = cls()
        for name in ("_devices", "_threads", "_timeout", "global_ranks_in_group", "group_name"):
            setattr(twin, name, getattr(options, name))
        return twin

    cls.__deepcopy__ = copy


def _patch_bfloat16_hooks() -> None:
    """DDP knows its bfloat16 hooks by name, and refuses them unless NCCL or XCCL is installed."""
    original: Any = DistributedDataParallel._check_comm_hook

    @functools.wraps(original)
    def check(model: DistributedDataParallel, hook: Any) -> None:
        if model.device_type == "mapdev" and callable(hook):
            hook = functools.partial(hook)
            hook.__name__ = "hook"
        original(model, hook)

    DistributedDataParallel._check_comm_hook = check  # type: ignore[method-assign]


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
