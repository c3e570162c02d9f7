"""Each example's bug is caught on every run, its fix is silent, and the docs quote the reports."""

import importlib
import math
import re
import signal

import pytest
import torch

from support import ROOT, run_python

REPORTED = {
    "race": "Race",
    "reuse": "Memory reused",
    "pinned_upload": "Pinned buffer changed",
    "uninitialised": "Uninitialised memory",
    "triton_overrun": "Out of bounds",
    "triton_uninitialised": "Uninitialised memory",
    "triton_programs": "Race between programs",
    "triton_overflow": "Offset overflow",
    "triton_streams": "Race: two streams",
}


def runs(name):
    """The checker takes a while to follow a tensor of 3 GiB."""
    return range(1 if name == "triton_overflow" else 100)


def example(name):
    return importlib.import_module(f"examples.hazards.{name}")


def run_example(name, **environment):
    code = f"import runpy; runpy.run_path('examples/hazards/{name}.py', run_name='__main__')"
    return run_python(code, prelude="", check=False, **environment)


def test_every_example_is_tested():
    names = {path.stem for path in ROOT.glob("examples/hazards/[a-z]*.py")}
    assert names == {*REPORTED, "early_read", "host_pointer"}


@pytest.mark.parametrize("name", REPORTED)
def test_the_bug_is_reported_on_every_run(name):
    for _ in runs(name):
        with (
            pytest.raises(torch.mapdev.HazardError, match=f"^{REPORTED[name]}"),
            torch.mapdev.check_hazards(),
        ):
            example(name).bug()


def test_an_early_read_fails_on_every_run(checked):
    assert all(math.isnan(example("early_read").bug()) for _ in runs("early_read"))


@pytest.mark.parametrize("name", [*REPORTED, "early_read", "host_pointer"])
def test_the_fix_is_silent_on_every_run(name, checked):
    assert {example(name).fixed() for _ in runs(name)} == {1024}


@pytest.mark.parametrize("name", [*REPORTED, "host_pointer"])
@pytest.mark.slow
def test_the_docs_show_the_real_report(name):
    result = run_example(name, MAPDEV_CHECK="1")
    assert result.returncode == (-signal.SIGSEGV if name == "host_pointer" else 1)
    report = result.stderr[
        re.search(r"^(torch\.mapdev\.Haz|mapdev: )", result.stderr, re.M).start() :
    ]

    def plain(text):
        """Without addresses, the frames of whatever ran the example, or the wrapping of lines."""
        text = text.replace(f"{ROOT}/", "")
        return " ".join(re.sub(r'0x\w+|.*File "(?!examples).*', "", text).split())

    page = "docs/run/triton.md" if name.startswith("triton") else "docs/run/debugging.md"
    assert plain(report) in plain((ROOT / page).read_text())
