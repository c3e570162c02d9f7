"""The benchmark's command and its arithmetic. No test here asserts a speed."""

import json
import re
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy
import pytest

from benchmarks import chart, figures, page, tables
from benchmarks.contender import Contender
from benchmarks.machine import Machine
from benchmarks.suites import CPU, CPU_KEEPING, MAPDEV, OPENBLAS, SUITES
from benchmarks.timing import Row, check_agreement
from benchmarks.workloads import Side, Sizes, Workload
from support import ROOT, run_python

MACHINE = Machine("", 1, 100, 100)
MARKS = "<!-- {0} -->\nold\n<!-- end of {0} -->\n"


def run_benchmarks(*arguments, **options):
    command = [sys.executable, "-m", "benchmarks", *map(str, arguments)]
    return run_python(
        f"sys.exit(subprocess.call({command}))", prelude="import subprocess, sys", **options
    )


@pytest.mark.slow
def test_a_run_rewrites_only_the_marked_parts_of_a_page(tmp_path):
    file = tmp_path / "page.md"
    file.write_text(f"Before\n{MARKS.format('summary')}After\n")
    output = run_benchmarks("tiny: add,", "--rounds", 1, "--page", file).stdout
    (line,) = re.findall(r"^\| add, 4 x 4 \| [\d.]+ .s \| [\d.]+ .s \|.*", output, re.MULTILINE)
    assert re.fullmatch(r"Before\n.*GFLOP/s.*Geometric.*\nAfter\n", file.read_text(), re.DOTALL)
    assert line in (tmp_path / "benchmarks.md").read_text()
    assert "\nold\n" not in file.read_text()
    assert len(ElementTree.parse(tmp_path / "page.svg").findall("{*}circle")) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["no such row"], "no row's name contains"), (["--page", "README.md"], "needs the lines")],
)
def test_bad_options_are_refused_before_anything_runs(arguments, message):
    result = run_benchmarks(*arguments, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_peer_that_is_not_installed_is_named_and_left_out():
    there, gone = Side("there", runtime="json"), Side("gone", runtime="json", needs=("no_such",))
    assert (there.missing, gone.missing) == ([], ["no_such"])
    assert replace(SUITES[0], peers=(gone, there)).with_installed_peers().peers == (there,)


def test_the_cpu_is_timed_without_the_device():
    contender = Contender(CPU)
    assert not contender.call(eval, "'mapdevice' in __import__('sys').modules")
    contender.close()


def test_a_ratio_is_to_the_faster_peer():
    gemm, work = SUITES[0], Workload("<a & b>", print, flops=100, bytes=10)
    rows = [
        Row(
            gemm,
            work,
            {MAPDEV: [2, 2, 4], CPU: [9, 9, 9], OPENBLAS: [8, 6, 20]},
        ),
        Row(
            gemm,
            work,
            {MAPDEV: [4, 4, 4], CPU: [1, 1, 1], OPENBLAS: [2, 2, 2]},
        ),
    ]
    assert [row.ratio for row in rows] == [4, 0.25]
    assert tables.summary({gemm: rows}, MACHINE).endswith("| 2 | 1.00 | 0.25 |")
    assert tables.suite_line(rows[0], MACHINE).endswith("| 50% FMA |")
    dot = ElementTree.fromstring(chart.draw({gemm: rows})).find("{*}circle/{*}title")
    assert dot.text == "<a & b>: 4.00"


@pytest.mark.parametrize("is_random", [False, True])
@pytest.mark.parametrize("factor", [1.1, float("nan")])
def test_a_wrong_result_is_not_timed(factor, is_random):
    work = Workload("noise", print, is_random=is_random)
    expected = numpy.random.default_rng(0).normal(size=100_000)
    check_agreement(work, MAPDEV, expected[::-1] if is_random else expected, expected)
    with pytest.raises(RuntimeError, match="noise: mapdev's result is off"):
        check_agreement(work, MAPDEV, expected * factor, expected)


@pytest.mark.parametrize("suite", SUITES, ids=lambda suite: suite.key)
def test_a_seed_draws_other_shapes_and_the_same_each_time(suite):
    plain, varied, again = ([w.name for w in suite.workloads(Sizes(s))] for s in (None, 1, 1))
    assert plain != varied == again


def test_the_readmes_figures_are_those_of_the_results():
    for name, text in figures.readme_sections().items():
        assert page.read(ROOT / "README.md", name) == text, "run `make docs`"


def test_the_score_leads_with_all_pairs(tmp_path):
    dense = {"pairs": 2000, "passed": 1592, "unjudged": 400}
    (tmp_path / "report.json").write_text(json.dumps({"torch": "2", "scores": {"dense": dense}}))
    first, second = figures.score_table(tmp_path / "report.json").splitlines()[2:]
    assert "| 2,000 | 1,592 (79.60%)" in first
    assert "| 1,600 | 1,592 (99.50%)" in second


def test_a_summary_counts_the_cpu_with_its_memory_kept():
    (suite,) = (it for it in SUITES if it.key == "kernels")
    turns = [{MAPDEV: [1], CPU: [8], CPU_KEEPING: [2]}, {MAPDEV: [1], CPU: [8], CPU_KEEPING: [9]}]
    rows = [Row(suite, Workload("work", print), it) for it in turns]
    assert tables.summary({suite: rows}, MACHINE).endswith(
        "| CPU; CPU, memory kept | 2 | 4.00 | 2.00 |"
    )
