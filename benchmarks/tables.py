"""The results as Markdown."""

import statistics
from collections.abc import Iterable, Iterator

from benchmarks.machine import Machine
from benchmarks.resources import Growth
from benchmarks.suites import MAPDEV, Suite
from benchmarks.timing import Row


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _header(first: str, *others: str) -> str:
    return f"{_line([first, *others])}\n|---|{'--:|' * len(others)}"


def _time(seconds: float) -> str:
    value, unit = (seconds * 1e3, "ms") if seconds >= 1e-3 else (seconds * 1e6, "µs")
    return f"{value:.{1 if value < 100 else 0}f} {unit}"


def machine_line(machine: Machine, device: str, version: str) -> str:
    return (
        f"{machine.processor}, {machine.threads} threads, {device}, torch {version}. Measured "
        f"peaks: {machine.flops / 1e9:.0f} GFLOP/s in float32, and {machine.bandwidth / 1e9:.0f} "
        "GB/s from memory."
    )


def suite_header(suite: Suite) -> str:
    times = (side.name for side in suite.sides)
    more = (f"Ratio to {side.name}" for side in suite.others)
    return f"## {suite.title}\n\n" + _header("Work", *times, "Ratio", "Quartiles", *more, "Share")


def suite_line(row: Row, machine: Machine) -> str:
    return _line(
        [
            row.workload.name,
            *(_time(row.seconds(side)) for side in row.suite.sides),
            f"{row.ratio:.2f}",
            "{:.2f} to {:.2f}".format(*row.quartiles),
            *(f"{row.ratio_to(side):.2f}" for side in row.suite.others),
            machine.share(row.workload, row.seconds(row.suite.ours)),
        ]
    )


def _summary_line(title: str, peer: str, ratios: list[float]) -> str:
    figures = (f"{it:.2f}" for it in (statistics.geometric_mean(ratios), min(ratios)))
    return _line([title, peer, str(len(ratios)), *figures])


def summary(results: dict[Suite, list[Row]], machine: Machine) -> str:
    lines = [_header("Work", "Peer, or the fastest of", "Rows", "Geometric mean", "Worst")]
    for suite, rows in results.items():
        peers = "; ".join(side.name for side in suite.strict_peers)
        lines.append(_summary_line(suite.title, peers, [row.strict_ratio for row in rows]))
        lines += [_summary_line(*it) for it in _other_readings(suite, rows, machine) if it[2]]
    return "\n".join(lines)


def _other_readings(
    suite: Suite, rows: list[Row], machine: Machine
) -> Iterator[tuple[str, str, list[float]]]:
    if suite.key == "gemm":
        large = [it for it in rows if "float32" in it.workload.name and it.workload.flops > 2e9]
        shares = [it.workload.flops / it.seconds(suite.ours) / machine.flops for it in large]
        yield "Large products in float32", "the measured peak", shares
    if suite.key == "compiled":
        for kind, trains in (("inference", False), ("training", True)):
            some = [row for row in rows if ("training" in row.workload.name) == trains]
            yield f"Compiled {kind}", "our eager mode", [row.ratio_to(MAPDEV) for row in some]


GROWTH_HEADER = "## Memory and growth\n\n" + _header(
    "Training step", "Peak", "CPU's peak", "Ours over the CPU's", "Work", "Time", "Memory"
)


def growth_line(growth: Growth) -> str:
    ours, base, cpu = growth.ours, growth.base, growth.cpu
    memory = (ours.peak - ours.start) / (base.peak - base.start)
    factors = (f"{factor:.1f}x" for factor in (growth.work, ours.seconds / base.seconds, memory))
    peaks = (f"{cost.peak / 2**20:.0f} MiB" for cost in (ours, cpu))
    return _line([growth.name, *peaks, f"{ours.peak / cpu.peak:.2f}", *factors])


def idling_line(share: float) -> str:
    return f"\nAfter its work, an idle device's process uses {share:.3%} of one core."
