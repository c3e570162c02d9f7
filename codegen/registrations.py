"""Writes the files that register ops with the dispatcher: one for each family of dense ops, and
one for all the other layouts."""

from collections import defaultdict

from codegen.op_list import DENSE, LAYOUTS
from codegen.plan import Op, Route
from codegen.schemas import load_schemas
from codegen.wrappers import front_end_declaration, wrapper, wrapper_name

BANNER = "// Generated from ops.yaml. Do not edit.\n"

# By family, the prefixes of the dispatch keys whose unlisted ops it hands to a fallback.
_UNLISTED = {
    "host": [DENSE.key_prefix],
    "layouts": [*(each.key_prefix for each in LAYOUTS.values() if each is not DENSE), "Quantized"],
}


def render(ops: list[Op]) -> dict[str, str]:
    families: dict[str, list[Op]] = defaultdict(list, {family: [] for family in _UNLISTED})
    for op in ops:
        families[_family(op)].append(op)
    return {f"ops/{family}.cpp": _render_family(family, ops) for family, ops in families.items()}


def _family(op: Op) -> str:
    if op.entry.layout is not DENSE:
        return "layouts"
    return op.source.parent.name if op.source else op.route.name.lower()


def _render_family(family: str, ops: list[Op]) -> str:
    wrapped = [op for op in ops if op.route is not Route.HOST]
    borrowed = {op.function.root_name for op in wrapped if op.structured or op.route is Route.REUSE}
    includes = "".join(f"#include <ATen/ops/{name}_native.h>\n" for name in sorted(borrowed))
    ours = [op for op in ops if op.route in (Route.FRONT_END, Route.DERIVED)]
    declarations = "".join(f"{line}\n" for line in dict.fromkeys(map(front_end_declaration, ours)))
    wrappers = "".join(f"{wrapper(op)}\n" for op in wrapped)
    unlisted = "".join(
        f"TORCH_LIBRARY_IMPL(_, {prefix}PrivateUse1, m) {{ m.fallback({_fallback(prefix)}); }}\n\n"
        for prefix in _UNLISTED.get(family, [])
    )
    fallback_header = "layouts" if family == "layouts" else "fallback"
    refusals = _render_refusals(ops) if family == "layouts" else ""
    return (
        f"{BANNER}{includes}#include <torch/library.h>\n\n"
        f'#include "ops/support/wrapper.h"\n#include "runtime/{fallback_header}.h"\n\n'
        f"namespace mapdev::ops {{\n\n{declarations}\nnamespace {{\n\n{wrappers}"
        f"{unlisted}{_render_libraries(ops)}{refusals}"
        "}  // namespace\n}  // namespace mapdev::ops\n"
    )


def _render_libraries(ops: list[Op]) -> str:
    impls: dict[str, str] = defaultdict(str)
    for op in ops:
        prefix = op.entry.layout.key_prefix
        # A plain pointer lets ops of one signature share their boxing code; TORCH_FN would not.
        function = _fallback(prefix) if op.route is Route.HOST else f"&{wrapper_name(op)}"
        impls[prefix] += f'  m.impl("{op.name}", {function});\n'
        # PyTorch derives such an op's gradient from the ops inside, so autograd must see those.
        if op.route is Route.FRONT_END and _is_built_from_others(op):
            impls["Autograd"] += f'  m.impl("{op.name}", {function});\n'
    return "".join(
        f"TORCH_LIBRARY_IMPL(aten, {prefix}PrivateUse1, m) {{\n{lines}}}\n\n"
        for prefix, lines in impls.items()
    )


def _is_built_from_others(op: Op) -> bool:
    has_kernel = load_schemas().has_backend_kernel(op.function, op.entry.layout)
    is_dense = op.entry.layout is DENSE
    return is_dense and op.function.has_composite_implicit_autograd_kernel and not has_kernel


def _render_refusals(ops: list[Op]) -> str:
    """For compressed tensors these ops would run their meta function and never reach the fallback,
    with an error that does not name them."""
    layout = LAYOUTS["sparse_compressed"]
    listed = {op.name for op in ops if op.entry.layout is layout}
    unsupported = load_schemas().structured_without_kernel(layout)
    names = "".join(f'    "{name}",\n' for name in unsupported if name not in listed)
    return f"""\
constexpr const char* kRefused[] = {{
{names}}};

TORCH_LIBRARY_IMPL(aten, {layout.key_prefix}PrivateUse1, m) {{
  for (const char* name : kRefused) {{
    m.impl(name, torch::CppFunction::makeFromBoxedFunction<&runtime::refuse_layout>());
  }}
}}

"""


def _fallback(key_prefix: str) -> str:
    function = "layout_fallback" if key_prefix else "host_fallback"
    return f"torch::CppFunction::makeFromBoxedFunction<&runtime::{function}>()"
