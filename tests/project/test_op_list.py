"""The dispatcher, ops.yaml and the installed list of ops agree."""

import pytest
import torch
import yaml
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from mapdevice_tools._ops import load_ops
from support import ROOT

KEY_PREFIXES = {
    "dense": "",
    "sparse_coo": "Sparse",
    "sparse_compressed": "SparseCsr",
    "nested": "NestedTensor",
}
pytestmark = pytest.mark.parametrize("layout", KEY_PREFIXES)


def as_list(value):
    return value if isinstance(value, list) else [value]


def listed_tiers(layout):
    """Read with plain YAML, and not by the generator, so that its faults show."""
    release = Version(torch.__version__).base_version
    return {
        f"aten::{name.removeprefix('aten::')}": entry["tier"].lower()
        for entry in yaml.safe_load((ROOT / "ops.yaml").read_text())["ops"]
        if layout in as_list(entry.get("layouts", "dense"))
        and release in SpecifierSet(",".join(as_list(entry.get("torch", []))))
        for name in as_list(entry["op"])
    }


def registrations(layout, backend="PrivateUse1"):
    names = torch._C._dispatch_get_registrations_for_dispatch_key(KEY_PREFIXES[layout] + backend)
    return {name for name in names if name.startswith("aten::")}


def registered(layout):
    """Without the ops that are registered only to be refused by name."""
    names = registrations(layout)
    only_cuda = {f"aten::{op}{form}" for op in ("bmm", "baddbmm") for form in ("", ".out")}
    return (
        names & (registrations(layout, "CPU") | only_cuda)
        if layout == "sparse_compressed"
        else names
    )


def op_of(name):
    """What the functional, in-place and out= forms of an op have in common."""
    namespace, _, overload = name.partition(".")
    op = getattr(torch.ops.aten, namespace.removeprefix("aten::"))
    arguments = getattr(op, overload or "default")._schema.arguments
    base = namespace.replace("::__i", "::__").rstrip("_")
    return base, tuple(str(a.type) for a in arguments if not a.is_out)


def test_the_dispatcher_has_each_listed_op_and_only_their_forms(layout):
    listed = listed_tiers(layout)
    assert listed.keys() <= registered(layout)
    assert set(map(op_of, registered(layout))) == set(map(op_of, listed))


def test_the_installed_list_is_that_of_the_dispatcher(layout):
    installed, listed = load_ops(layout), listed_tiers(layout)
    assert installed.keys() == registered(layout)
    assert {name: installed[name]["tier"] for name in listed} == listed


def test_no_form_of_a_listed_op_is_left_to_the_fallback(layout):
    ops = set(map(op_of, listed_tiers(layout)))
    forms = {name for name in registrations(layout, "CPU") if op_of(name) in ops}
    assert forms - registered(layout) == set()


def test_only_generated_code_registers_ops(layout):
    start = f"{KEY_PREFIXES[layout]}PrivateUse1:"
    for name in registrations(layout):
        (line,) = (x for x in torch._C._dispatch_dump(name).splitlines() if x.startswith(start))
        assert "/generated/ops/" in line
