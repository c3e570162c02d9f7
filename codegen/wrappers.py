"""Writes the C++ function that the dispatcher calls for one op."""

from collections.abc import Sequence

from torchgen.api import meta, structured
from torchgen.api.translate import translate
from torchgen.api.types import (
    BaseCType,
    Binding,
    DispatcherSignature,
    Expr,
    MutRefCType,
    NamedCType,
    NativeSignature,
    tensorT,
)
from torchgen.context import native_function_manager
from torchgen.model import DeviceCheckType, NativeFunction, NativeFunctionsGroup, SchemaKind

from codegen import shortcuts
from codegen.foreach import ListOp
from codegen.op_list import DENSE
from codegen.plan import Op, Route

_VARIANTS = {
    SchemaKind.functional: "Functional",
    SchemaKind.inplace: "InPlace",
    SchemaKind.out: "Out",
}


def wrapper_name(op: Op) -> str:
    layout = "" if op.entry.layout is DENSE else f"{op.entry.layout.name}_"
    return f"wrap_{layout}{op.function.func.name.unambiguous_name()}"


def wrapper(op: Op) -> str:
    with native_function_manager(op.function):
        body = _structured_body(op, op.structured) if op.structured else _plain_body(op)
        lines = "".join(f"  {line}\n" for line in [*_prologue(op), *shortcuts.attempt(op), *body])
        return f"{_signature(op.function).defn(wrapper_name(op))} {{\n{lines}}}\n"


def front_end_declaration(op: Op) -> str:
    if op.route is Route.BOXED:
        return f"void {op.target}(const c10::OperatorHandle&, torch::jit::Stack*);"
    function = op.functional or op.function
    with native_function_manager(function):
        if not op.structured:
            return f"{_signature(function).defn(op.target)};"
        parameters = [binding.defn() for binding in structured.impl_arguments(op.structured)]
        if op.structured.out.structured_inherits:
            parameters.insert(0, "at::TensorIteratorBase& iter")
        declaration = f"void {op.target}({', '.join(parameters)});"
        if op.shortcut:
            arguments = ", ".join(a.defn() for a in _signature(function).arguments())
            return f"std::optional<at::Tensor> {op.shortcut}({arguments});\n{declaration}"
        return declaration


def _signature(f: NativeFunction) -> DispatcherSignature:
    # A real device sees only concrete sizes, and the dispatcher converts SymInt for us.
    return DispatcherSignature.from_schema(f.func, symint=False)


def _call(context: Sequence[Binding | Expr], parameters: Sequence[Binding]) -> str:
    return ", ".join(argument.expr for argument in translate(context, parameters))


def _prologue(op: Op) -> list[str]:
    """The device guard, and the check for mixed devices wherever CUDA has it."""
    arguments = op.function.func.arguments
    carriers = [a.name for a in arguments.flat_all if a.type.is_tensor_like()]
    if arguments.tensor_options:
        carriers.insert(0, "device")
    device = f"device_among({', '.join(carriers)})" if carriers else "-1"
    lines = [f'const runtime::OpScope scope("aten::{op.name}", {device});']

    checked = [a for a in (*arguments.flat_positional, *arguments.out) if a.type.is_tensor_like()]
    is_strict = op.function.device_check is DeviceCheckType.ExactSame
    if is_strict and checked[1:] and not op.entry.mixes_devices:
        lines.append("std::optional<at::Device> common;")
        lines += [
            f'c10::impl::check_and_update_common_device(common, {a.name}, "{op.name}", "{a.name}");'
            for a in checked
        ]
    return lines


def _dtype_check(op: Op, iterator: str | None = None) -> list[str]:
    """Checks the iterator's promoted dtype or, without one, that of the first tensor."""
    groups = op.entry.dtypes
    tensors = [a.name for a in op.function.func.arguments.flat_all if str(a.type) == "Tensor"]
    if not groups or "all" in groups or not (iterator or tensors):
        return []
    dtype = f"{iterator}.common_dtype()" if iterator else f"{tensors[0]}.scalar_type()"
    return [f'check_dtype("{op.function.func.name.name.base}", {dtype}, {_dtype_mask(groups)});']


def _dtype_mask(groups: set[str]) -> str:
    return " | ".join(f"k{group.title()}" for group in sorted(groups))


def _launch_functor(op: Op, iterator: str) -> str:
    arguments = op.function.func.arguments.flat_non_out
    scalars = ", ".join(f"at::Scalar({a.name})" for a in arguments if not a.type.is_tensor_like())
    return f"launch_pointwise<struct {op.target}>({iterator}, {{{scalars}}});"


