"""Writes docs/reference/ops.md: the op list as a page to look things up in."""

import importlib.metadata
import textwrap
from collections import Counter, defaultdict

from codegen.op_list import DENSE, LAYOUTS, TIERS, Layout
from codegen.plan import Op
from codegen.schemas import load_schemas

_INTRODUCTION = """\
<!-- Generated from ops.yaml by `make pages`. Do not edit. -->
# Ops

This page lists every op that mapdev registers with PyTorch {release}. A row covers an op's
functional, in-place and `out=` forms. PyTorch builds most other ops from these, such as `linear`
from `addmm`, and [the rest](#not-listed) run on the CPU.

An op's *tier* says what computes it: `kernel` is our own code, for example, and `host` is the CPU.
[The op list](adding-ops.md#tiers) explains each tier and each set of dtypes. `mapdevice ops` prints
the same for the installed build. The first table counts *overloads*, the single forms of ops.
"""


def render(ops: list[Op]) -> str:
    release = ".".join(importlib.metadata.version("torch").split(".")[:2])
    needed = load_schemas().left_to_backends()
    tiers = {op.name: op.entry.tier for op in ops if op.entry.layout is DENSE}
    sections = [
        _INTRODUCTION.format(release=release),
        _summary(ops, Counter(tiers.get(name, "host") for name in needed)),
    ]
    for layout in LAYOUTS.values():
        sections.append(_layout_table(layout, [op for op in ops if op.entry.layout is layout]))
    unlisted = dict.fromkeys(name.partition(".")[0] for name in sorted(needed) if name not in tiers)
    sections.append(
        "## Not listed\n\nThese have a CPU kernel and no entry, so they are in the `host` tier. "
        "Those that return a\nquantised or MKLDNN tensor raise.\n\n"
        + textwrap.fill(", ".join(f"`{name}`" for name in unlisted), 100)
        + "\n"
    )
    return "\n".join(sections)


def _summary(ops: list[Op], needed: Counter[str]) -> str:
    counts = Counter((op.entry.layout, op.entry.tier) for op in ops)
    rows = [[name, *(counts[each, tier] for tier in TIERS)] for name, each in LAYOUTS.items()]
    rows.append(
        [f"The {needed.total()} that only a backend can supply", *map(needed.__getitem__, TIERS)]
    )
    return _table(["Overloads", *TIERS], [list(map(str, row)) for row in rows]) + (
        "\nThe last row counts the dense overloads that have a CPU kernel and no composite one.\n"
    )


def _layout_table(layout: Layout, ops: list[Op]) -> str:
    # The overloads of one op share a row, if they have the same decision.
    rows: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
    for entry in sorted(
        (op.entry for op in ops), key=lambda entry: entry.op.text.lstrip("_").lower()
    ):
        kernels = ", ".join(kernel.text for kernel in entry.kernels if entry.tier == "kernel")
        notes = " ".join(filter(None, [entry.reason, "Waits." if entry.waits else None]))
        decision = (entry.tier, ", ".join(entry.dtype_names), kernels, notes.replace("|", "\\|"))
        key = (entry.op.text.partition(".")[0], *decision)
        rows[key][f"`{entry.op.text}`"] = None
    body = [[", ".join(names), *key[1:]] for key, names in rows.items()]
    return (
        f"## Layout: {layout.name}\n\n{_table(['Op', 'Tier', 'Dtypes', 'Kernels', 'Notes'], body)}"
    )


def _table(headings: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [headings, ["---"] * len(headings), *rows])
