"""Writes the README's figures from the results in docs/, so that none is typed by hand.

Given a conformance report, it first writes that report's score to docs/test/conformance.md.
"""

import argparse
import json
import re
from pathlib import Path

from benchmarks import page

ROOT = Path(__file__).resolve().parent.parent
PERFORMANCE, CONFORMANCE = ROOT / "docs/run/performance.md", ROOT / "docs/test/conformance.md"
# The suites that the README shows, by their titles.
_HEADLINES = {
    "Models, eager": "Models, eager",
    "Models, compiled": "Models, both under `torch.compile`",
    "Models, against inference runtimes": "Compiled models, against ONNX Runtime and OpenVINO",
    "Text from a 360M Llama": "A Llama in 16, 8 and 4 bits, against llama.cpp",
    "Common kernels": "Common kernels",
    "Products in float32 and float64": "Matrix products, also against OpenBLAS",
    "Ops on a few elements": "Ops on a few elements",
    "Graphs": "200 such ops, replayed as a graph",
}


def score_table(report: Path) -> str:
    results = json.loads(report.read_text(encoding="utf-8"))
    dense = results["scores"]["dense"]

    def row(title: str, whole: int) -> str:
        return f"| {title} | {whole:,} | {dense['passed']:,} ({dense['passed'] / whole:.2%}) |"

    return "\n".join(
        [
            f"| Dense op and dtype pairs of torch {results['torch']} | Count | Pass every check |",
            "|---|--:|--:|",
            row("All of them", dense["pairs"]),
            row("Those that can be judged", dense["pairs"] - dense["unjudged"]),
        ]
    )


def readme_sections() -> dict[str, str]:
    machine, _, summary = page.read(PERFORMANCE, "summary").partition("\n\n")
    rows = {cells[0]: cells for line in summary.splitlines() if (cells := line[2:-2].split(" | "))}
    speed = [machine.partition(" Measured")[0], "", "| Work | Geometric mean | Worst |"]
    speed.append("|---|--:|--:|")
    for title, name in _HEADLINES.items():
        speed.append(f"| {name} | {' | '.join(f'{it}×' for it in rows[title][-2:])} |")

    strict, kinder = map(float, re.findall(r"\(([\d.]+)%\)", page.read(CONFORMANCE, "score")))
    score = (
        f"With the fallback forbidden, mapdev passes every check on {strict:.1f}% of OpInfo's "
        f"dense op and dtype\npairs, and on {kinder:.1f}% of those that can be judged."
    )
    return {"speed": "\n".join(speed), "score": score}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.figures", description=__doc__)
    parser.add_argument("report", nargs="?", type=Path, help="a run's report.json")
    if report := parser.parse_args().report:
        page.rewrite(CONFORMANCE, "score", score_table(report))
    for name, text in readme_sections().items():
        page.rewrite(ROOT / "README.md", name, text)


if __name__ == "__main__":
    main()
