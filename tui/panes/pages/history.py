"""The whole run against the clock, with marks for what explains its steps."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from onnxtop.profiler import units
from onnxtop.profiler.formats.entries import EventKind
from onnxtop.profiler.monitor.long_runs.history import THROTTLED, Chart, Curve
from onnxtop.tui.panes.scrolling import Document
from onnxtop.tui.render.charts import columns, graph, roomy_range
from onnxtop.tui.render.drawing import Line, StyledText, fit, hanging, section
from onnxtop.tui.render.figures import stopwatch


class _Plot(NamedTuple):
    title: str
    role: str
    written: Callable[[float], str]


_PLOTS = {
    "recent_rate": _Plot("Rate", "accent", lambda rate: f"{units.rate(rate)}/s"),
    "p99_ms": _Plot("p99", "overhead", units.duration),
    "power_w": _Plot("Power", "power", "{:.0f} W".format),
    "clock_mhz": _Plot("Clock", "kernel", "{:.0f} MHz".format),
    "temperature_c": _Plot("Temp", "warning", "{:.0f}°C".format),
    "memory_used_bytes": _Plot("Memory", "copy", units.size),
}
# Where several share a column, the first is shown. A letter is the key that causes it.
_MARKS: dict[EventKind, StyledText] = {
    "failure": ("!", "bad bold"),
    "stall": ("!", "bad bold"),
    "settings": ("o", "accent bold"),
    "restart": ("R", "accent bold"),
    "reset": ("r", "accent bold"),
    "pause": ("~", "warning bold"),
    "end": ("●", "text"),
    "start": ("▸", "text"),
}
_LABEL_WIDTH, _SCALE_WIDTH = 16, 10
_MARGIN = _LABEL_WIDTH + _SCALE_WIDTH
_TICK_EVERY = 20
_EVENTS_IN_VIEW = 3
_DAY_S = 86_400


class HistoryPage(Document):
    """A plot for each figure that was measured. The events scroll in from below, newest first."""

    _chart: Chart | None = None

    def heading(self) -> Line:
        length = f" · {stopwatch(self._chart.length_s)}" if self._chart else ""
        return [("History", "text bold"), (length, "muted")]

    def body(self, width: int) -> list[Line]:
        points = max(width - _MARGIN, 1)
        is_held = self.session.paused and self._chart and self._chart.points == points
        if not is_held and (history := self.session.history):
            self._chart = history.chart(points)
        if not (chart := self._chart):
            return []
        below = [*_throttling(chart), _marks(chart), _clock(chart), *section("Events", width)[1:]]
        plotted = [name for name in _PLOTS if name in chart.curves]
        room = self.size.height - 2 - len(below) - _EVENTS_IN_VIEW
        height = max(room // max(len(plotted), 1), 2)
        plots = (
            line for name in plotted for line in _plot(_PLOTS[name], chart.curves[name], height)
        )
        return [*plots, *below, *_events(chart, width)]


def _plot(plot: _Plot, curve: Curve, height: int) -> Iterator[Line]:
    low, high = roomy_range([point for point in curve.points if point is not None])
    figures = {"mean": curve.mean, "least": curve.least, "most": curve.most}
    facts = [f"{name:<6}{plot.written(value)}" for name, value in figures.items()]
    labels = dict(enumerate([plot.title, *facts[: 3 if height > 3 else 1]]))
    scale = {0: plot.written(high), height - 1: plot.written(low)}
    for y, line in enumerate(graph(curve.points, len(curve.points), height, low, high, plot.role)):
        label = (fit(labels.get(y, ""), _LABEL_WIDTH), "text" if y else "text bold")
        yield [label, (fit(scale.get(y, ""), _SCALE_WIDTH - 1, right=True) + " ", "muted"), *line]


def _throttling(chart: Chart) -> list[Line]:
    if not (curve := chart.curves.get(THROTTLED)):
        return []
    label = (
        f"Throttled {units.percent(curve.mean)} of the time" if curve.mean else "Never throttled"
    )
    (marks,) = columns([share or 0 for share in curve.points])
    return [[(fit(label, _MARGIN), "warning" if curve.mean else "muted"), (marks, "warning")]]


def _marks(chart: Chart) -> Line:
    kinds = [(chart.curves[kind].points, _MARKS[kind]) for kind in _MARKS if kind in chart.curves]
    marks = (
        next((mark for points, mark in kinds if points[x]), ("─", "border"))
        for x in range(chart.points)
    )
    return [(" " * _MARGIN, "text"), *marks]


def _clock(chart: Chart) -> Line:
    """The time at which every so many columns begin."""
    starts = range(0, chart.points - len(_when(chart, chart.began)) + 1, _TICK_EVERY)
    moments = (chart.began + chart.span_s * x / chart.points for x in starts)
    ticks = "".join(fit(_when(chart, moment), _TICK_EVERY) for moment in moments)
    return [(" " * _MARGIN + ticks.rstrip(), "muted")]


def _events(chart: Chart, width: int) -> Iterator[Line]:
    for moment, event in reversed(chart.events):
        mark, style = _MARKS[event.kind]
        yield from hanging((f"{mark} {_when(chart, moment)}  ", style), str(event), width)


def _when(chart: Chart, moment: float) -> str:
    layout = "%b %d %H:%M" if chart.span_s > _DAY_S else "%H:%M:%S"
    return time.strftime(layout, time.localtime(moment))
