"""Writes the lines with which a wrapper spares a plain call its meta function."""

from torchgen.model import NativeFunction, SchemaKind

from codegen.plan import Op, Route


def attempt(op: Op) -> list[str]:
    """What comes before the meta function."""
    if op.shortcut:
        arguments = ", ".join(a.name for a in op.function.func.arguments.flat_all)
        return [f"if (auto out = ops::{op.shortcut}({arguments})) return std::move(*out);"]
    if not _is_bare_functor(op):
        return []
    inputs = tensor_inputs(op.function)
    condition, functor, scalars = f"shortcut.is_open({{{inputs}}})", op.target, ""
    if op.route is Route.FRONT_END:
        condition = f"is_plain_one(alpha) && {condition}"
        functor, scalars = op.target.title(), "alpha"
    arguments = f"kernel_for<struct {functor}>(), {{{inputs}}}, {{{scalars}}}"
    result = f"shortcut.run({arguments})"
    if op.function.func.kind() is SchemaKind.inplace:
        result = f"shortcut.run_in_place({arguments}), self"
    return ["static Shortcut shortcut;", f"if ({condition}) return {result};"]


def lesson(op: Op, iterator: str) -> list[str]:
    """What comes after a launch that took the long way."""
    call = f"shortcut.learn({{{tensor_inputs(op.function)}}}, {iterator});"
    return [call] if _is_bare_functor(op) else []


def tensor_inputs(f: NativeFunction) -> str:
    return ", ".join(a.name for a in f.func.arguments.flat_non_out if a.type.is_tensor_like())


def _is_bare_functor(op: Op) -> bool:
    """Whether the op is a functor of tensors alone, or becomes one when `alpha` is 1."""
    function = op.function.func
    if function.kind() is SchemaKind.out:
        return False
    if op.route is Route.FRONT_END:
        return bool(op.structured) and op.target in ("add", "sub")
    only_tensors = all(a.type.is_tensor_like() for a in function.arguments.flat_all)
    return op.route is Route.POINTWISE and only_tensors
