"""The plot of the roofline: marks under roofs, on logarithmic axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from onnxtop.profiler.frame import Ceilings
from onnxtop.tui.render.charts import BRAILLE_BLANK, BRAILLE_DOTS
from onnxtop.tui.render.drawing import Line, StyledText, fit

_AXIS_WIDTH = 8
_AXIS_ROWS = 3

_Cells = dict[tuple[int, int], StyledText]
"""What the plot's cells hold, by column and row, counted from the bottom left."""


@dataclass(frozen=True)
class Mark:
    """A point of the plot, and the symbol that is drawn there."""

    intensity: float
    """The arithmetic for each byte moved, in FLOP a byte."""
    teraflops: float
    symbol: StyledText


class _Scale:
    """A logarithmic axis over whole decades."""

    def __init__(self, values: Sequence[float], cells: int) -> None:
        self.low = math.floor(math.log10(min(values)))
        self.high = math.floor(math.log10(max(values))) + 1
        self.cells = cells

    def place(self, value: float) -> float:
        return (math.log10(value) - self.low) / (self.high - self.low) * (self.cells - 1) + 0.5

    def value(self, place: float) -> float:
        return math.pow(10, self.low + (place - 0.5) / (self.cells - 1) * (self.high - self.low))

    def ticks(self) -> dict[int, str]:
        return {int(self.place(10.0**n)): f"{10.0**n:g}" for n in range(self.low, self.high + 1)}


def plot(marks: Sequence[Mark], ceilings: Ceilings | None, width: int, height: int) -> list[Line]:
    """Draw the marks under the roofs, with axes.

    A later mark hides an earlier one in its cell. There are no lines if there is no room.
    """
    if width - _AXIS_WIDTH < 2 or height - _AXIS_ROWS < 2:
        return []
    bandwidth = ceilings.gigabytes_per_s / 1e3 if ceilings else 0.0
    measured = ceilings.tflops if ceilings and bandwidth > 0 else {}
    peaks = {name: peak for name, peak in measured.items() if peak > 0}
    ridges = [peak / bandwidth * 2 for peak in peaks.values()]
    across = _Scale([*(mark.intensity for mark in marks), *ridges], width - _AXIS_WIDTH)
    up = _Scale([*(mark.teraflops for mark in marks), *peaks.values()], height - _AXIS_ROWS)
    cells = _roofs(peaks, bandwidth, across, up)
    for mark in marks:
        cells[int(across.place(mark.intensity)), int(up.place(mark.teraflops))] = mark.symbol
    return _with_axes(cells, across, up)


def _roofs(peaks: dict[str, float], bandwidth: float, across: _Scale, up: _Scale) -> _Cells:
    """Each roof in braille dots, two across and four up in a cell, with its type at its end."""
    dots: dict[tuple[int, int], int] = {}
    names: dict[int, str] = {}
    for name, peak in peaks.items():
        for x in range(across.cells * 2):
            y = math.floor(up.place(min(peak, bandwidth * across.value((x + 0.5) / 2))) * 4)
            cell = x // 2, y // 4
            dots[cell] = dots.get(cell, BRAILLE_BLANK) | BRAILLE_DOTS[3 - y % 4][x % 2]
        row = int(up.place(peak))
        names[row] = f"{names.get(row, '')} {name}"
    cells = {cell: (chr(code), "power") for cell, code in dots.items()}
    for row, text in names.items():
        for x, character in enumerate(text, across.cells - len(text)):
            cells[x, row] = (character, "power")
    return cells


def _with_axes(cells: _Cells, across: _Scale, up: _Scale) -> list[Line]:
    heights, places = up.ticks(), across.ticks()
    lines: list[Line] = [[("TFLOP/s", "muted")]]
    for y in reversed(range(up.cells)):
        label = fit(heights.get(y, ""), _AXIS_WIDTH - 2, right=True)
        line = [(label, "muted"), (" ┤" if y in heights else " │", "border")]
        grid = ("·   " if y in heights else " ") * across.cells
        done = 0
        for x in sorted(x for x, row in cells if row == y and x >= 0):
            line += [(grid[done:x], "border"), cells[x, y]]
            done = x + 1
        lines.append([*line, (grid[done : across.cells], "border")])
    rule = "".join("┬" if x in places else "─" for x in range(across.cells))
    labels = ""
    for x, text in places.items():
        if (start := min(x, across.cells - len(text))) >= len(labels):
            labels = labels.ljust(start) + text
    lines.append([("╰".rjust(_AXIS_WIDTH) + rule, "border")])
    return [*lines, [("FLOP/B".ljust(_AXIS_WIDTH) + labels, "muted")]]
