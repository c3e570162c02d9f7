"""Writes docs/reference/api.md from the public names of `mapdevice` and `torch.mapdev`.

Signatures are read from the source, where an annotation is the same under every Python.
"""

import ast
import inspect
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import mapdevice
from mapdevice import device
from mapdevice_tools import conformance

_INTRODUCTION = """\
<!-- Generated from the docstrings by `make pages`. Do not edit. -->
# Python API

`import mapdevice` registers the device `"mapdev"` and the module `torch.mapdev`, which mirrors
`torch.cuda`. [The device](device.md#torchmapdev) says where the two differ.

A parameter of the type `Device` takes a `torch.device`, a string such as `"mapdev:1"`, an index, or
`None` for the current device. A `Pool` is the pair of integers that `graph_pool_handle` returns.
"""

# The heading for the names of torch.mapdev that each file defines.
_TOPICS = {
    "_devices": "Devices",
    "amp": "Devices",
    "streams": "Streams and events",
    "memory": "Memory",
    "_pools": "Memory",
    "_snapshots": "Memory",
    "random": "Random numbers",
    "graphs": "Graphs",
    "_graphed_callables": "Graphs",
    "_debugging": "Debugging",
    "device": "Debugging",
}
# These have no Python source to hold a docstring.
_VALUES = {
    "HazardError": "What [the hazard checker](../run/debugging.md) raises. It is a `RuntimeError`.",
    "OutOfMemoryError": "The same class as `torch.OutOfMemoryError`.",
    "default_generators": "A tuple with the `torch.Generator` of each device.",
    "has_half": "`True`, since the device has float16.",
    "has_magma": "`False`, since the device does not use the MAGMA library.",
}


def render() -> str:
    topics: dict[str, list[str]] = {topic: [] for topic in _TOPICS.values()}
    values = ["| Name | Value |", "|---|---|"]
    for name in device.__all__:
        member = getattr(device, name)
        if name in _VALUES:
            values.append(f"| `{name}` | {_VALUES[name]} |")
        elif not inspect.ismodule(member):
            topics[_TOPICS[member.__module__.rpartition(".")[2]]] += _entry(name, member)

    parts = [_INTRODUCTION.rstrip(), *_module("mapdevice", mapdevice)]
    for topic, entries in topics.items():
        parts += [f"## torch.mapdev: {topic.lower()}", *entries]
    parts += ["## torch.mapdev: exceptions and values", "\n".join(values)]
    parts += _module("torch.mapdev.amp", device.amp)
    parts += _module("torch.mapdev.nvtx", device.nvtx)
    parts += _module(conformance.__name__, conformance)
    return "\n\n".join(parts) + "\n"


def _module(title: str, module: ModuleType) -> Iterator[str]:
    yield f"## {title}"
    for name in module.__all__:
        if (member := getattr(module, name)) is not getattr(device, name, None):
            yield from _entry(name, member)


def _entry(name: str, member: Any) -> Iterator[str]:
    yield f"### `{name}`"
    if member.__name__ != name:
        yield f"An older name for [`{member.__name__}`](#{member.__name__})."
        return
    (node,) = ast.parse(inspect.getsource(member)).body
    if isinstance(node, ast.FunctionDef):
        yield from (_signature(name, node), _docstring(node))
        return
    assert isinstance(node, ast.ClassDef)
    methods = {it.name: it for it in node.body if isinstance(it, ast.FunctionDef)}
    yield _signature(f"class {name}", methods.get("__init__") or methods["__new__"])
    yield _docstring(node)
    if node.bases:
        yield f"It also has the methods of `{ast.unparse(node.bases[0])}`."
    if public := [_method(it) for it in methods.values() if not it.name.startswith("_")]:
        yield "\n".join(public)


def _parameters(node: ast.FunctionDef) -> str:
    node.args.args = [it for it in node.args.args if it.arg not in ("self", "cls")]
    return ast.unparse(node.args).replace("=", " = ")


def _signature(name: str, node: ast.FunctionDef) -> str:
    result = f" -> {ast.unparse(node.returns)}" if node.returns and name == node.name else ""
    if any("contextmanager" in ast.unparse(it) for it in node.decorator_list):
        name, result = f"with {name}", ": ..."
    line = f"{name}({_parameters(node)}){result}"
    if len(line) > 80:
        # Commas inside brackets belong to one parameter's type.
        each = re.split(r", (?![^\[]*\])", _parameters(node))
        line = f"{name}(\n" + "".join(f"    {it},\n" for it in each) + f"){result}"
    return f"```python\n{line}\n```"


def _method(node: ast.FunctionDef) -> str:
    is_property = any(ast.unparse(it) == "property" for it in node.decorator_list)
    call = node.name if is_property else f"{node.name}({_parameters(node)})"
    return f"- `{call}`: {' '.join(_docstring(node).split())}"


def _docstring(node: ast.FunctionDef | ast.ClassDef) -> str:
    if not (text := ast.get_docstring(node)):
        raise ValueError(f"{node.name} is public, so give it a docstring for the API page")
    return text
