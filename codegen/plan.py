"""Decides, for each form of each listed op, what its wrapper will call."""

from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from torchgen.api import cpp
from torchgen.model import NativeFunction, NativeFunctionsGroup, SchemaKind

from codegen.foreach import ListOp, plan_list_op
from codegen.op_list import DENSE, Entry, Layout, Word
from codegen.schemas import Schemas, load_schemas
from codegen.sources import Sources


class Route(Enum):
    HOST = auto()  # The counted fallback.
    ABSENT = auto()  # An error that gives the entry's reason.
    REUSE = auto()  # PyTorch's own device-independent front end.
    FRONT_END = auto()  # A function of the op's name in csrc/ops.
    BOXED = auto()  # A function in csrc/ops that takes any op's arguments, on a stack.
    DERIVED = auto()  # The front end of the functional form, then a copy.
    POINTWISE = auto()  # The functor, with the schema's scalars as its fields.
    FOREACH = auto()  # The functor over lists of tensors, or else PyTorch's loop over them.


@dataclass(frozen=True)
class Op:
    entry: Entry
    function: NativeFunction
    structured: NativeFunctionsGroup | None
    route: Route
    target: str = ""  # The function or functor that the route leads to.
    source: Path | None = None  # Our file that defines it.
    functional: NativeFunction | None = None  # What a derived form is derived from.
    list_op: ListOp | None = None  # How a foreach op launches its functor.
    shortcut: str = ""  # A front end that is tried before the meta function, and may decline.

    @property
    def name(self) -> str:
        return str(self.function.func.name)


def plan_ops(entries: list[Entry], sources: Sources) -> list[Op]:
    schemas = load_schemas()
    claimed: dict[tuple[str, Layout], Word] = {}
    ops = []
    for entry in entries:
        named = _look_up(entry, schemas)
        _check_kernels(entry, sources)
        for function in schemas.forms(named, entry.layout):
            name = str(function.func.name)
            if first := claimed.get((name, entry.layout)):
                entry.op.reject(f"{name} is already decided by {first.text!r} at {first.place}.")
            claimed[name, entry.layout] = entry.op
            ops.append(_plan(entry, function, schemas, sources, entries))
    return ops


def _look_up(entry: Entry, schemas: Schemas) -> NativeFunction:
    function: NativeFunction | None = schemas.functions.get(entry.op.text.removeprefix("aten::"))
    if function is None:
        overloads = [name for name in schemas.functions if name.startswith(f"{entry.op.text}.")]
        if overloads:
            entry.op.reject(f"{entry.op.text} needs an overload: {', '.join(overloads)}.")
        entry.op.reject_unknown("op", schemas.functions)
    if entry.tier == "host":  # A few composites read their tensors on the host, and must run there.
        return function
    derives_gradient = function.has_composite_implicit_autograd_kernel
    has_kernel = schemas.has_backend_kernel(function, entry.layout)
    if derives_gradient and not has_kernel and entry.tier not in ("runtime", "composite"):
        entry.op.reject(
            f"PyTorch builds {entry.op.text} and its gradient from other ops, and a kernel would "
            "remove that gradient. List those ops instead."
        )
    return function


def _check_kernels(entry: Entry, sources: Sources) -> None:
    known = sources.kernels.keys() | sources.functors.keys()
    for kernel in entry.kernels:
        if kernel.text not in known:
            kernel.reject_unknown(
                "kernel",
                sorted(known),
                f" Define `struct {kernel.text}` in csrc/kernels/pointwise, or "
                f"`void run(const {kernel.text}&, Operands)` in another folder of csrc/kernels.",
            )


def _plan(
    entry: Entry, f: NativeFunction, schemas: Schemas, sources: Sources, entries: list[Entry]
) -> Op:
    structured = None if entry.own_checks else schemas.structured_group(f, entry.layout)
    if entry.tier == "host":
        return Op(entry, f, structured, Route.HOST)
    if entry.tier == "absent":
        return Op(entry, f, structured, Route.ABSENT)
    if entry.boxed:
        if entry.boxed.text not in sources.front_ends:
            entry.boxed.reject_unknown("front end", sorted(sources.front_ends))
        return Op(
            entry, f, None, Route.BOXED, entry.boxed.text, sources.front_ends[entry.boxed.text]
        )
    if entry.reuse and (shared := schemas.shared_kernel(f, entry.layout)):
        return Op(entry, f, structured, Route.REUSE, shared)
    # For other layouts PyTorch often shares every form but out=, which then needs a front end.
    is_dense = entry.layout is DENSE
    if entry.reuse and is_dense:
        entry.op.reject(f"the CPU and CUDA share no front end for {f.func.name} to reuse.")

    # All forms of a structured op share one front end.
    name = cpp.name((structured.functional if structured else f).func) + entry.suffix
    if source := sources.front_ends.get(name):
        is_quick = structured and f is structured.functional and is_dense
        shortcut = (
            f"{name}_shortcut" if is_quick and f"{name}_shortcut" in sources.front_ends else ""
        )
        return Op(entry, f, structured, Route.FRONT_END, name, source, shortcut=shortcut)
    group = schemas.group(f)
    if is_dense and group and f.func.kind() in (SchemaKind.out, SchemaKind.inplace):
        functional = cpp.name(group.functional.func)
        if source := sources.front_ends.get(functional):
            return Op(entry, f, None, Route.DERIVED, functional, source, group.functional)
    functor = entry.kernels[0].text if len(entry.kernels) == 1 else ""
    if is_dense and (source := sources.functors.get(functor)):
        if _is_plain_pointwise(f, structured):
            return Op(entry, f, structured, Route.POINTWISE, functor, source)
        if name.startswith("_foreach_") and (inputs := sources.functor_inputs.get(functor)):
            list_op = plan_list_op(entry, f, inputs, entries)
            return Op(entry, f, None, Route.FOREACH, functor, source, list_op=list_op)
    entry.op.reject(f"{f.func.name} has no front end. Define `{name}` in a folder of csrc/ops.")


def _is_plain_pointwise(f: NativeFunction, structured: NativeFunctionsGroup | None) -> bool:
    if structured and not structured.out.structured_inherits:
        return False
    types = {str(argument.type) for argument in f.func.arguments.flat_non_out}
    return types <= {"Tensor", "Scalar", "float", "int", "bool"} and len(f.func.returns) == 1
