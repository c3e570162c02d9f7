"""Weighs a report against the expected failures and a baseline."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from mapdevice_tools.conformance._records import FAILURES, STATUSES, Case, Report, Result
from mapdevice_tools.conformance._reports.expected import ExpectedFailure, matching_cases

KINDS = {
    "dense": "Dense ops",
    "sparse": "Sparse ops",
    "module": "Modules",
    "optimizer": "Optimizers",
    "distribution": "Other distributions",
    "runtime": "The runtime's contract",
    "test": "Tests",
}
# From the device's own work to the most foreign. An op has the last tier among those it reaches.
TIERS = ("runtime", "kernel", "composite", "library", "host")
_MISSES = ("absent", *FAILURES)


@dataclass(frozen=True)
class Score:
    """Counts of op and dtype pairs. Each pair is in one of the four that follow the total."""

    pairs: int
    passed: int  # They pass every check.
    failed: int
    absent: int
    unjudged: int  # Nothing is wrong in them, but nothing can judge some trial.
    in_baseline: int  # They pass every check in the baseline,
    still_pass: int  # and of those, these fail none now.

    @property
    def judged(self) -> int:
        return self.pairs - self.unjudged


def pair_statuses(results: list[Result]) -> dict[tuple[str, str], str]:
    """The worst status of each op and dtype for which a trial ran."""
    statuses = defaultdict(list)
    for result in results:
        if result.status != "skip":
            statuses[result.case.op, result.case.dtype].append(result.status)
    return {pair: max(found, key=STATUSES.index) for pair, found in statuses.items()}


class Verdict:
    def __init__(self, expected: list[ExpectedFailure], baseline: Report | None) -> None:
        self.expected = expected
        self.baseline = baseline
        self._before = {result.case: result for result in baseline.results} if baseline else {}

    def reason(self, result: Result) -> str | None:
        """Why a failure is expected, if it is."""
        return next((entry.reason for entry in self.expected if entry.explains(result)), None)

    def tolerated(self, result: Result) -> str | None:
        """Why a failure does not fail the run, if it does not."""
        if reason := self.reason(result):
            return f"Expected: {reason}"
        if not result.failed or self.baseline is None:
            return None
        before = self._before.get(result.case)
        # Version 1 excused a failure that the CPU shares, so such a one may not be new.
        if before is None or (before.status == "unjudged" and self.baseline.version == 1):
            return "The baseline does not judge this case." if result.status == "fail" else None
        # A wrong number that has become a crash is worse than it was.
        is_worse = before.status == "fail" and result.status != "fail"
        return "It fails in the baseline too." if before.failed and not is_worse else None

    def counts_against(self, result: Result) -> bool:
        before = self._before.get(result.case)
        is_lost = result.status == "absent" and before is not None and before.status == "pass"
        return (result.failed or is_lost) and self.tolerated(result) is None

    def now_passing(self, report: Report) -> list[ExpectedFailure]:
        """The expected failures that were run, and did not happen."""
        ran = {result.case: result for result in report.results if result.status != "skip"}
        missed = {case for case, result in ran.items() if result.status in _MISSES}
        found = matching_cases(self.expected, ran)
        return [entry for entry, cases in found if cases and missed.isdisjoint(cases)]

    def fixed(self, report: Report) -> list[Case]:
        """The cases that fail in the baseline and pass now."""
        failed = {case for case, result in self._before.items() if result.failed}
        return [r.case for r in report.results if r.case in failed and r.status == "pass"]

    def scores(self, report: Report) -> dict[str, Score]:
        now = pair_statuses(report.results)
        before = pair_statuses(
            [self._before[r.case] for r in report.results if r.case in self._before]
        )
        scores = {}
        for kind in KINDS:
            statuses = {pair: s for pair, s in now.items() if report.kinds[pair[0]] == kind}
            counts = Counter(statuses.values())
            passed_before = {pair for pair in statuses if before.get(pair) == "pass"}
            if statuses:
                scores[kind] = Score(
                    pairs=len(statuses),
                    passed=counts["pass"],
                    failed=sum(counts[status] for status in FAILURES),
                    absent=counts["absent"],
                    unjudged=counts["unjudged"],
                    in_baseline=len(passed_before),
                    still_pass=sum(statuses[pair] not in _MISSES for pair in passed_before),
                )
        return scores


def tiers_by_op(report: Report) -> dict[str, dict[str, str]]:
    """For each op, the ATen ops that it reached and their tiers."""
    reached: dict[str, dict[str, str]] = defaultdict(dict)
    for result in report.results:
        reached[result.case.op] |= result.tiers
    return reached
