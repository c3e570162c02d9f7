"""What the command prints."""

from collections import Counter

from mapdevice_tools.conformance._records import CHECKS, STATUSES, Report, Result, Settings
from mapdevice_tools.conformance._reports.text import details, printable, score_table
from mapdevice_tools.conformance._reports.verdict import Verdict

_MOST_LISTED = 20


def render_failure(result: Result, settings: Settings) -> str:
    # Not indented, so that the program can be pasted as it is.
    return f"{result.status.upper()}: {result.case}\n{details(result, settings)}\n"


def render_summary(report: Report, verdict: Verdict) -> str:
    settings = report.settings
    samples = f"at most {settings.samples} samples a case" if settings.samples else "all samples"
    if not settings.samples and any(result.case.check == "compile" for result in report.results):
        samples += " (a few when compiled)"
    lines = [f"{settings.device} on PyTorch {report.torch}, {samples}, seed {settings.seed}", ""]
    lines += [*_status_table(report), "", *_aligned(score_table(report, verdict))]

    lines += _listing("Absent from the runtime", _absent_features(report), most=None)
    lines += _listing("Tests that do not apply", _reasons_to_skip(report))
    scope = " on these samples" if settings.samples else ""
    lines += _listing(
        f"Expected to fail, but passing{scope}",
        [f"{entry.pattern} ({entry.place})" for entry in verdict.now_passing(report)],
        most=None,
    )
    lines += _listing("Fixed since the baseline", list(map(str, verdict.fixed(report))))
    blamed = [f"{r.case}: {r.status}" for r in report.results if verdict.counts_against(r)]
    lines += _listing("Regressions" if verdict.baseline else "Unexpected failures", blamed)

    failures = sum(result.failed for result in report.results)
    expected = sum(r.failed and verdict.reason(r) is not None for r in report.results)
    counts = f"{len(report.results):,} cases, {failures:,} failures, {expected:,} of them expected"
    if verdict.baseline:
        excused = sum(r.failed and verdict.tolerated(r) is not None for r in report.results)
        counts += f" and {excused - expected:,} no worse than the baseline"
    lines += ["", f"{'FAILED' if blamed else 'PASSED'}: {counts}."]
    return printable("\n".join(lines))


def _status_table(report: Report) -> list[str]:
    counts = Counter((result.case.check, result.status) for result in report.results)
    checks = [check for check in CHECKS if any(counts[check, status] for status in STATUSES)]
    rows = [[check, *(f"{counts[check, status]:,}" for status in STATUSES)] for check in checks]
    return _aligned([["Cases", *STATUSES], *rows])


def _absent_features(report: Report) -> list[str]:
    """A line for each feature, with its chapter of the book, which ends each message."""
    found: dict[str, list[Result]] = {}
    for result in report.results:
        if result.case.check == "runtime":
            found.setdefault(result.case.op.rpartition(".")[0], []).append(result)
    lines = []
    for feature, results in found.items():
        if absent := [result for result in results if result.status == "absent"]:
            part = "" if absent == results else f" ({len(absent)} of {len(results)} promises)"
            lines.append(f"{feature}{part}. {absent[0].message.splitlines()[-1]}")
    return lines


def _reasons_to_skip(report: Report) -> list[str]:
    skipped = [r for r in report.results if r.case.check == "tests" and r.status == "skip"]
    counts = Counter(result.message.partition("\n")[0][:90] for result in skipped)
    return [f"{count:6,}  {reason}" for reason, count in counts.most_common()]


def _aligned(rows: list[list[str]]) -> list[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["   ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]


def _listing(title: str, items: list[str], most: int | None = _MOST_LISTED) -> list[str]:
    shown = [f"  {item}" for item in items[:most]]
    if len(shown) < len(items):
        shown.append(f"  and {len(items) - len(shown):,} more")
    return ["", f"{title}:", *shown] if items else []
