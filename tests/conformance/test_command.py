"""Baselines, expected failures, resuming, other devices and bad arguments."""

import json

import pytest

from conformance_runs import FAULTY, SEARCH_PATH, conformance
from mapdevice_tools import cli
from support import run_python

SMALL = ("--dtype", "float32", "--jobs", "1")


@pytest.mark.slow
def test_a_baseline_tolerates_old_failures_only(faulty_run, tmp_path):
    def compare(baseline):
        (tmp_path / "baseline.json").write_text(json.dumps(baseline))
        options = ["--op", "sinh", "tanh", "add", "--baseline", tmp_path / "baseline.json"]
        return conformance(tmp_path, *FAULTY, *SMALL, *options)

    same = compare(faulty_run.report)
    assert (same.status, same.results["sinh float32 layouts"]["status"]) == (0, "fail")

    baseline = faulty_run.report
    for result in baseline["results"]:
        changes = {("tanh", "gradients"): "pass", ("add", "values"): "fail"}
        result["status"] = changes.get((result["op"], result["check"]), result["status"])
    worse = compare(baseline)
    assert worse.status == 1
    assert "Regressions:\n  tanh float32 gradients: fail\n\n" in worse.stdout
    assert "Fixed since the baseline:\n  add float32 values\n" in worse.stdout


def test_expected_failures_are_tolerated_and_reported_once_they_pass(tmp_path):
    file = tmp_path / "expected.yaml"
    file.write_text(
        "version: 1\nfailures:\n"
        "  - {op: [sinh, add], check: layouts, reason: It ignores strides.}\n"
        "  - {op: 'aten::tanh', dtype: fp32, reason: Its gradient is off.}\n"
        "  - {op: tnah, reason: A misprint.}\n"
        "  - {op: sinh, check: gradients, status: crash, reason: It needs cosh.}\n"
    )
    options = ["--op", "sinh,tanh,add", "--check", "layouts,gradients", "--expected-failures", file]
    run = conformance(tmp_path, *FAULTY, *SMALL, *options)
    assert run.status == 0
    assert run.results["sinh float32 layouts"]["expected"] == "It ignores strides."
    assert f"Expected to fail, but passing:\n  add * layouts ({file}:3)\n\n" in run.stdout
    assert f"{file}:5: no case matches 'tnah * *'" in run.stderr
    assert "Did you mean tanh or nn.Tanh?" in run.stderr
    assert run.report["scores"]["dense"]["passed"] == 1


@pytest.mark.slow
def test_an_interrupted_run_resumes(tmp_path):
    marker = tmp_path / "marker"
    marker.touch()

    def run():
        options = ["--op", "abs", "log2", "--check", "values", "out"]
        return conformance(tmp_path, *FAULTY, *SMALL, *options, INTERRUPT_WHILE_EXISTS=str(marker))

    assert run().status == 130
    # A result that differs from the true one shows that its case does not run again.
    (journal,) = tmp_path.glob("unfinished-*")
    journal.write_text(journal.read_text().replace('"pass"', '"skip"', 1) + '\n{"op": "lo')
    resumed = run()
    assert "resuming after 2 of 4 cases" in resumed.stderr
    assert [r["status"] for r in resumed.results.values()] == ["skip", "pass", "pass", "pass"]
    assert (resumed.status, journal.exists()) == (0, False)


@pytest.mark.slow
def test_an_interrupted_run_is_not_resumed_on_another_build(tmp_path):
    marker, vendor = tmp_path / "marker", tmp_path / "vendor.py"
    options = ["--import", "vendor", *SMALL, "--op", "abs", "log2", "--check", "values"]
    environment = {"INTERRUPT_WHILE_EXISTS": str(marker), "PYTHONPATH": f"{tmp_path}:{SEARCH_PATH}"}
    marker.touch()
    vendor.write_text("import faulty_vendor")
    assert conformance(tmp_path, *options, **environment).status == 130
    vendor.write_text("import faulty_vendor\nfaulty_vendor.replaces('abs')(lambda x: x.clone())")
    run = conformance(tmp_path, *options, **environment)
    assert "resuming" not in run.stderr
    assert run.results["abs float32 values"]["status"] == "fail"


