"""Writes the files that register ops with the dispatcher. A dense op goes in the file of the family
that has its front end or functor. `reuse`, `host` and `layouts` take the rest."""

import json
from collections import defaultdict

from codegen.op_list import DENSE, LAYOUTS
from codegen.plan import Op, Route
from codegen.schemas import load_schemas
from codegen.wrappers import front_end_declaration, wrapper, wrapper_name

BANNER = "// Generated from ops.yaml. Do not edit.\n"

# By file, the prefixes of the dispatch keys whose unlisted ops it hands to a fallback.
_UNLISTED = {
    "host": [DENSE.key_prefix],
    "layouts": [*(each.key_prefix for each in LAYOUTS.values() if each is not DENSE), "Quantized"],
}


def render(ops: list[Op]) -> dict[str, str]:
    files: dict[str, list[Op]] = defaultdict(list, {stem: [] for stem in _UNLISTED})
    for op in ops:
        files[_stem(op)].append(op)
    return {f"ops/{stem}.cpp": _render_file(stem, ops) for stem, ops in files.items()}


def _stem(op: Op) -> str:
    if op.entry.layout is not DENSE:
        return "layouts"
    if op.route is Route.FOREACH:
        return "optim"
    if op.route is Route.ABSENT:
        return "host"
    return op.source.parent.name if op.source else op.route.name.lower()


def _render_file(stem: str, ops: list[Op]) -> str:
    wrapped = [op for op in ops if op.route not in (Route.HOST, Route.ABSENT, Route.BOXED)]
    ours = [op for op in ops if op.route in (Route.FRONT_END, Route.DERIVED, Route.BOXED)]
    declarations = "".join(f"{line}\n" for line in dict.fromkeys(map(front_end_declaration, ours)))
    wrappers = "".join(f"{wrapper(op)}\n" for op in wrapped)
    unlisted = "".join(
        f"TORCH_LIBRARY_IMPL(_, {prefix}PrivateUse1, m) {{ m.fallback({_fallback(prefix)}); }}\n\n"
        for prefix in _UNLISTED.get(stem, [])
    )
    refusals = _render_refusals(ops) if stem == "layouts" else ""
    return (
        f"{BANNER}{_render_includes(stem, wrapped)}\n"
        f"namespace mapdev::ops {{\n\n{declarations}\nnamespace {{\n\n{wrappers}"
        f"{unlisted}{_render_impls(ops)}{refusals}"
        "}  // namespace\n}  // namespace mapdev::ops\n"
    )


def _render_includes(stem: str, ops: list[Op]) -> str:
    borrowing = [op for op in ops if op.structured or op.route in (Route.REUSE, Route.FOREACH)]
    theirs = {f"ATen/ops/{op.function.root_name}_native.h" for op in borrowing}
    theirs.add("torch/library.h")
    ours = ["ops/support/wrapper.h", "runtime/fallback.h"]
    ours += ["runtime/layouts.h"] * (stem == "layouts")
    if any(op.route is Route.FOREACH for op in ops):
        theirs.add("ATen/native/ForeachUtils.h")
        ours.insert(0, "ops/optim/foreach.h")
    lines = [f"#include <{name}>\n" for name in sorted(theirs)]
    return "".join([*lines, "\n", *(f'#include "{name}"\n' for name in ours)])


def _render_impls(ops: list[Op]) -> str:
    impls: dict[str, str] = defaultdict(str)
    for op in ops:
        prefix = op.entry.layout.key_prefix
        # A plain pointer lets ops of one signature share their boxing code; TORCH_FN would not.
        function = _fallback(prefix) if op.route is Route.HOST else f"&{wrapper_name(op)}"
        if op.route is Route.ABSENT:
            function = f"runtime::refusal({json.dumps(op.entry.reason, ensure_ascii=False)})"
        if op.route is Route.BOXED:
            function = f"torch::CppFunction::makeFromBoxedFunction<&{op.target}>()"
        impls[prefix] += f'  m.impl("{op.name}", {function});\n'
        # PyTorch derives such an op's gradient from the ops inside, so autograd must see those.
        if op.route in (Route.FRONT_END, Route.BOXED) and _is_built_from_others(op):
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
