"""The wording that all the reports share."""

import shlex

from mapdevice_tools.conformance._records import Report, Result, Settings
from mapdevice_tools.conformance._reports.verdict import KINDS, Verdict


def details(result: Result, settings: Settings) -> str:
    """What went wrong, with which arguments, and how to see it again."""
    call = f"\nArguments: {result.call}" if result.call else ""
    again = (
        f"\n\n{reproduction(result, settings)}" if result.label and result.status != "skip" else ""
    )
    return printable(f"{result.message}{call}{again}")


def reproduction(result: Result, settings: Settings) -> str:
    """A program that repeats the trial. Module names were checked, and all else is quoted."""
    if settings.test_files:
        return _command_for(result, settings)
    lines = []
    if settings.environment:
        lines.append(f"import os; os.environ.update({settings.environment!r})")
    lines += [f"import {module}" for module in settings.imports]
    arguments = ", ".join(map(repr, (*result.case, result.label)))
    return "\n".join(
        [
            *lines,
            "from mapdevice_tools.conformance import load_trial",
            f"trial = load_trial({arguments}, seed={settings.seed})",
            f"trial.run({settings.device!r})",
        ]
    )


def _command_for(result: Result, settings: Settings) -> str:
    """A test file must be aimed at the device as it is imported, which the command does."""
    words = ["env", *map("=".join, settings.environment.items())] if settings.environment else []
    words += ["mapdevice", "conformance", "--device", settings.device]
    words += [word for module in settings.imports for word in ("--import", module)]
    words += ["--test-file", *settings.test_files]
    return shlex.join([*words, "--op", result.case.op, "--dtype", result.case.dtype])


def score_table(report: Report, verdict: Verdict) -> list[list[str]]:
    rows = [["Pairs", "pass, of the judged", "fail", "absent", "unjudged", "of the baseline's"]]
    for kind, score in verdict.scores(report).items():
        counts = [f"{count:,}" for count in (score.failed, score.absent, score.unjudged)]
        passed, kept = (
            _share(score.passed, score.judged),
            _share(score.still_pass, score.in_baseline),
        )
        rows.append([KINDS[kind], passed, *counts, kept])
    return rows if verdict.baseline else [row[:-1] for row in rows]


def _share(part: int, whole: int) -> str:
    """Rounded down, so that only a perfect score reads 100%."""
    return f"{part:,} of {whole:,} ({10_000 * part // max(whole, 1) / 100:.2f}%)"


def printable(text: str) -> str:
    """Without the control characters that a terminal would obey and XML forbids."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
