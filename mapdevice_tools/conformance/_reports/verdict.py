"""Weighs a report against the expected failures and a baseline."""

from collections import defaultdict
from dataclasses import dataclass

from mapdevice_tools.conformance._records import FAILURES, STATUSES, Case, Report, Result
from mapdevice_tools.conformance._reports.expected import ExpectedFailure, matching_cases

KINDS = {
    "dense": "Dense ops",
    "sparse": "Sparse ops",
    "module": "Modules",
    "optimizer": "Optimizers",
    "distribution": "Other distributions",
}
# From the device's own work to the most foreign. An op has the last tier among those it reaches.
TIERS = ("runtime", "kernel", "composite", "library", "host")


@dataclass(frozen=True)
class Score:
    """Counts of op and dtype pairs."""

    pairs: int
    pass_all: int  # They pass every check.
    judged: int  # The CPU can run them at all,
    match_cpu: int  # and of those, these pass every check that the CPU passes.
    in_baseline: int  # They pass every check in the baseline,
    still_pass: int  # and of those, these fail none now.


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
        if before is None:
            return "The baseline lacks this case." if result.status == "fail" else None
        # A wrong number that has become a crash is worse than it was.
        is_worse = before.status == "fail" and result.status != "fail"
        return "It fails in the baseline too." if before.failed and not is_worse else None

    def counts_against(self, result: Result) -> bool:
        return result.failed and self.tolerated(result) is None

    def now_passing(self, report: Report) -> list[ExpectedFailure]:
        """The expected failures that were run, and did not happen."""
        ran = {result.case: result for result in report.results if result.status != "skip"}
        found = matching_cases(self.expected, ran)
        return [e for e, cases in found if cases and not any(ran[case].failed for case in cases)]

    def fixed(self, report: Report) -> list[Case]:
        """The cases that fail in the baseline and pass now."""
        failed = {case for case, result in self._before.items() if result.failed}
        return [r.case for r in report.results if r.case in failed and r.status == "pass"]

    def scores(self, report: Report) -> dict[str, Score]:
        now = pair_statuses(report.results)
        before = pair_statuses(
            [self._before[r.case] for r in report.results if r.case in self._before]
        )
        # On a pair whose samples the CPU cannot run, a backend with no kernel would look sound.
        unjudged = {r.case[:2] for r in report.results if r.case.check == "values" and not r.trials}
        scores = {}
        for kind in KINDS:
            statuses = {pair: s for pair, s in now.items() if report.kinds[pair[0]] == kind}
            sound = {pair for pair, status in statuses.items() if status not in FAILURES}
            passed_before = {pair for pair in statuses if before.get(pair) == "pass"}
            untried = sound & unjudged
            if statuses:
                scores[kind] = Score(
                    pairs=len(statuses),
                    pass_all=list(statuses.values()).count("pass"),
                    judged=len(statuses) - len(untried),
                    match_cpu=len(sound - untried),
                    in_baseline=len(passed_before),
                    still_pass=len(passed_before & sound),
                )
        return scores


def tiers_by_op(report: Report) -> dict[str, dict[str, str]]:
    """For each op, the ATen ops that it reached and their tiers."""
    reached: dict[str, dict[str, str]] = defaultdict(dict)
    for result in report.results:
        reached[result.case.op] |= result.tiers
    return reached
