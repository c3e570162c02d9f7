"""Times mapdev against its peers, and prints the tables of docs/run/benchmarks.md."""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks import chart, page, resources, tables
from benchmarks.machine import Machine
from benchmarks.suites import SUITES, Suite
from benchmarks.timing import Row, run_suite
from benchmarks.workloads import Sizes


def _parse_options() -> argparse.Namespace:
    keys = ", ".join([*(suite.key for suite in SUITES), "resources"])
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    text = f'run only the rows whose "suite: name" contains this. The suites are {keys}'
    parser.add_argument("text", nargs="?", default="", help=text)
    parser.add_argument("--rounds", type=int, default=9, help="turns for each side (default: 9)")
    parser.add_argument("--vary", type=int, metavar="SEED", help="draw other shapes from this seed")
    parser.add_argument(
        "--page", type=Path, help="write the summary here, and the tables and a chart beside it"
    )
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not (_chosen(options) or options.text in "resources:"):
        parser.error(f"no row's name contains {options.text!r}. The suites are {keys}.")
    if options.page and not page.has_marks(options.page, "summary"):
        parser.error(f"{options.page} needs the lines <!-- summary --> and <!-- end of summary -->")
    return options


def _chosen(options: argparse.Namespace) -> dict[Suite, list[int]]:
    indices = {
        suite: [
            index
            for index, workload in enumerate(suite.workloads(Sizes(options.vary)))
            if options.text in f"{suite.key}: {workload.name}"
        ]
        for suite in SUITES
    }
    return {suite: some for suite, some in indices.items() if some}


def _measure(
    options: argparse.Namespace, machine: Machine, results: dict[Suite, list[Row]]
) -> Iterator[str]:
    """Yields the lines of the tables as they are measured, and adds their rows to `results`."""
    for suite, indices in _chosen(options).items():
        for side in suite.peers:
            if side.missing:
                yield f"\n{side.name} is left out, for want of {', '.join(side.missing)}."
        if not (suite := suite.with_installed_peers()).peers:
            continue
        yield f"\n{tables.suite_header(suite)}"
        for row in run_suite(suite, indices, options.vary, options.rounds):
            results.setdefault(suite, []).append(row)
            yield tables.suite_line(row, machine)
    if options.text in "resources:":
        yield f"\n{tables.GROWTH_HEADER}"
        yield from map(tables.growth_line, resources.measure_growth())
        yield tables.idling_line(resources.measure_idling())


def main() -> None:
    options = _parse_options()
    # These would keep the contenders' OpenBLAS from choosing its best kernels.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    # The contenders' processes import this module too, and the CPU's must not have the device.
    from mapdevice import device as mapdev

    machine = Machine.measure(torch.get_num_threads())
    setting = tables.machine_line(machine, mapdev.get_device_name(), torch.__version__)
    print(setting)
    results: dict[Suite, list[Row]] = {}
    lines = []
    for line in _measure(options, machine, results):
        print(line, flush=True)
        lines.append(line)
    summary = tables.summary(results, machine)
    if results:
        print(f"\n{summary}")

    if options.page:
        page.rewrite(options.page, "summary", f"{setting}\n\n{summary}")
        page.write_tables(options.page, setting, lines)
        options.page.with_suffix(".svg").write_text(chart.draw(results), encoding="utf-8")


if __name__ == "__main__":
    main()
