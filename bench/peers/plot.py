"""The ratios as bars in SVG, on a logarithmic axis, turned so that longer is better."""

import math
from collections.abc import Sequence
from html import escape

from peers.results import Comparison

WIDTH, LABELS, ROW, TOP, MARGIN = 940, 500, 22, 56, 56
TICKS = (1 / 16, 1 / 8, 0.25, 0.5, 1, 2, 4, 8, 16)
AHEAD, BEHIND, INK, GRID = "#2a7ab9", "#d9822b", "#222", "#ddd"


def advantage(row: Comparison, ratio: float) -> float:
    return 1 / ratio if row.lower_is_better else ratio


def plot(rows: Sequence[Comparison]) -> str:
    spreads = [[advantage(row, value) for value in vars(row.ratio()).values()] for row in rows]
    values = [0.8, 2, *(value for spread in spreads for value in spread)]
    least, most = math.log(min(values)), math.log(max(values))
    bottom = TOP + ROW * len(rows)

    def x(value: float) -> float:
        return LABELS + (math.log(value) - least) / (most - least) * (WIDTH - LABELS - MARGIN)

    def text(left: float, base: float, words: str, anchor: str = "end") -> str:
        return f'<text x="{left:.0f}" y="{base}" text-anchor="{anchor}">{escape(words)}</text>'

    def line(x1: float, y1: float, x2: float, y2: float, colour: str, width: int = 1) -> str:
        path = f"M{x1:.1f} {y1}L{x2:.1f} {y2}"
        return f'<path d="{path}" stroke="{colour}" stroke-width="{width}"/>'

    title = "How many times better Lockstep is than the best peer: median and quartiles"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 12}" '
        f'font-family="sans-serif" font-size="12" fill="{INK}">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(WIDTH / 2, 22, title, "middle"),
    ]
    for tick in TICKS:
        if least <= math.log(tick) <= most:
            parts.append(line(x(tick), TOP - 4, x(tick), bottom, INK if tick == 1 else GRID))
            parts.append(text(x(tick), TOP - 10, f"{tick:g}×", "middle"))
    for index, row in enumerate(rows):
        (low, median, high), y = spreads[index], TOP + ROW * index + ROW // 2
        parts.append(text(LABELS - 14, y + 4, f"{row.what} ({row.model}, {row.format})"))
        parts.append(line(x(1), y, x(median), y, AHEAD if median >= 1 else BEHIND, 14))
        parts.append(line(x(low), y, x(high), y, INK))
        parts.append(text(WIDTH - 8, y + 4, f"{median:.2f}"))
    return "\n".join([*parts, "</svg>", ""])
