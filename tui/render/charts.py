"""Bars, trends, graphs and histograms, in characters."""

import statistics
from collections.abc import Callable, Sequence
from itertools import pairwise

from onnxtop.profiler import units
from onnxtop.tui.render.drawing import Line, fit

LEVELS = " ▁▂▃▄▅▆▇█"
BRAILLE_BLANK = 0x2800
BRAILLE_DOTS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))
"""The bits of a braille character's dots: four rows from the top, each left then right."""

_DOT_LEVELS = " ⣀⣤⣶⣿"
_LINE_LEVELS = "⣀⣤⠤⠶⠒⠛⠉"
_TREND_STEP = 0.1
_MOST_BINS = 32
_ROOM = 0.05
_WIDEST_PILLAR = 5


def bar(share: float, width: int) -> str:
    """A bar of up to `width` cells, filled to `share` in steps of half a cell."""
    whole, half = divmod(round(_within_one(share) * max(width, 0) * 2), 2)
    return "━" * whole + "╸" * half


def meter(share: float, width: int, role: str) -> Line:
    """A bar on its track."""
    filled = bar(share, width)
    return [(filled, role), ("─" * (width - len(filled)), "border")]


def columns(shares: Sequence[float], height: int = 1, levels: str = LEVELS) -> list[str]:
    """A column for each share, as rows from the top. Only a share of 0 leaves no mark."""
    steps = len(levels) - 1
    tops = [max(round(_within_one(share) * height * steps), share > 0) for share in shares]
    return [
        "".join(levels[min(max(top - row * steps, 0), steps)] for top in tops)
        for row in reversed(range(height))
    ]


def pillars(shares: Sequence[float], width: int, height: int, role: str) -> list[Line]:
    """A pillar for each share. Where there is no room for all, neighbours have one together."""
    count = min(len(shares), width)
    edges = [len(shares) * x // count for x in range(count + 1)] if count else []
    means = [max(statistics.fmean(shares[a:b]), 1e-9) for a, b in pairwise(edges)]
    cells = min(width // max(count, 1), _WIDEST_PILLAR)
    rows = (
        "".join((level * max(cells - 1, 1)).ljust(cells) for level in row)
        for row in columns(means, height)
    )
    return [[(row, f"{role} {100 - 60 * y // height}%")] for y, row in enumerate(rows)]


def trend(values: Sequence[float], usual: float, width: int) -> str:
    """The last `width` values as a line, which is in the middle where they are as usual."""
    middle = len(_LINE_LEVELS) // 2
    steps = (round((value / usual - 1) / _TREND_STEP) for value in values[-width:] if usual > 0)
    return "".join(_LINE_LEVELS[middle + min(max(step, -middle), middle)] for step in steps)


def roomy_range(values: Sequence[float]) -> tuple[float, float]:
    """The bottom and top for a graph, with room enough that noise does not look like drama."""
    return max(min(values) - max(values) * 3 * _ROOM, 0), max(values) * (1 + _ROOM)


def graph(
    values: Sequence[float | None], width: int, height: int, low: float, high: float, role: str
) -> list[Line]:
    """A graph of a history, newest at the right, on a dotted base line that it fades towards."""
    recent = values[-width:] if width > 0 else ()
    shares = [0 if v is None else max((v - low) / (high - low or 1.0), 1e-9) for v in recent]
    rows = columns(shares, height, _DOT_LEVELS)
    empty = width - len(shares)
    blanks = [" " * empty] * (height - 1) + ["․" * empty]
    return [
        [(blank, "border"), (row, f"{role} {100 - 60 * y // height}%")]
        for y, (blank, row) in enumerate(zip(blanks, rows, strict=True))
    ]


def with_scale(plot: Callable[[int], list[Line]], top: str, bottom: str, width: int) -> list[Line]:
    """A plot with its top and bottom marked. `plot` draws it in the width that the marks leave."""
    margin = max(len(top), len(bottom))
    lines = plot(width - margin - 1)
    marks = {len(lines) - 1: bottom, 0: top}
    return [
        [(fit(marks.get(y, ""), margin, right=True) + " ", "muted"), *line]
        for y, line in enumerate(lines)
    ]


def histogram(
    samples_ms: Sequence[float], width: int, height: int, role: str, median_ms: float | None = None
) -> list[Line]:
    """A histogram of times, in `height` rows and a line of labels.

    The outer hundredths fall in the end bins. `median_ms` is for samples that are only some of the
    runs.
    """
    ordered = sorted(samples_ms)
    low, high = ordered[len(ordered) // 100], ordered[-1 - len(ordered) // 100]
    bins = [0] * max(min(_MOST_BINS, len(ordered), width), 1)
    for sample in ordered:
        place = _within_one((sample - low) / (high - low)) if high > low else 0.5
        bins[min(int(place * len(bins)), len(bins) - 1)] += 1
    shares = [bins[x * len(bins) // width] / max(bins) for x in range(width)]
    *upper, base = columns(shares, height)
    rows = [*upper, base.replace(" ", "․")]
    left, right = units.duration(low), units.duration(high)
    median = f"median {units.duration(median_ms or statistics.median(ordered))}"
    room = len(base) - len(left) - len(right)
    labels = left + (median if len(median) + 4 <= room else "").center(room) + right
    return [*([(row, f"{role} 65%")] for row in rows), [(labels, "muted")]]


def _within_one(share: float) -> float:
    return min(share, 1.0) if share > 0 else 0.0  # also turns NaN into 0
