"""Turns ops.yaml and PyTorch's op schemas into C++. It runs at build time only."""

from pathlib import Path

from codegen import kernel_table, manifest, registrations
from codegen.op_list import OpListError, read_op_list
from codegen.plan import Op, plan_ops
from codegen.sources import Sources

__all__ = ["OpListError", "generate"]


def plan_project(root: Path) -> tuple[list[Op], Sources]:
    sources = Sources.scan(root / "csrc")
    entries = read_op_list(root / "ops.yaml")
    for fragment in sorted(root.glob("ops.d/*.yaml")):
        entries += read_op_list(fragment)
    return plan_ops(entries, sources), sources


def generate(root: Path) -> dict[str, str]:
    """Return the text of each generated file, by relative path."""
    ops, sources = plan_project(root)
    return {
        **registrations.render(ops),
        **kernel_table.render(ops, sources),
        "ops.json": manifest.render(ops),
    }
