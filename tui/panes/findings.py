"""Findings, notes and failures: their headlines on the main screen, and the page behind them."""

from collections.abc import Iterator

from onnxtop.profiler import units
from onnxtop.profiler.analysis.precision import audit
from onnxtop.profiler.frame import Frame
from onnxtop.profiler.protocol.commands import Restart
from onnxtop.tui.panes.base import FittedPane
from onnxtop.tui.panes.scrolling import Document
from onnxtop.tui.render.charts import meter
from onnxtop.tui.render.drawing import (
    BOX_MARGIN,
    WIDEST_TEXT,
    Line,
    box,
    fit,
    hanging,
    section,
    spread,
    wrap,
)
from onnxtop.tui.render.figures import NEEDS_JSON, why_missing

_ROWS_FOR_A_HEADLINE = 12


class Headlines(FittedPane):
    """A line for each of the first findings and notes, under the kernel table."""

    def draw(self, width: int, height: int) -> list[Line]:
        frame = self.session.frame
        lines = [[(" ! ", "warning bold"), (each.headline, "text")] for each in frame.findings]
        lines += [[(" · ", "muted"), (note, "muted")] for note in _notes(frame)]
        shown = lines[: self.screen.size.height // _ROWS_FOR_A_HEADLINE]
        if shown:
            more = f"{len(lines) - len(shown)} more" if len(lines) > len(shown) else "why"
            shown[-1] = spread(shown[-1], [(" f", "accent bold"), (f" {more} ", "muted")], width)
        return shown

    def on_click(self) -> None:
        self.app.simulate_key("f")


class FailurePane(FittedPane):
    """The cause of a failure and the end of the runner's log, above the last data."""

    def draw(self, width: int, height: int) -> list[Line]:
        frame = self.session.frame
        if not (failure := frame.status.failure):
            return []
        rows = max(self.screen.size.height // (4 if frame.timing else 2), 1)
        body = wrap(failure.message, width - BOX_MARGIN, "text bold")[:rows]
        if room := rows - len(body):
            body += [[(line, "muted")] for line in frame.status.log[-room:]]
        title = "The runner has stalled" if frame.status.state == "stalled" else "The run failed"
        keys = {"i": "whole log"}
        if self.session.takes(Restart):
            keys = {"R": "restart", "o": "options", "m": "model"} | keys
        footnote: Line = []
        for key, label in keys.items():
            footnote += [(f"  {key}" if footnote else key, "accent bold"), (f" {label}", "muted")]
        corner = [("showing the last data", "muted")] if frame.timing else []
        return box(
            body,
            width,
            len(body) + 2,
            title=[(title, "bad bold")],
            corner=corner,
            footnote=footnote,
            style="bad",
        )


class FindingsPage(Document):
    """Every finding with its evidence and advice, then the precision audit and the notes."""

    def heading(self) -> Line:
        return [("Findings", "text bold")]

    def body(self, width: int) -> list[Line]:
        frame = self.session.frame
        text_width = min(width, WIDEST_TEXT)
        lines: list[Line] = []
        for finding in frame.findings:
            lines += [[]] if lines else []
            lines += hanging(("! ", "warning bold"), finding.headline, text_width, "text bold")
            lines += hanging(("  Evidence  ", "muted"), finding.evidence, text_width)
            lines += hanging(("  Try       ", "accent"), finding.advice, text_width)
        if not lines:
            nothing = "Nothing that was measured stands out."
            lines = wrap(
                nothing if frame.setup else why_missing(frame, NEEDS_JSON), text_width, "muted"
            )
        lines += [*section("Precision", width), *_precision(frame, text_width)]
        if notes := _notes(frame):
            lines += section("Notes", width)
            lines += [line for note in notes for line in hanging(("· ", "muted"), note, text_width)]
        return lines


def _notes(frame: Frame) -> tuple[str, ...]:
    return frame.setup.notes if frame.setup else ()


def _precision(frame: Frame, width: int) -> Iterator[Line]:
    if not (precision := audit(frame)):
        yield [(f"{units.MISSING}: no operator's type is known", "muted")]
        return
    column = max((width - 8) // 2, 8)
    clock = frame.profile.clock if frame.profile else "device"
    yield [(fit("Type", 8) + fit(f"Share of {clock} time", column) + "Share of FLOPs", "muted")]
    for name in precision.flop_shares | precision.time_shares:
        line = [(fit(name, 8), "text bold")]
        for shares, role in ((precision.time_shares, "kernel"), (precision.flop_shares, "accent")):
            share = shares.get(name, 0.0)
            figure = units.percent(share) if shares else units.MISSING
            line += [(fit(figure, 6), "text"), *meter(share, column - 8, role), ("  ", "text")]
        yield line
    if frame.hides_nodes:
        reason = "Compiled kernels do not tell their types; FLOPs go by the graph and the flags."
        yield from wrap(reason, width, "muted")
    if precision.tf32:
        yield from wrap("f32 convolutions and matrix products run as TF32.", width, "muted")
    for warning in precision.warnings:
        yield from hanging(("! ", "warning bold"), warning, width)
