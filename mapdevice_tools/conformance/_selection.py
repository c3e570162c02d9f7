"""Chooses the cases of a run from its options."""

import argparse

from mapdevice_tools.conformance._names import Names
from mapdevice_tools.conformance._records import ANY_DTYPE, Case, Catalogue

# One is slow and needs a compiler backend, and the other needs 12 GiB.
_ON_REQUEST = ("compile", "huge")


def select_cases(catalogue: Catalogue, names: Names, options: argparse.Namespace) -> list[Case]:
    ops, dtypes, checks = (_chosen(names, it, getattr(options, it)) for it in Case._fields)
    asked = ",".join(options.check).lower()
    checks -= {check for check in _ON_REQUEST if check not in asked}
    checks |= {"huge"} if options.huge else set()
    dtypes.add(ANY_DTYPE)
    cases = [c for c in catalogue.cases if c.op in ops and c.dtype in dtypes and c.check in checks]
    if not cases:
        raise ValueError("no case has that op, dtype and check together.")
    return cases


def _chosen(names: Names, field: str, given: list[str]) -> set[str]:
    texts = [part.strip() for text in given for part in text.split(",") if part.strip()]
    if given and not texts:
        raise ValueError(f"--{field} needs a name.")
    chosen = set()
    for text in texts or ["*"]:
        found = names.matching(field, text)
        if not found:
            raise ValueError(f"unknown {field} {text!r}. {names.advice(field, text)}")
        chosen |= found
    return chosen
