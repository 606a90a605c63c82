"""The boxes that only load or a mix has: its figures, rate against p99, and the shapes."""

import itertools
from collections.abc import Iterator, Sequence

from onnxtop.profiler import units
from onnxtop.profiler.frame import Load, LoadPoint, Phase
from onnxtop.tui.panes.base import Pane
from onnxtop.tui.render.charts import BRAILLE_BLANK, BRAILLE_DOTS, meter, with_scale
from onnxtop.tui.render.drawing import (
    BOX_MARGIN,
    Line,
    box,
    first_that_fits,
    fit,
    fit_name,
    joined,
    message_box,
    spread,
)
from onnxtop.tui.render.figures import whole_percent

_LABEL_WIDTH = 8
_TIME_WIDTH = 9
_SHORTEST_NAME = 9
_SHAPE_COLUMNS = ("median", "steady", "switched", "first")
_PROGRAM_COLUMNS = ("median", "first")  # its shapes are never timed alone


class LoadPane(Pane):
    """How requests are sent, and how their latency splits."""

    def draw(self, width: int, height: int) -> list[Line]:
        if not (load := self.session.frame.counted_load):
            return []
        inner = width - BOX_MARGIN
        level = f"{'up to ' if load.offered_rate else ''}{load.concurrency} in flight"
        title = [("Load", "text bold"), (f" · {level}", "muted")]
        footnote = [(units.counted(load.sessions, "session"), "muted")]
        if load.offered_rate:
            backlog = (f"backlog {load.backlog:,}", "bad" if load.is_overloaded else "muted")
            footnote = first_that_fits([[*footnote, (" · ", "muted"), backlog], [backlog]], inner)
        body = [_rates(load, inner), *_latency(load, inner)]
        return box(body, width, height, title=title, footnote=footnote)


def _rates(load: Load, width: int) -> Line:
    figure: Line = [(units.rate(load.achieved_rate or 0), "text")]
    if load.offered_rate:
        figure.append((f" of {units.rate(load.offered_rate)}", "text"))
    label = ("overload", "bad bold") if load.is_overloaded else ("requests", "muted")
    return spread([label], [*figure, ("/s", "muted")], width)


def _latency(load: Load, width: int) -> Iterator[Line]:
    parts = {("waiting", "overhead"): load.waiting_ms, ("running", "kernel"): load.running_ms}
    whole_ms = sum(filter(None, parts.values()))
    for (label, role), ms in parts.items():
        if ms is not None and whole_ms:
            bar = meter(ms / whole_ms, width - _LABEL_WIDTH - _TIME_WIDTH, role)
            yield [(fit(label, _LABEL_WIDTH), "muted"), *bar, (_time(ms), "text")]


class CurvePane(Pane):
    """The p99 of each level of load against its rate. The present level is marked."""

    def draw(self, width: int, height: int) -> list[Line]:
        if not (load := self.session.frame.counted_load):
            return []
        inner = width - BOX_MARGIN
        if not (points := [point for point in load.curve if point.p99_ms]):
            cause = "past capacity" if load.is_overloaded else "too few requests"
            return message_box("p99", f"{units.MISSING}: {cause}", width, height)
        points.sort(key=lambda point: (point.offered_rate or 0, point.concurrency))
        top_ms, top_rate = max(p.p99_ms or 0 for p in points), max(p.rate for p in points)

        def plot(columns: int) -> list[Line]:
            return _curve(points, load.curve[-1], (top_rate, top_ms), max(columns, 1), height - 2)

        body = with_scale(plot, units.duration(top_ms), "0", inner)
        rates = f"0 → {units.rate(top_rate)}"
        wordings = (f"against {rates} inferences/sec", f"{rates} inf/s")
        footnote = first_that_fits([[(words, "muted")] for words in wordings], inner)
        return box(body, width, height, title=[("p99", "text bold")], footnote=footnote)


def _curve(
    points: Sequence[LoadPoint], now: LoadPoint, tops: tuple[float, float], width: int, height: int
) -> list[Line]:
    """The points as marks, joined by a dotted line. Both axes start at zero."""
    dots = [
        (p.rate / tops[0] * (2 * width - 1), (1 - (p.p99_ms or 0) / tops[1]) * (4 * height - 1))
        for p in points
    ]
    bits = [[0] * width for _ in range(height)]
    for (x0, y0), (x1, y1) in itertools.pairwise(dots):
        steps = round(max(abs(x1 - x0), abs(y1 - y0)))
        for step in range(steps):
            x, y = round(x0 + (x1 - x0) * step / steps), round(y0 + (y1 - y0) * step / steps)
            bits[y // 4][x // 2] |= BRAILLE_DOTS[y % 4][x % 2]
    rows = [[(chr(BRAILLE_BLANK + b) if b else " ", "muted") for b in row] for row in bits]
    for point, (across, down) in sorted(zip(points, dots, strict=True), key=lambda p: p[0] == now):
        mark = ("●", "accent") if point == now else ("o", "text")
        rows[round(down) // 4][round(across) // 2] = mark
    return rows


class ShapesPane(Pane):
    """The shapes of a mix. The one whose kernels are shown is marked."""

    def draw(self, width: int, height: int) -> list[Line]:
        frame, chosen = self.session.frame, self.session.phase
        if not frame.is_mix:
            return []
        inner, rows = width - BOX_MARGIN, max(height - 2, 1)
        names = [phase.name for phase in frame.phases]
        size = _common_size(names)
        longest = max(len(name.removeprefix(f"{size}=")) for name in names)
        room = inner - len(" 100%") - min(longest, max(inner // 3, _SHORTEST_NAME))
        columns = (_PROGRAM_COLUMNS if frame.program else _SHAPE_COLUMNS)[
            : max(room // _TIME_WIDTH, 1)
        ]
        first = max(names.index(chosen) - rows + 1, 0) if chosen else 0
        shown = frame.phases[first : first + rows]
        body = [_shape(phase, size, columns, phase.name == chosen, inner) for phase in shown]
        headings = "".join(name.rjust(_TIME_WIDTH) for name in columns).lstrip()
        facts = (size and f"by {size}", f"{len(shown)} of {len(names)}" * (shown != frame.phases))
        return box(
            body,
            width,
            height,
            title=[("Shapes", "text bold")],
            corner=[(headings, "muted")],
            footnote=joined([(fact, "muted")] for fact in facts if fact),
        )


def _common_size(names: Sequence[str]) -> str:
    """The name of the size that varies, if it is one alone: `seq`, of `seq=16` and `seq=17..20`."""
    size, *others = {name.rpartition("=")[0] for name in names}
    return "" if others or "=" in size else size


def _shape(phase: Phase, size: str, columns: Sequence[str], is_chosen: bool, width: int) -> Line:
    alone = phase.switching
    times = {
        "median": phase.timing.median_ms if phase.timing else None,
        "steady": alone.steady_ms if alone else None,
        "switched": alone.switched_ms if alone else None,
        "first": phase.first_ms,
    }
    share = fit(whole_percent(phase.share or 0), 5, right=True)
    figures = "".join(_time(times[name]) for name in columns)
    name = fit_name(phase.name.removeprefix(f"{size}="), width - len(share + figures))
    return [(name, "accent bold" if is_chosen else "text"), (share, "muted"), (figures, "text")]


def _time(ms: float | None) -> str:
    return fit(units.MISSING if ms is None else units.duration(ms), _TIME_WIDTH, right=True)
