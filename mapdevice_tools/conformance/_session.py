"""One run of the command: choose the cases, run those that are left, and report."""

import argparse
import os
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import closing
from difflib import get_close_matches
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from mapdevice_tools.conformance._records import (
    Case,
    Catalogue,
    Report,
    Result,
    Settings,
    dtype_name,
    is_named_by,
)
from mapdevice_tools.conformance._reports.expected import matching_cases, read_expected_failures
from mapdevice_tools.conformance._reports.files import JSON_NAME, write_reports
from mapdevice_tools.conformance._reports.terminal import render_failure, render_summary
from mapdevice_tools.conformance._reports.verdict import Verdict
from mapdevice_tools.conformance._runner.journal import Journal
from mapdevice_tools.conformance._runner.pool import Pool, usable_cores

MAPDEV_EXPECTED_FAILURES = Path(__file__).with_name("expected_failures.yaml")
_INTERRUPTED = 130


def run_session(options: argparse.Namespace) -> int:
    is_mapdev = options.device.partition(":")[0] == "mapdev"
    settings = Settings(
        device=options.device,
        imports=list(dict.fromkeys(["mapdevice"] * is_mapdev + options.imports)),
        environment={k: v for k, v in os.environ.items() if is_mapdev and k.startswith("MAPDEV_")},
        seed=options.seed,
        samples=options.samples,
    )
    expected = options.expected_failures or (MAPDEV_EXPECTED_FAILURES if is_mapdev else None)
    verdict = Verdict(read_expected_failures(expected) if expected else [], _baseline(options))
    options.output.mkdir(parents=True, exist_ok=True)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A cancelled CI job.
    try:
        jobs = options.jobs or min(usable_cores(), 8)
        with closing(Pool(settings, jobs, options.timeout)) as pool:
            catalogue = pool.catalogue()
            cases = _select(catalogue, options)
            _check_applies(verdict, settings, catalogue, cases)
            journal = Journal(options.output, settings, catalogue.torch, cases)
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
        tqdm.write(text, file=sys.stdout)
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


def _select(catalogue: Catalogue, options: argparse.Namespace) -> list[Case]:
    ops, dtypes, checks = map(set, zip(*catalogue.cases, strict=True))
    ops = _matching("op", options.op, ops, str)
    dtypes = _matching("dtype", options.dtype, dtypes, dtype_name)
    checks = _matching("check", options.check, checks, str.lower)
    if (
        "compile" not in ",".join(options.check).lower()
    ):  # It is slow, and needs a compiler backend.
        checks.discard("compile")
    cases = [c for c in catalogue.cases if c.op in ops and c.dtype in dtypes and c.check in checks]
    if not cases:
        raise ValueError("no case has that op, dtype and check together.")
    return cases


def _matching(
    kind: str, given: list[str], known: set[str], spell: Callable[[str], str]
) -> set[str]:
    patterns = [spell(part.strip()) for text in given for part in text.split(",") if part.strip()]
    if given and not patterns:
        raise ValueError(f"--{kind} needs a name.")
    chosen = set()
    for pattern in patterns or ["*"]:
        found = {n for n in known if is_named_by(n, pattern)}
        if not found:
            raise ValueError(f"unknown {kind} {pattern!r}. {_advice(pattern, known)}")
        chosen |= found
    return chosen


def _advice(pattern: str, known: Iterable[str]) -> str:
    names = sorted(known)
    if len(names) <= 25:
        return f"Use one of: {', '.join(names)}."
    guesses = [name for name in names if pattern.lower() in name.lower()][:5]
    guesses = guesses or get_close_matches(pattern, names)
    return f"Did you mean {' or '.join(guesses)}?" if guesses else "Names are those of OpInfo."


def _check_applies(
    verdict: Verdict, settings: Settings, catalogue: Catalogue, cases: list[Case]
) -> None:
    """Says if the expected failures or the baseline are about something else than this run."""
    for entry, matches in matching_cases(verdict.expected, catalogue.cases):
        if not matches:
            _note(f"{entry.place}: no case matches '{entry.pattern}' in PyTorch {catalogue.torch}.")
    if baseline := verdict.baseline:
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
