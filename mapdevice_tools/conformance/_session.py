"""One run of the command: choose the cases, run those that are left, and report."""

import argparse
import os
import signal
import sys
from contextlib import closing
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from mapdevice_tools.conformance._command import imports_for
from mapdevice_tools.conformance._names import Names
from mapdevice_tools.conformance._records import Case, Catalogue, Report, Result, Settings
from mapdevice_tools.conformance._reports.expected import (
    ExpectedFailure,
    matching_cases,
    read_expected_failures,
)
from mapdevice_tools.conformance._reports.files import JSON_NAME, write_reports
from mapdevice_tools.conformance._reports.terminal import render_failure, render_summary
from mapdevice_tools.conformance._reports.verdict import Verdict
from mapdevice_tools.conformance._runner.journal import Journal
from mapdevice_tools.conformance._runner.pool import Pool, usable_cores
from mapdevice_tools.conformance._selection import select_cases

# The devices whose known failures come with the tool.
_EXPECTED_FAILURES = {
    "mapdev": Path(__file__).with_name("expected_failures.yaml"),
    "cpu": Path(__file__).with_name("faults_of_the_cpu.yaml"),
}
_INTERRUPTED = 130


def run_session(options: argparse.Namespace) -> int:
    device_type = options.device.partition(":")[0]
    is_mapdev = device_type == "mapdev"
    settings = Settings(
        device=options.device,
        imports=imports_for(options),
        environment={k: v for k, v in os.environ.items() if is_mapdev and k.startswith("MAPDEV_")},
        seed=options.seed,
        samples=options.samples,
        test_files=list(dict.fromkeys(str(path.resolve()) for path in options.test_file)),
    )
    default = None if settings.test_files else _EXPECTED_FAILURES.get(device_type)
    file = options.expected_failures or default
    expected, baseline = read_expected_failures(file) if file else [], _baseline(options)
    options.output.mkdir(parents=True, exist_ok=True)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A cancelled CI job.
    try:
        jobs = options.jobs or min(usable_cores(), 8)
        with closing(Pool(settings, jobs, options.timeout)) as pool:
            catalogue, build = pool.catalogue()
            names = Names(catalogue)
            cases = select_cases(catalogue, names, options)
            if options.expected_failures:
                _note_misprints(expected, names, catalogue)
            verdict = Verdict([it for entry in expected for it in entry.spelt(names)], baseline)
            if baseline:
                _check_applies(baseline, settings, cases)
            journal = Journal(options.output, settings, build, cases)
            if options.restart:
                journal.remove()
            results = _collect(pool, journal, cases, settings, verdict)
    except KeyboardInterrupt:
        _note("interrupted. The same command resumes the run.")
        return _INTERRUPTED

    kinds = {case.op: catalogue.kinds[case.op] for case in cases}
    report = Report(settings, catalogue.torch, kinds, results)
    paths = write_reports(options.output, report, verdict)
    journal.remove()
    _say(f"{render_summary(report, verdict)}\nReports: {', '.join(map(str, paths))}")
    return int(any(map(verdict.counts_against, results)))


def _say(text: str) -> None:
    try:
        # In a log the bar would be written again after each failure.
        (tqdm.write if sys.stderr.isatty() else print)(text, file=sys.stdout)
        sys.stdout.flush()
    except BrokenPipeError:  # As with `| head`. The reports and the exit status still matter.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _note(text: str) -> None:
    print(f"mapdevice: {text}", file=sys.stderr)


def _baseline(options: argparse.Namespace) -> Report | None:
    if options.baseline is None:
        return None
    if options.baseline.resolve() == (options.output / JSON_NAME).resolve():
        raise ValueError(
            f"this run would overwrite its baseline, {options.baseline}. Copy that elsewhere, or "
            "give another --output."
        )
    return Report.read(options.baseline)


def _note_misprints(expected: list[ExpectedFailure], names: Names, catalogue: Catalogue) -> None:
    for entry in expected:
        if any(cases for _, cases in matching_cases(entry.spelt(names), catalogue.cases)):
            continue
        fields = entry.pattern._asdict().items()
        advice = [names.advice(*field) for field in fields if not names.matching(*field)]
        problem = f"{entry.place}: no case matches '{entry.pattern}' in PyTorch {catalogue.torch}."
        _note(" ".join([problem, *advice]))


def _check_applies(baseline: Report, settings: Settings, cases: list[Case]) -> None:
    """Says if the baseline is about something else than this run."""
    lacking = len(set(cases) - {result.case for result in baseline.results})
    if lacking == len(cases):
        raise ValueError("the baseline has none of these cases, so nothing could fail.")
    if lacking:
        _note(f"the baseline lacks {lacking:,} cases. Of those, only a crash or a hang counts.")
    if (baseline.settings.seed, baseline.settings.samples) != (settings.seed, settings.samples):
        _note("the baseline ran other samples, so an old fault may look like a regression.")


def _collect(
    pool: Pool, journal: Journal, cases: list[Case], settings: Settings, verdict: Verdict
) -> list[Result]:
    results = journal.read()
    if results:
        _note(f"resuming after {len(results):,} of {len(cases):,} cases. --restart begins anew.")
    earlier, left = list(results.values()), [case for case in cases if case not in results]
    failures = 0
    # In a log, the bar gets a line now and then.
    interval = 0.2 if sys.stderr.isatty() else 60
    with tqdm(
        total=len(cases),
        initial=len(earlier),
        unit="case",
        mininterval=interval,
        maxinterval=interval,
        smoothing=0,
    ) as bar:
        for result in chain(earlier, pool.run(left, journal.add)):
            if result.case not in results:
                results[result.case] = result
                bar.update()
            failures += result.failed
            bar.set_postfix_str(f"{failures} failed, {result.case.op}", refresh=False)
            if verdict.counts_against(result):
                _say(render_failure(result, settings))
    return [results[case] for case in cases]
