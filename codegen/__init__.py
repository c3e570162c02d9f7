"""Turns ops.yaml and PyTorch's op schemas into C++. It runs at build time only."""

from importlib.metadata import version
from pathlib import Path

from codegen import kernel_table, manifest, registrations
from codegen.op_list import OpListError, read_op_list
from codegen.plan import plan_ops
from codegen.sources import Sources

__all__ = ["OpListError", "generate"]


def generate(root: Path) -> dict[str, str]:
    """Return the text of each generated file, by relative path."""
    sources = Sources.scan(root / "csrc")
    files = [root / "ops.yaml", *sorted(root.glob("ops.d/*.yaml"))]
    entries = [entry for file in files for entry in read_op_list(file, version("torch"))]
    ops = plan_ops(entries, sources)
    return {
        **registrations.render(ops),
        **kernel_table.render(ops, sources),
        "ops.json": manifest.render(ops),
    }
