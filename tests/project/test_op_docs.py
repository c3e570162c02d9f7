"""docs/reference/ops.md is what ops.yaml gives, and the list keeps to its own rules."""

import pytest
import torch

import codegen
from mapdevice_tools._ops import load_ops
from support import ROOT


@pytest.mark.skipif(torch.__version__ >= "2.14", reason="the page is for the default torch")
def test_the_page_is_up_to_date():
    assert (ROOT / "docs/reference/ops.md").read_text() == codegen.generate_docs(ROOT), (
        "run `make docs`"
    )


def test_at_most_a_tenth_of_the_cpus_kernels_are_composites_here():
    def registered(key):
        return set(torch._C._dispatch_get_registrations_for_dispatch_key(key))

    cpus = {name for name in registered("CPU") if name.startswith("aten::")}
    cpus -= registered("CompositeExplicitAutogradNonFunctional")  # Forms of the same kernel.
    composites = {name for name, op in load_ops().items() if op["tier"] == "composite"}
    assert 0 < len(composites & cpus) <= len(cpus) / 10
