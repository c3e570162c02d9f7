"""Turns ops.yaml and PyTorch's op schemas into C++. It runs at build time only."""

from importlib.metadata import version
from pathlib import Path

from codegen import kernel_table, manifest, op_docs, registrations
from codegen.op_list import OpListError, read_op_list
from codegen.plan import Op, plan_ops
from codegen.sources import Sources

__all__ = ["OpListError", "generate", "generate_docs"]


def generate(root: Path) -> dict[str, str]:
    """Return the text of each generated file, by relative path."""
    sources = Sources.scan(root / "csrc")
    ops = _plan(root, sources)
    return {
        **registrations.render(ops),
        **kernel_table.render(ops, sources),
        "ops.json": manifest.render(ops, sources),
        "missing_on_cuda.json": manifest.render_missing_on_cuda(),
    }


def generate_docs(root: Path) -> str:
    """Return the text of docs/reference/ops.md."""
    return op_docs.render(_plan(root, Sources.scan(root / "csrc")))


def _plan(root: Path, sources: Sources) -> list[Op]:
    return plan_ops(read_op_list(root / "ops.yaml", version("torch")), sources)
