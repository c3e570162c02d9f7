"""The dispatcher, ops.yaml and the installed list of ops agree."""

import torch
import yaml

from mapdevice_tools._ops import load_ops
from support import ROOT


def listed_tiers():
    """Read with plain YAML, and not by the generator, so that its faults show."""
    tiers = {}
    for entry in yaml.safe_load((ROOT / "ops.yaml").read_text())["ops"]:
        names = entry["op"] if isinstance(entry["op"], list) else [entry["op"]]
        tiers |= {f"aten::{name.removeprefix('aten::')}": entry["tier"].lower() for name in names}
    return tiers


def registered():
    names = torch._C._dispatch_get_registrations_for_dispatch_key("PrivateUse1")
    return {name for name in names if name.startswith("aten::")}


def family(name):
    """What the functional, in-place and out= forms of an op have in common."""
    namespace, _, overload = name.partition(".")
    op = getattr(torch.ops.aten, namespace.removeprefix("aten::"))
    arguments = getattr(op, overload or "default")._schema.arguments
    base = namespace.replace("::__i", "::__").rstrip("_")
    return base, tuple(str(a.type) for a in arguments if not a.is_out)


def test_the_dispatcher_has_each_listed_op_and_only_their_forms():
    listed = listed_tiers()
    assert listed.keys() <= registered()
    assert set(map(family, registered())) == set(map(family, listed))


def test_the_installed_list_is_that_of_the_dispatcher():
    installed = load_ops()
    assert installed.keys() == registered()
    assert {name: installed[name]["tier"] for name in listed_tiers()} == listed_tiers()


def test_no_form_of_a_listed_op_is_left_to_the_fallback():
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    families = set(map(family, listed_tiers()))
    on_cpu = torch._C._dispatch_get_registrations_for_dispatch_key("CPU")
    forms = [name for name in on_cpu if name.startswith("aten::") and family(name) in families]
    assert [name for name in forms if not has_kernel(name, "PrivateUse1")] == []


def test_only_generated_code_registers_ops():
    for name in registered():
        (line,) = (
            x for x in torch._C._dispatch_dump(name).splitlines() if x.startswith("PrivateUse1:")
        )
        assert "/generated/ops/" in line
