"""Rate and latency, from clean runs."""

from collections.abc import Sequence

from onnxtop.profiler import units
from onnxtop.profiler.frame import Timing
from onnxtop.profiler.statistics import BUDGET_SHARE, percentiles_beyond
from onnxtop.tui.panes.base import Pane
from onnxtop.tui.render.charts import graph, roomy_range, with_scale
from onnxtop.tui.render.drawing import (
    BOX_MARGIN,
    Line,
    box,
    first_that_fits,
    message_box,
    spread,
    width_of,
)
from onnxtop.tui.render.figures import change, why_missing


class RatePane(Pane):
    def draw(self, width: int, height: int) -> list[Line]:
        frame, baseline = self.session.frame, self.session.baseline
        inner = width - BOX_MARGIN
        if not (timing := frame.timing):
            return message_box("Rate", why_missing(frame), width, height)
        pinned = baseline.timing.rate if baseline and baseline.timing else None
        versus = change(timing.rate, pinned, more_is_better=True)
        rate = (units.rate(timing.rate), "accent bold")
        per_second = (" tokens/s", " tok/s") if frame.generation else (" inferences/sec", " inf/s")
        wordings = [[rate, (unit, "text")] for unit in per_second]
        headline = first_that_fits(wordings, inner - width_of(versus) - bool(versus))
        latency, unit = _latency(timing, inner)
        budget = [_budget(*frame.budget, inner)] if frame.budget else []
        rows = max(height - 4, 1) - len(budget)
        body = [
            spread(headline, versus, inner),
            *(_history(frame.rate_history, timing.rate, inner, rows) if rows else []),
            latency or [(f"percentiles {units.MISSING}", "muted")],
            *budget,
        ]
        source = ("clean runs", "muted")
        if (residual := frame.tracing.residual) is not None:
            source = (f"tracer adds {units.percent(max(residual, 0))}", "warning")
        title = [("Rate", "text bold"), (" · ", "muted"), source]
        corner = [] if timing.drift is None else [(f"drift {timing.drift:+.1%}", "muted")]
        unit += " a token" if frame.generation else ""
        footnote = _footnote(timing, unit, inner) if latency else []
        return box(body, width, height, title=title, corner=corner, footnote=footnote)


def _budget(budget_ms: float, share: float, width: int) -> Line:
    figure = (units.percent(share), "text" if share >= BUDGET_SHARE else "warning")
    wordings = (f" within {units.duration(budget_ms)}", " in budget")
    return first_that_fits([[figure, (words, "muted")] for words in wordings], width)


def _footnote(timing: Timing, unit: str, width: int) -> Line:
    clock = f"host time, {unit}"
    if not (beyond := [name for name in percentiles_beyond(timing.runs) if name != "p95"]):
        return [(clock, "muted")]
    wordings = [
        f"too few runs for {beyond[0]} · {clock}",
        f"too few runs for {beyond[0]} · {unit}",
        unit,
    ]
    return first_that_fits([[(wording, "muted")] for wording in wordings], width)


def _history(rates: Sequence[float], rate: float, width: int, height: int) -> list[Line]:
    """The graph of recent rates.

    A tall one has its top and bottom marked, against the rate that is written above it.
    """
    low, high = roomy_range(rates[-max(width, 1) :] or [0.0])
    if height < 3 or not (rates and rate):
        return graph(rates, width, height, low, high, "accent")
    top, bottom = (f"{each / rate - 1:+.0%}" for each in (high, low))
    return with_scale(
        lambda room: graph(rates, room, height, low, high, "accent"), top, bottom, width
    )


def _latency(timing: Timing, width: int) -> tuple[Line, str]:
    """The percentiles that fit, all in one unit, and that unit."""
    typical = timing.total_ms
    unit, scale = ("µs", 1e3) if typical < 1 else ("ms", 1.0) if typical < 1e3 else ("s", 1e-3)
    percentiles = {"p50": timing.median_ms, "p90": timing.p90_ms, "p99": timing.p99_ms}
    percentiles |= dict.fromkeys(percentiles_beyond(timing.runs))
    extremes = {"min": timing.min_ms, **percentiles, "max": timing.max_ms}

    def written(figures: dict[str, float | None], gap: str, digits: int) -> Line:
        return [
            piece
            for name, ms in figures.items()
            if ms is not None
            for piece in (
                (f"{name} ", "muted"),
                (units.significant(ms * scale, digits), "text"),
                (gap, "text"),
            )
        ][:-1]

    choices = [
        written(extremes, "  ", 4),
        written(percentiles, "  ", 4),
        written(percentiles, " ", 3),
        written(percentiles | {"p90": None}, " ", 3),
    ]
    return first_that_fits(choices, width), unit
