"""Writes the op list as the installed package carries it: one record for each overload."""

import json

from codegen.plan import Op


def render(ops: list[Op]) -> str:
    records = {
        f"aten::{op.name}": {
            "tier": op.entry.tier,
            "kernels": [kernel.text for kernel in op.entry.kernels if op.entry.tier == "kernel"],
            "dtypes": list(op.entry.dtype_names),
            "waits": op.entry.waits or op.entry.tier == "host",
            "reason": op.entry.reason,
        }
        for op in ops
    }
    return json.dumps({"version": 1, "ops": records}, indent=1, sort_keys=True) + "\n"
