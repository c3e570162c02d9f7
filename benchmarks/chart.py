"""The results as an SVG: a line for each suite, with a dot for each workload at its ratio."""

import math
import statistics
from html import escape

from benchmarks.suites import Suite
from benchmarks.timing import Row

_LEFT, _WIDTH, _TOP, _LINE = 270, 600, 64, 42
# The axis is logarithmic. A ratio beyond it is drawn at its end.
_TICKS = [0.5, 1, 2, 4, 8, 16]
_WIN, _LOSS = "#1f77b4", "#d95f02"


def _x(ratio: float) -> float:
    share = math.log(ratio / _TICKS[0], _TICKS[-1] / _TICKS[0])
    return round(_LEFT + _WIDTH * min(max(share, 0), 1), 1)


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def _upright(x: float, top: float, bottom: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def _suite(suite: Suite, rows: list[Row], y: int) -> list[str]:
    peers = " or ".join(side.name for side in suite.peers)
    shapes = [
        _text(_LEFT - 14, y - 2, suite.title, "end"),
        f'<g fill="#666" font-size="11">{_text(_LEFT - 14, y + 12, f"peer: {peers}", "end")}</g>',
    ]
    for index, row in enumerate(rows):
        shapes.append(
            f'<circle cx="{_x(row.ratio)}" cy="{y + (index * 3 % 5 - 2) * 4}" r="4" opacity="0.6" '
            f'fill="{_WIN if row.ratio >= 1 else _LOSS}">'
            f"<title>{escape(row.workload.name)}: {row.ratio:.2f}</title></circle>"
        )
    mean = statistics.geometric_mean(row.ratio for row in rows)
    return [*shapes, _upright(_x(mean), y - 15, y + 15, "black", 2)]


def draw(results: dict[Suite, list[Row]]) -> str:
    width, height = _LEFT + _WIDTH + 50, _TOP + _LINE * len(results) + 10
    legend = "The peer's time over ours. A dot is a workload, and a bar is their geometric mean."
    shapes = ['<rect width="100%" height="100%" fill="white"/>', _text(width / 2, 22, legend)]
    for tick in _TICKS:
        label = f"{tick}x" + (" or more" if tick == _TICKS[-1] else "")
        shapes.append(_text(_x(tick), _TOP - 10, label))
        shapes.append(_upright(_x(tick), _TOP - 4, height - 10, "#777" if tick == 1 else "#ddd"))
    for index, (suite, rows) in enumerate(results.items()):
        shapes += _suite(suite, rows, _TOP + index * _LINE + _LINE // 2)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" role="img" '
        'font-family="sans-serif" font-size="13">\n' + "\n".join(shapes) + "\n</svg>\n"
    )
