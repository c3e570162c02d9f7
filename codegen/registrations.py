"""Writes the files that register ops with the dispatcher, one for each family."""

from collections import defaultdict

from codegen.plan import Op, Route
from codegen.wrappers import front_end_declaration, wrapper, wrapper_name

BANNER = "// Generated from ops.yaml. Do not edit.\n"
_FALLBACK = "torch::CppFunction::makeFromBoxedFunction<&runtime::host_fallback>()"


def render(ops: list[Op]) -> dict[str, str]:
    families: dict[str, list[Op]] = defaultdict(list, host=[])
    for op in ops:
        families[op.source.parent.name if op.source else op.route.name.lower()].append(op)
    return {f"ops/{family}.cpp": _render_family(family, ops) for family, ops in families.items()}


def _render_family(family: str, ops: list[Op]) -> str:
    wrapped = [op for op in ops if op.route is not Route.HOST]
    borrowed = {op.function.root_name for op in wrapped if op.structured or op.route is Route.REUSE}
    includes = "".join(f"#include <ATen/ops/{name}_native.h>\n" for name in sorted(borrowed))
    ours = [op for op in ops if op.route in (Route.FRONT_END, Route.DERIVED)]
    declarations = "".join(f"{line}\n" for line in dict.fromkeys(map(front_end_declaration, ours)))
    wrappers = "".join(f"{wrapper(op)}\n" for op in wrapped)
    impls = "".join(f'  m.impl("{op.name}", {_registered(op)});\n' for op in ops)
    unlisted = f"TORCH_LIBRARY_IMPL(_, PrivateUse1, m) {{ m.fallback({_FALLBACK}); }}\n\n"
    return (
        f"{BANNER}{includes}#include <torch/library.h>\n\n"
        '#include "ops/support/wrapper.h"\n#include "runtime/fallback.h"\n\n'
        f"namespace mapdev::ops {{\n\n{declarations}\nnamespace {{\n\n{wrappers}"
        f"{unlisted if family == 'host' else ''}"
        f"TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {{\n{impls}}}\n\n"
        "}  // namespace\n}  // namespace mapdev::ops\n"
    )


def _registered(op: Op) -> str:
    # A plain pointer lets ops of one signature share their boxing code, which TORCH_FN would not.
    return _FALLBACK if op.route is Route.HOST else f"&{wrapper_name(op)}"
