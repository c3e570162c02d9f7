"""The allocator's state and history, in the format of PyTorch's memory viewer."""

import inspect
import os
import pickle
import sys
from collections.abc import Iterable
from typing import Any

from mapdevice import _C
from mapdevice.device._devices import Device

_CONTEXTS = [None, "state", "alloc", "all"]
_ACTIONS = ["alloc", "free_requested", "free_completed", "segment_alloc", "segment_free", "oom"]


def _check(name: str, value: Any, choices: list[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, and not {value!r}")


def record_memory_history(enabled: str | bool | None = "all", *args: Any, **kwargs: Any) -> None:
    """Keep tracebacks for live blocks ("state"), every action too ("all"), or nothing (None).

    As in CUDA, it applies to all devices, and a bool chooses the older list of arguments. Compile
    contexts, annotations and pinned memory are not recorded.
    """
    record: Any = _record_in_older_form if isinstance(enabled, bool) else _record
    record(enabled, *args, **kwargs)


def _record_in_older_form(
    enabled: bool,
    record_context: bool = True,
    trace_alloc_max_entries: int = 1,
    trace_alloc_record_context: bool = False,
    device: Device = None,
    record_context_cpp: bool = False,
    clear_history: bool = False,
    compile_context: bool = False,
    global_record_annotations: bool = False,
    skip_actions: Iterable[str] | None = None,
    record_pinned_host_memory: bool = False,
    record_cuda: bool = True,
) -> None:
    _record(
        "all" if enabled else None,
        context="alloc" if trace_alloc_record_context else "state" if record_context else None,
        stacks="all" if record_context_cpp else "python",
        max_entries=trace_alloc_max_entries,
        clear_history=clear_history,
        skip_actions=skip_actions,
        record_cuda=record_cuda,
    )


def _record(
    enabled: str | None = "all",
    context: str | None = "all",
    stacks: str = "all",
    max_entries: int = sys.maxsize,
    device: Device = None,
    clear_history: bool = False,
    compile_context: bool = False,
    global_record_annotations: bool = False,
    skip_actions: Iterable[str] | None = None,
    record_pinned_host_memory: bool = False,
    record_cuda: bool = True,
) -> None:
    _check("enabled", enabled, [None, "state", "all"])
    _check("context", context, _CONTEXTS)
    _check("stacks", stacks, ["python", "all"])
    skipped = set(skip_actions or ())
    for action in skipped:
        _check("An action", action, [*_ACTIONS, "snapshot"])
    if max_entries < 0:
        raise ValueError(f"max_entries must not be negative, and is {max_entries}")
    enabled = enabled if record_cuda else None
    level = _CONTEXTS.index(context) if enabled else 0
    _C.record_memory_history(
        enabled == "all", level, stacks == "all", max_entries, skipped, clear_history
    )


record_memory_history.__signature__ = inspect.signature(_record)  # type: ignore[attr-defined]


def snapshot(device: Device = None, augment_with_fx_traces: bool = False) -> dict[str, Any]:
    """Return the `segments` and the `device_traces` of all devices."""
    return _C.memory_snapshot(True)


def dump_snapshot(
    filename: str | os.PathLike[str] = "dump_snapshot.pickle", augment_with_fx_traces: bool = False
) -> None:
    """Write a snapshot to a file that the memory viewer opens."""
    contents = pickle.dumps(snapshot())
    with open(filename, "wb") as file:
        file.write(contents)


def memory_snapshot(
    mempool_id: tuple[int, int] | None = None, include_traces: bool = True
) -> list[dict[str, Any]]:
    """Return the segments of all devices, or those of one private pool, with their blocks."""
    segments = _C.memory_snapshot(False)["segments"]
    return [it for it in segments if mempool_id in (None, (0, 0), it["segment_pool_id"])]