def _launch_on_lists(op: Op, plan: ListOp) -> list[str]:
    arguments = [a.name for a in op.function.func.arguments.flat_all]
    if plan.unpacks_field:
        arguments[-1] = f"at::native::convert_tensor_to_scalar_list({arguments[-1]}, self.size())"
    fields = [f"kernel_for<struct {op.target}>", _dtype_mask(plan.dtypes), str(plan.inputs)]
    if plan.rounds_field:
        fields.append("/*rounds_field=*/true")
    return [
        f"constexpr ListOp op{{{', '.join(fields)}}};",
        f"return op(at::native::{plan.loop}, {', '.join(arguments)});",
    ]


def _given_outputs(f: NativeFunction) -> list[str]:
    return (
        ["self"] if f.func.kind() is SchemaKind.inplace else [a.name for a in f.func.arguments.out]
    )


def _return(values: Sequence[str]) -> list[str]:
    if not values:
        return []
    return [f"return {values[0]};" if len(values) == 1 else f"return {{{', '.join(values)}}};"]


def _structured_body(op: Op, group: NativeFunctionsGroup) -> list[str]:
    base = (
        f"at::native::structured_{op.target}"
        if op.route is Route.REUSE
        else f"at::meta::structured_{meta.name(group)}"
    )
    given = _given_outputs(op.function)
    variant = _VARIANTS[op.function.func.kind()]
    context: list[Binding | Expr] = list(_signature(op.function).arguments())
    lines = [f"Structured<{base}> op(Variant::{variant}, {{{', '.join(given)}}});"]

    meta_call = f"op.meta({_call(context, structured.meta_arguments(group))});"
    if precomputed := group.out.precomputed:
        lines.append(f"const auto computed = {meta_call}")
        for values in (*precomputed.replace.values(), precomputed.add):
            context += [
                Expr(f"computed.{a.name}", structured.argument_type(a, binds=a.name))
                for a in values
            ]
    else:
        lines.append(meta_call)

    # Indexing builds its iterator with no promotion, so it has no common dtype.
    iterates = group.out.structured_inherits is not None
    lines += _dtype_check(op, "op" if iterates and not precomputed else None)

    outputs = structured.out_arguments(group)
    context += [
        Expr(f"op.maybe_get_output({i})", NamedCType(out.name, MutRefCType(BaseCType(tensorT))))
        for i, out in enumerate(outputs)
    ]
    arguments = _call(context, structured.impl_arguments(group))
    if op.route is Route.POINTWISE:
        lines.append(_launch_functor(op, "op"))
    elif op.route is Route.REUSE:
        lines.append(f"op.impl({arguments});")
    else:
        lines.append(f"ops::{op.target}({'op, ' if iterates else ''}{arguments});")
    lines += shortcuts.lesson(op, "op")

    results = [f"op.outputs.finish({i})" for i in range(len(outputs))]
    return lines + (
        [f"{result};" for result in results] + _return(given) if given else _return(results)
    )


def _plain_body(op: Op) -> list[str]:
    f = op.function
    context = _signature(f).arguments()
    given = _given_outputs(f)
    if op.route is Route.POINTWISE:
        inputs = shortcuts.tensor_inputs(f)
        result = (op.entry.result or "promoted").title()
        out = given[0] if given else "at::Tensor()"
        return [
            f"const PointwiseIterator iter(Result::{result}, {out}, {{{inputs}}});",
            *_dtype_check(op, "iter"),
            _launch_functor(op, "iter"),
            *shortcuts.lesson(op, "iter"),
            *_return(given or ["iter.output()"]),
        ]

    lines = _dtype_check(op)
    if op.list_op:
        return lines + _launch_on_lists(op, op.list_op)
    if op.route is Route.REUSE:
        parameters = NativeSignature(f.func, symint="_symint" in op.target).arguments()
        return [*lines, f"return at::native::{op.target}({_call(context, parameters)});"]
    if op.route is Route.FRONT_END:
        return [*lines, f"return ops::{op.target}({', '.join(a.name for a in context)});"]

    assert op.functional is not None
    arguments = ", ".join(a.name for a in _signature(op.functional).arguments())
    lines.append(f"const auto computed = ops::{op.target}({arguments});")
    if f.func.kind() is SchemaKind.inplace:
        return [*lines, "return self.copy_(computed);"]
    for i, out in enumerate(given):
        lines.append(
            f"copy_result({out}, {f'std::get<{i}>(computed)' if given[1:] else 'computed'});"
        )
    return lines + _return(given if f.func.returns else [])
