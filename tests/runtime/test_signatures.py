"""Whatever call torch.cuda takes, its namesake in torch.mapdev takes too, with the same meaning."""

import inspect
from inspect import Parameter

import pytest
import torch
from torch import mapdev

from mapdevice.device import _snapshots
from support import ROOT

MODULES = {"": (torch.cuda, mapdev)} | {
    f"{name}.": (getattr(torch.cuda, name), getattr(mapdev, name))
    for name in ("amp", "graphs", "memory", "nvtx", "random", "streams")
}
DOCUMENTED_PRIVATE = {"_record_memory_history", "_snapshot", "_dump_snapshot"}
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def constructor(cls):
    """Without `self`. Its arguments pass through both methods, and the one in Python decides."""
    methods = [vars(base).get(name) for base in cls.__mro__ for name in ("__new__", "__init__")]
    functions = filter(inspect.isfunction, (getattr(it, "__func__", it) for it in methods))
    return next((inspect.unwrap(it).__get__(cls) for it in functions), None)


def namesakes():
    yield (
        "memory._record_memory_history(bool)",
        (
            torch.cuda.memory._record_memory_history_legacy,
            _snapshots._record_in_older_form,
        ),
    )
    for prefix, (their_module, our_module) in MODULES.items():
        for name in {*our_module.__all__, *DOCUMENTED_PRIVATE}:
            theirs, ours = getattr(their_module, name, None), getattr(our_module, name, None)
            if inspect.isfunction(theirs) and ours:
                yield prefix + name, (theirs, ours)
            elif inspect.isclass(theirs) and constructor(theirs):
                yield prefix + name, (constructor(theirs), constructor(ours))
                for method, it in inspect.getmembers(theirs, inspect.isroutine):
                    if not method.startswith("_") and hasattr(it, "__code__"):
                        own = mapdev.streams.InterprocessEvent if name == "Event" else ours
                        yield f"{name}.{method}", (it, getattr(own, method, None))


NAMESAKES = dict(sorted(namesakes(), key=lambda it: it[0]))


@pytest.mark.parametrize("name", NAMESAKES)
def test_a_namesake_has_the_same_parameters(name):
    theirs, ours = NAMESAKES[name]
    if ours is None:
        assert f"`{name.rpartition('.')[2]}`" in (ROOT / "docs/reference/device.md").read_text()
        return
    wanted = [it for it in inspect.signature(theirs).parameters.values() if it.name != "self"]
    if not wanted or name == "Event.wait":  # It is in C, so only a call can tell.
        return
    given = [it for it in inspect.signature(ours).parameters.values() if it.name != "self"]
    for place, parameter in enumerate(it for it in wanted if it.kind not in VARIADIC):
        assert place < len(given), parameter
        assert (given[place].name, given[place].kind) == (parameter.name, parameter.kind)
        assert given[place].default == (
            "mapdev" if parameter.default == "cuda" else parameter.default
        )
    extra = given[len(wanted) :]
    assert all(it.default is not it.empty or it.kind in VARIADIC for it in extra)


def test_classes_and_their_methods_are_among_them():
    expected = {"CUDAGraph.debug_dump", "Event.record", "Stream", "amp.GradScaler", "nvtx.range"}
    assert expected <= NAMESAKES.keys()


def test_streams_and_events_take_their_keywords():
    stream, (start, end) = mapdev.Stream(), (mapdev.Event(enable_timing=True) for _ in range(2))
    start.record(stream=stream)
    start.wait(stream=stream)
    stream.wait_stream(stream=mapdev.current_stream())
    stream.record_event(event=end).synchronize()
    assert start.elapsed_time(end_event=end) >= 0
