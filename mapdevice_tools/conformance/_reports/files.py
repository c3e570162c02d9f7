"""Writes the JSON report, the JUnit XML and the HTML page."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from mapdevice_tools.conformance._records import CHECKS, Report
from mapdevice_tools.conformance._reports.text import details, printable, score_table
from mapdevice_tools.conformance._reports.verdict import TIERS, Verdict, tiers_by_op

JSON_NAME = "report.json"
_UNSUITED = "No sample suits the check."


def write_reports(folder: Path, report: Report, verdict: Verdict) -> list[Path]:
    renderers = {JSON_NAME: _render_json, "junit.xml": _render_junit, "report.html": _render_page}
    for name, render in renderers.items():
        # An interruption must not leave half of a report in place of the last one.
        draft = folder / f"{name}.part"
        draft.write_text(render(report, verdict), encoding="utf-8")
        draft.replace(folder / name)
    return [folder / name for name in renderers]


def _render_json(report: Report, verdict: Verdict) -> str:
    """With a line for each result, so that a baseline under version control diffs well."""
    record = report.to_json()
    record["scores"] = {kind: asdict(score) for kind, score in verdict.scores(report).items()}
    results = record.pop("results")
    for result, fields in zip(report.results, results, strict=True):
        if reason := verdict.reason(result):
            fields["expected"] = reason
    head = json.dumps(record, indent=1).removesuffix("\n}")
    rows = ",\n".join(f"  {json.dumps(fields)}" for fields in results)
    return f'{head},\n "results": [\n{rows}\n ]\n}}\n'


def _render_junit(report: Report, verdict: Verdict) -> str:
    suite = ElementTree.Element(
        "testsuite", name=printable(f"conformance {report.settings.device}")
    )
    for result in report.results:
        op, dtype, check = result.case
        case = ElementTree.SubElement(
            suite, "testcase", classname=op, name=f"{check}[{dtype}]", time=str(result.seconds)
        )
        if result.status == "pass":
            continue
        message = result.message.partition("\n")[0]
        if verdict.counts_against(result):
            tag = "error" if result.status in ("hang", "crash") else "failure"
        else:
            tag = "skipped"
            message = verdict.tolerated(result) or f"{result.status}: {message or _UNSUITED}"
        element = ElementTree.SubElement(case, tag, message=printable(message))
        element.text = details(result, report.settings)

    suite.set("tests", str(len(report.results)))
    for attribute, tag in {"failures": "failure", "errors": "error", "skipped": "skipped"}.items():
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    suite.set("time", f"{sum(result.seconds for result in report.results):.3f}")
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _render_page(report: Report, verdict: Verdict) -> str:
    ops: dict[str, dict[str, Any]] = {
        name: {
            "name": name,
            "kind": report.kinds[name],
            "tier": max(reached.values(), key=TIERS.index, default=""),
            "reached": reached,
            "dtypes": {},
        }
        for name, reached in tiers_by_op(report).items()
    }
    for result in report.results:
        op, dtype, check = result.case
        row = [check, result.status, result.trials]
        if result.message:
            row += [details(result, report.settings), verdict.tolerated(result)]
        ops[op]["dtypes"].setdefault(dtype, []).append(row)

    data = {
        "torch": report.torch,
        "settings": asdict(report.settings),
        "checks": CHECKS,
        "tiers": TIERS,
        "scores": score_table(report, verdict),
        "ops": sorted(ops.values(), key=lambda op: op["name"].lower()),
    }
    # With no "<" in it, no message can end the script element. The page shows it only as text.
    embedded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    template = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    return template.replace("REPORT_DATA", embedded)
