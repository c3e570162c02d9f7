"""Front ends, kernels, their tests and ops.yaml are divided into the same families."""

import re

import torch

from codegen.op_list import read_op_list
from codegen.plan import Route, plan_ops
from codegen.sources import Sources
from support import ROOT

HEADING = re.compile(r"# ==== (\w+) ====")
OP_LIST = (ROOT / "ops.yaml").read_text()
FAMILIES = sorted(HEADING.findall(OP_LIST))


def folders(parent, files):
    return sorted({path.parent.name for path in (ROOT / parent).glob(f"*/{files}")})


def misplaced(op_list):
    """The ops whose section is not the family of their front end or, without one, their kernel."""
    sources, lines = Sources.scan(ROOT / "csrc"), op_list.read_text().splitlines()
    kernels, found = sources.functors | sources.kernels, {}
    for op in plan_ops(read_op_list(op_list, torch.__version__), sources):
        line = int(op.entry.op.place.rpartition(":")[2])
        section = next(it[1] for it in map(HEADING.search, reversed(lines[:line])) if it)
        file = op.source or next((kernels[kernel.text] for kernel in op.entry.kernels), None)
        family = "optim" if op.route is Route.FOREACH else file.parent.name if file else section
        if family != section:
            found[op.entry.op.text] = family
    return found


def test_each_family_has_one_section_and_a_folder_of_front_ends():
    assert folders("csrc/ops", "*.cpp") == sorted([*FAMILIES, "support"])


def test_each_folder_of_kernels_is_a_family():
    assert set(folders("csrc/kernels", "*.cpp")) ^ set(FAMILIES) == {"engine", "fft"}


def test_each_kernel_test_is_in_a_family():
    assert folders("tests/kernels", "test_*.py") == FAMILIES
    # pytest goes by name, and the sum of the audits must come last.
    *others, last = sorted(ROOT.glob("tests/kernels/**/test_*.py"))
    assert last.name == "test_zz_audit_is_complete.py"
    assert {path.parent.name for path in others} == set(FAMILIES)


def test_the_docs_describe_each_family():
    table = (
        (ROOT / "docs/reference/adding-ops.md")
        .read_text()
        .split("\n## Families")[1]
        .split("\n## ")[0]
    )
    names = " ".join(re.findall(r"^\| (`.+?) \|", table, re.MULTILINE))
    assert sorted(re.findall(r"\w+", names)) == FAMILIES


def test_each_op_is_listed_in_its_family():
    assert misplaced(ROOT / "ops.yaml") == {}


def test_an_op_in_the_wrong_section_is_found(tmp_path):
    (tmp_path / "ops.yaml").write_text(
        "version: 1\nops:\n  # ==== sort ====\n"
        "  - {op: topk, tier: kernel, kernel: Sort, dtypes: real}\n"
        "  - {op: mm, tier: kernel, kernel: Gemm, dtypes: real}\n"
        "  - {op: take, tier: kernel, kernel: Gather, dtypes: all, reuse: true}\n"
    )
    assert misplaced(tmp_path / "ops.yaml") == {"mm": "matmul", "take": "index"}
