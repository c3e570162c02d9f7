"""The tool catches each fault of faulty_vendor.py, in the right check, and blames nothing else."""

import re
from xml.etree import ElementTree

import pytest

from conformance_runs import SEARCH_PATH
from support import run_python

CAUGHT = [
    ("sinh float32 layouts", "fail", "Result 0 is wrong"),
    ("sinh float32 gradients", "crash", "crashes_on_strides"),  # Its derivative is cosh.
    ("nn.functional.relu float32 extremes", "fail", "it is 0, where the CPU has nan"),
    ("tanh float32 gradients", "fail", "Result 0 is wrong"),
    ("cosh float32 layouts", "crash", "(?s)Segmentation fault.*crashes_on_strides"),
    ("cosh float32 gradients", "crash", "Segmentation fault"),
    ("erf float32 extremes", "hang", "no result after 8 seconds"),
    ("asin float32 out", "fail", "writes outside"),
    ("atan float32 values", "fail", "changes tensor argument 0"),
    ("floor float32 inplace", "fail", "Result 0 is wrong"),
    ("expm1 float16 values", "fail", "and double precision"),
    ("trace float32 errors", "fail", "should raise RuntimeError"),
    ("exponential float32 random", "fail", "of the numbers are at most"),
    ("cauchy float32 random", "fail", "same seed gives different numbers"),
    ("log_normal float32 random", "fail", "Neighbouring elements have a correlation"),
    ("distributions.randperm float32 random", "fail", "not a permutation"),
    ("nan_to_num float16 extremes", "fail", "inf, where the CPU has"),
    ("nextafter float32 values", "fail", "Result 0 is wrong"),
    ("flip float32 values", "fail", "a view of tensor argument 0"),
    ("nn.Hardswish float32 modules", "fail", "Result 1 is wrong"),
    ("optim.Adagrad float32 optimizers", "fail", "Result 0 is wrong"),
    ("asinh float32 extremes", "fail", "device-side assert"),
]


@pytest.mark.parametrize(("case", "status", "message"), CAUGHT, ids=[row[0] for row in CAUGHT])
def test_a_fault_is_caught(faulty_run, case, status, message):
    result = faulty_run.results[case]
    assert result["status"] == status
    assert re.search(message, result["message"])
    assert f"{status.upper()}: {case}\n" in faulty_run.stdout
    assert faulty_run.status == 1


@pytest.mark.parametrize(
    "op", ["sinh", "nn.functional.relu", "tanh", "cosh", "erf", "asin", "floor", "asinh"]
)
def test_only_the_faulty_check_is_blamed(faulty_run, op):
    """That includes the checks after a crash, a hang or an error that ruins the device."""
    results = {c: r for c, r in faulty_run.results.items() if c.startswith(f"{op} float32 ")}
    blamed = {case for case, result in results.items() if result["status"] != "pass"}
    assert blamed == {case for case, _, _ in CAUGHT if case in results}
    assert len(results) > len(blamed) + 2


@pytest.mark.parametrize(
    "op", ["add", "view", "linalg.cholesky", "uniform", "nn.Linear", "optim.SGD"]
)
def test_a_sound_op_passes(faulty_run, op):
    statuses = {r["status"] for r in faulty_run.results.values() if r["op"] == op}
    assert "pass" in statuses
    assert statuses <= {"pass", "skip", "unjudged"}


def test_a_crash_or_hang_names_its_trial(faulty_run):
    crash, hang = (faulty_run.results[c] for c in ("cosh float32 layouts", "erf float32 extremes"))
    assert (crash["label"], hang["label"]) == ("0/strided", "0/nan")
    assert "strides" in crash["call"]


@pytest.mark.slow
def test_a_printed_program_reproduces_its_failure(faulty_run):
    program = re.search(r"FAIL: sinh float32 layouts\n.*?\n\n(.*?)\n\n", faulty_run.stdout, re.S)[1]
    failed = run_python(program, prelude="", check=False, PYTHONPATH=SEARCH_PATH)
    assert faulty_run.results["sinh float32 layouts"]["message"] in failed.stderr
    run_python(program.replace("import faulty_vendor", ""), prelude="")


def test_the_scores_count_pairs(faulty_run):
    pairs, failed = set(), set()
    for result in faulty_run.report["results"]:
        if faulty_run.report["kinds"][result["op"]] == "dense":
            pairs.add((result["op"], result["dtype"]))
            if result["status"] in ("fail", "hang", "crash"):
                failed.add((result["op"], result["dtype"]))
    score = faulty_run.report["scores"]["dense"]
    assert (score["pairs"], score["failed"]) == (len(pairs), len(failed))
    assert score["passed"] + score["unjudged"] == len(pairs - failed)
    assert f"{score['passed']} of {len(pairs) - score['unjudged']} (" in faulty_run.stdout


def test_junit_has_every_case(faulty_run):
    suite = ElementTree.parse(faulty_run.folder / "junit.xml").find("testsuite")
    tags = {"fail": "failure", "crash": "error", "hang": "error", "pass": None}
    assert int(suite.get("tests")) == len(suite) == len(faulty_run.results)
    for case, result in zip(suite, faulty_run.results.values(), strict=True):
        assert case.get("classname") == result["op"]
        assert (case[0].tag if len(case) else None) == tags.get(result["status"], "skipped")
    assert int(suite.get("failures")) == len(suite.findall("*/failure")) > 0


def test_a_message_cannot_steer_the_terminal(faulty_run):
    assert "\\x1b[31m" in faulty_run.stdout
    assert "\x1b" not in faulty_run.stdout
