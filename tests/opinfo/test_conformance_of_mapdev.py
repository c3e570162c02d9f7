"""mapdev passes its own conformance command, with the fallback forbidden."""

import torch
from torch.testing._internal.common_methods_invocations import op_db

from conformance_runs import conformance
from mapdevice_tools.conformance._records import CHECKS
from support import ROOT

FAILURES = ("fail", "hang", "crash")
# Their errors lie near the bound, so they fail on some processors or releases only.
MAY_PASS = ("linalg.householder_product ", "nn.functional.linear_cross_entropy.chunked float16 ")


def test_every_op_in_every_dtype(request, tmp_path):
    """On one sample of each case or, with --full, on all of them and at large sizes too."""
    is_full = request.config.getoption("--full")
    folder = ROOT / "conformance-report" if is_full else tmp_path
    quick = [it for it in CHECKS if it not in ("sizes", "compile", "huge", "tests")]
    share = [] if is_full else ["--samples", "1", "--check", *quick]
    run = conformance(folder, "--restart", *share, timeout=None)
    assert "cases," in run.stdout, run.stderr[-2_000:]
    failed = [r for r in run.results.values() if r["status"] in FAILURES and "expected" not in r]
    assert failed == [], run.stdout[-20_000:]
    assert not [case for case, r in run.results.items() if "host" in r.get("tiers", {}).values()]
    assert not [c for c, r in run.results.items() if "Making the samples" in r.get("message", "")]

    scores = run.report["scores"]
    dense = scores["dense"]
    assert dense["passed"] >= 0.995 * (dense["pairs"] - dense["unjudged"]) > 5500
    # Otherwise a fault in the tool could leave everything unjudged.
    assert dense["passed"] >= 0.9 * dense["pairs"]
    for kind in ("module", "optimizer", "runtime"):
        assert scores[kind]["passed"] == scores[kind]["pairs"] > 0
    if is_full:
        stale = run.stdout.partition("Expected to fail, but passing:\n")[2].partition("\n\n")[0]
        assert [it for it in stale.splitlines() if not it.strip().startswith(MAY_PASS)] == []


def test_a_share_of_the_ops_at_large_sizes(tmp_path, lots):
    names = lots.sample(sorted(op.full_name for op in op_db), 24)
    run = conformance(tmp_path, "--check", "sizes", "--dtype", "float32,bfloat16", "--op", *names)
    assert run.status == 0, run.stdout[-20_000:] + run.stderr[-2_000:]
    assert "pass" in [result["status"] for result in run.results.values()]


def test_float32_under_torch_compile(request, tmp_path, lots):
    """On a seeded share of the entries or, with --full, on all of them."""
    is_full = request.config.getoption("--full")
    names = sorted(op.full_name for op in op_db if torch.float32 in op.supported_dtypes("cpu"))
    share = [] if is_full else ["--samples", "1", "--op", *lots.sample(names, 24)]
    folder = ROOT / "conformance-report" / "compile" if is_full else tmp_path
    options = ["--restart", "--check", "compile", "--dtype", "float32", *share]
    run = conformance(folder, *options, timeout=None)
    assert run.status == 0, run.stdout[-20_000:] + run.stderr[-2_000:]

    statuses = [result["status"] for result in run.results.values()]
    assert statuses.count("pass") >= 0.98 * sum(s == "pass" or s in FAILURES for s in statuses)
    # Otherwise a fault in tracing could leave everything unjudged.
    assert statuses.count("pass") >= 0.85 * len(statuses)
