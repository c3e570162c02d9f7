"""`mapdevice ops`: the op list that the installed package was built from."""

import argparse
import importlib.util
import json
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

TIERS = ("runtime", "kernel", "composite", "library", "host")
Ops = dict[str, dict[str, Any]]


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser("ops", help="list the ops, each with its tier")
    parser.add_argument("text", nargs="?", default="", help="list only names that contain this")
    parser.add_argument("--tier", type=str.lower, choices=TIERS, help="list only this tier")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.set_defaults(run=run)


def load_ops() -> Ops:
    # Found without an import, which would register the device and load PyTorch.
    spec = importlib.util.find_spec("mapdevice")
    path = Path(spec.origin).parent / "lib" / "ops.json" if spec and spec.origin else None
    if path is None or not path.exists():
        raise ImportError("the package has not been built: run `make build` in its source folder.")
    ops: Ops = json.loads(path.read_text(encoding="utf-8"))["ops"]
    return ops


def describe_tiers(ops: Ops) -> str:
    counts = Counter(op["tier"] for op in ops.values())
    return ", ".join(f"{counts[tier]} {tier}" for tier in TIERS if counts[tier])


def run(options: argparse.Namespace) -> int:
    ops = {
        name: op
        for name, op in load_ops().items()
        if options.text.lower() in name.lower() and options.tier in (None, op["tier"])
    }
    if options.json:
        print(json.dumps({"version": 1, "ops": ops}, indent=1))
        return 0
    footnote = "Other ops are built from these by PyTorch, or else run on the host and are counted."
    if not ops:
        print(f"No listed op matches. {footnote}", file=sys.stderr)
        return 1

    print(f"{'OP':<48} {'TIER':<10} {'DTYPES':<18} KERNELS")
    for name, op in ops.items():
        notes = [", ".join(op["kernels"]), op["reason"], "(waits)" if op["waits"] else None]
        detail = " ".join(filter(None, notes))
        print(f"{name:<48} {op['tier']:<10} {', '.join(op['dtypes']):<18} {detail}".rstrip())
    print(f"\n{len(ops)} overloads: {describe_tiers(ops)}.\n{footnote}")
    return 0