@pytest.mark.slow
def test_where_the_cpu_crashes_opinfos_formula_judges(tmp_path):
    run = conformance(tmp_path, *FAULTY, *SMALL, "--op", "log10,rad2deg", "--check", "values")
    assert run.results["log10 float32 values"]["status"] == "pass"
    assert "where OpInfo's formula has" in run.results["rad2deg float32 values"]["message"]


@pytest.mark.slow
def test_a_case_goes_on_in_a_new_worker_if_a_refusal_ruins_the_device(tmp_path):
    run = conformance(tmp_path, *FAULTY, *SMALL, "--op", "argmin", "--check", "extremes")
    assert (run.status, run.results["argmin float32 extremes"]["status"]) == (0, "pass")


def test_another_device_is_tested_without_mapdev(tmp_path):
    (tmp_path / "mapdevice.py").write_text("import os; os.abort()")
    options = ["--device", "CPU", "--op", "add", "jiterator_unary", "--samples", "2"]
    search_path = f"{tmp_path}:{cli.__file__}/../.."
    run = conformance(tmp_path, *options, *SMALL, PYTHONPATH=search_path, PYTHONSAFEPATH="1")
    assert run.status == 0, run.stderr
    assert run.results["add float32 values"]["trials"] == 2
    assert run.results["add float32 values"]["tiers"] == {"aten::add.Tensor": "kernel"}
    assert run.results["jiterator_unary float32 values"]["status"] == "unjudged"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--device", "cpu", "--op", "conv2d"], " or nn.functional.conv2d?"),
        (["--device", "cpu", "--import", "no_such_vendor"], "No module named 'no_such_vendor'"),
        (["--device", "abacus"], "cannot test the device 'abacus'"),
    ],
)
def test_a_bad_name_is_refused(tmp_path, arguments, message):
    run = conformance(tmp_path, *arguments)
    assert run.status == 1
    assert message in run.stderr
    assert "Traceback" not in run.stderr


@pytest.mark.parametrize(
    ("flag", "content", "message"),
    [
        ("--baseline", "{", "not a usable conformance report"),
        ("--baseline", "[]", "not a usable conformance report"),
        ("--baseline", '{"version": 1}', "it lacks 'results'"),
        ("--baseline", '{"version": 3}', "its version is 3, and must be a number up to 2"),
        ("--expected-failures", "", "is empty"),
        ("--expected-failures", "failures: [", "not valid YAML"),
        ("--expected-failures", "version: 2\nfailures: []", ":1: this release reads version 1"),
        ("--expected-failures", "version: 1\nfailures:\n- op: add", ":3: expected the keys op and"),
        (
            "--expected-failures",
            "version: 1\nfailures:\n- {op: a, reason: ''}",
            ":3: expected",
        ),
        (
            "--expected-failures",
            "version: 1\nfailures:\n- {ops: a}",
            ":3: the key 'ops' is",
        ),
    ],
)
def test_a_bad_file_is_refused_before_any_work(tmp_path, capsys, flag, content, message):
    (tmp_path / "file").write_text(content)
    arguments = ["conformance", flag, str(tmp_path / "file"), "--output", str(tmp_path / "out")]
    assert cli.main(arguments) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_run_does_not_overwrite_its_baseline(tmp_path, capsys):
    arguments = ["--output", str(tmp_path), "--baseline", str(tmp_path / "report.json")]
    assert cli.main(["conformance", *arguments]) == 1
    assert "would overwrite its baseline" in capsys.readouterr().err


def test_loading_the_checks_turns_off_reduced_precision_on_cuda():
    code = """
        assert torch.backends.cudnn.allow_tf32
        load_trial("add", "float32", "values", "0")
        assert not torch.backends.cudnn.allow_tf32
    """
    run_python(code, prelude="import torch; from mapdevice_tools.conformance import load_trial")


@pytest.mark.slow
def test_the_compile_check_finds_a_compilers_faults_and_runs_only_when_named(tmp_path):
    options = ["--import", "faulty_compiler", *SMALL, "--samples", "1", "--op", "cos,sin,neg"]
    eager = conformance(tmp_path, *options)
    assert eager.status == 0
    assert "cos float32 compile" not in eager.results

    run = conformance(tmp_path, *options, "--check", "compile")
    outcomes = {r["op"]: (r["status"], r.get("label")) for r in run.results.values()}
    assert outcomes == {"cos": ("fail", "0"), "sin": ("fail", "0/gradients"), "neg": ("pass", None)}
