"""The boxes that only a generation has: its figures, token time against depth, and its text."""

import statistics
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from onnxtop.profiler import units
from onnxtop.profiler.frame import Generation
from onnxtop.tui.panes.base import Pane
from onnxtop.tui.render.charts import graph, meter, with_scale
from onnxtop.tui.render.drawing import (
    BOX_MARGIN,
    Line,
    box,
    first_that_fits,
    fit,
    joined,
    message_box,
    spread,
    width_of,
    wrap,
)
from onnxtop.tui.render.figures import change, whole_percent, why_missing
from onnxtop.tui.state.session import LiveSession

_LEAST_SPAN = 0.2
"""The least range of the plot, as a share of its top, so that noise does not look like a slope."""
_TEXT_STRIDE = 4096
_NOT_MEASURED = [(units.MISSING, "muted")]


class GenerationPane(Pane):
    """The figures of a generation that its rate does not tell."""

    def draw(self, width: int, height: int) -> list[Line]:
        if not (generation := self.session.frame.generation):
            return []
        pinned = self.session.baseline.generation if self.session.baseline else None
        inner = width - BOX_MARGIN
        body = list(_figures(generation, pinned, inner))
        use = "in place" if generation.cache_is_shared else "copied"
        cache = [(f"cache {units.size(generation.cache_bytes)}", "text")]
        footnote = first_that_fits([[*cache, (f", {use}", "muted")], cache], inner)
        return box(body, width, height, title=[("Generation", "text bold")], footnote=footnote)


def _figures(now: Generation, pinned: Generation | None, width: int) -> Iterator[Line]:
    """The lines of the box, in order of importance."""

    def line(labels: Sequence[str], figure: str | None, versus: Line) -> Line:
        right = joined([[(figure, "text")] if figure else _NOT_MEASURED, versus], " ")
        room = width - width_of(right) - 1
        return spread(first_that_fits([[(each, "muted")] for each in labels], room), right, width)

    ttft_ms, rate = now.ttft_ms, now.prefill_tokens_per_s
    yield line(
        ("first token (TTFT)", "first token", "TTFT"),
        units.duration(ttft_ms) if ttft_ms else None,
        change(ttft_ms, pinned.ttft_ms if pinned else None),
    )
    versus = change(rate, pinned.prefill_tokens_per_s if pinned else None, more_is_better=True)
    figure = f"{units.rate(rate)} tokens/s" if rate else None
    fits = len(f"prefill {figure} ") + width_of(versus) <= width
    yield line(["prefill"], figure if fits or not rate else f"{units.rate(rate)}/s", versus)
    if now.new_tokens == 1:
        return
    if share := now.bandwidth_share:
        label, percent = "bandwidth ", fit(whole_percent(share), 5, right=True)
        bar = meter(share, width - len(label + percent), "copy")
        yield [(label, "muted"), *bar, (percent, "text")]
    reached, peak = now.gigabytes_per_s, now.peak_gigabytes_per_s
    figures = " of ".join(units.significant(each) for each in (reached, peak) if each)
    yield line(["" if share else "bandwidth"], f"{figures} GB/s" if reached else None, [])
    yield line(["a step reads"], units.size(now.step_bytes), [])


class DepthPane(Pane):
    """The time of a token against the number of tokens that are already cached."""

    def draw(self, width: int, height: int) -> list[Line]:
        frame, inner = self.session.frame, width - BOX_MARGIN
        if not (generation := frame.generation):
            return []
        if generation.new_tokens == 1:
            return message_box("Token", f"{units.MISSING}: none follows the first", width, height)
        if not (generation.tpot_ms and (points := generation.ms_by_depth)):
            return message_box("Token", why_missing(frame), width, height)
        times = _by_column(points, inner)
        high = max(times)
        low = max(high - max(1.25 * (high - min(times)), _LEAST_SPAN * high), 0)

        def plot(columns: int) -> list[Line]:
            return graph(_by_column(points, columns), columns, height - 2, low, high, "kernel")

        body = with_scale(plot, units.duration(high), units.duration(low), inner)
        time = (units.duration(generation.tpot_ms), "text")
        titles = [[(words, "text bold"), time] for words in ("Each token ", "Token ")]
        depths = f"depth {points[0][0]:,} → {points[-1][0]:,}"
        footnotes = [[(words, "muted")] for words in (f"against {depths}", depths)]
        title, footnote = first_that_fits(titles, inner), first_that_fits(footnotes, inner)
        return box(body, width, height, title=title, footnote=footnote)


def _by_column(points: Sequence[tuple[int, float]], columns: int) -> list[float]:
    """The median time over each column's share of the depths."""
    depths = [depth for depth, _ in points]
    last_stretch = depths[-1] - depths[-2] if len(depths) > 1 else 1
    span = (depths[-1] + last_stretch - depths[0]) / max(columns, 1)
    times = []
    for column in range(max(columns, 1)):
        start, end = (bisect_left(depths, depths[0] + edge * span) for edge in (column, column + 1))
        within = points[start:end] or [points[start - 1]]
        times.append(statistics.median(ms for _, ms in within))
    return times


class TextPane(Pane):
    """The end of the text so far. Of a saved generation, the start."""

    def draw(self, width: int, height: int) -> list[Line]:
        generation = self.session.frame.generation
        if not generation or generation.text is None:
            return []
        inner, rows = width - BOX_MARGIN, max(height - 2, 1)
        if isinstance(self.session, LiveSession):
            # Only the end is wrapped, from a place that seldom moves, so that lines stay put.
            start = max(generation.streamed - inner * rows, 0) // _TEXT_STRIDE * _TEXT_STRIDE
            body = _paragraphs(generation.text[start : generation.streamed], inner)[-rows:]
        else:
            body = _paragraphs(generation.text[: inner * rows + _TEXT_STRIDE], inner)
        return box(body, width, height, title=[("Text", "text bold")])


def _paragraphs(text: str, width: int) -> list[Line]:
    """Wrapped text without its empty lines, for which a few rows have no room."""
    return [line for line in wrap(text.expandtabs(2).lstrip(), width) if width_of(line)]
