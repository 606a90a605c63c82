"""Findings, notes and failures: their headlines on the main screen, and the page behind them."""

from collections.abc import Callable, Iterator
from typing import ClassVar, NamedTuple

from textual.binding import BindingType

from onnxtop.profiler import units
from onnxtop.profiler.analysis.findings import describe_stake
from onnxtop.profiler.analysis.precision import audit
from onnxtop.profiler.frame import Finding, Frame
from onnxtop.profiler.protocol.commands import Restart
from onnxtop.tui.keys import FINDING_KEYS
from onnxtop.tui.panes.base import FittedPane
from onnxtop.tui.panes.scrolling import ScrollingPane
from onnxtop.tui.render.charts import meter
from onnxtop.tui.render.drawing import (
    BOX_MARGIN,
    WIDEST_TEXT,
    Line,
    box,
    fit,
    fit_line,
    hanging,
    scroll_thumb,
    section,
    spread,
    width_of,
    wrap,
)
from onnxtop.tui.render.figures import NEEDS_JSON, why_missing
from onnxtop.tui.state.session import Session

_ROWS_FOR_A_HEADLINE = 12
_SHORTEST_HEADLINE = 36
_STOPS_IN_A_LEAP = 3


class Headlines(FittedPane):
    """A line for each of the first findings and notes, under the kernel table."""

    def draw(self, width: int, height: int) -> list[Line]:
        frame = self.session.frame
        entries = [_headline(each, frame) for each in frame.findings]
        entries += [([(" · ", "muted"), (note, "muted")], []) for note in _notes(frame)]
        if not (shown := entries[: self.screen.size.height // _ROWS_FOR_A_HEADLINE]):
            return []
        more = f"{len(entries) - len(shown)} more" if len(entries) > len(shown) else "why"
        hint = [(" f", "accent bold"), (f" {more} ", "muted")]
        last = _with_stake(*shown[-1], width - width_of(hint) - 1)
        return [*(_with_stake(*each, width) for each in shown[:-1]), spread(last, hint, width)]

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


class _Stop(NamedTuple):
    """Lines that the cursor brings into view together, and the finding that is selected then."""

    lines: range
    finding: Finding | None


class FindingsPage(ScrollingPane):
    """Every finding with its evidence and advice, then the precision audit and the notes."""

    BINDINGS: ClassVar[list[BindingType]] = [*FINDING_KEYS]

    def __init__(self, session: Session, try_out: Callable[[Finding], None]) -> None:
        super().__init__(session)
        self._try_out = try_out
        self._stops = [_Stop(range(0), None)]
        self._cursor = 0

    def step(self, lines: int) -> None:
        self._cursor = max(min(self._cursor + lines, len(self._stops) - 1), 0)

    def action_leap(self, pages: int) -> None:
        self.action_step(pages * _STOPS_IN_A_LEAP)

    def action_open(self) -> None:
        if (finding := self._stops[self._cursor].finding) and self.session.takes(Restart):
            self._try_out(finding)

    def draw(self, width: int, height: int) -> list[Line]:
        lines = self._lay_out(max(width - BOX_MARGIN, 1), rows := max(height - 2, 1))
        stop = self._stops[self._cursor]
        self.top = min(max(self.top, stop.lines.stop - rows), stop.lines.start)
        shown = self.window(len(lines), rows)
        footnote: Line = []
        if stop.finding:
            first = next(each.lines.start for each in self._stops if each.finding is stop.finding)
            lines[first] = [
                ("› ", "accent bold"),
                *((t, f"{s} cursor") for t, s in lines[first][1:]),
            ]
            if stop.finding.trial and self.session.takes(Restart):
                footnote = [("enter", "accent bold"), (f" tries {stop.finding.trial}", "muted")]
        return box(
            lines[shown.start : shown.stop],
            width,
            height,
            title=[("Findings", "text bold")],
            footnote=footnote,
            thumb=scroll_thumb(self.top, len(shown), len(lines)),
        )

    def _lay_out(self, width: int, rows: int) -> list[Line]:
        """The page's lines. The cursor stays with its finding when their order changes."""
        frame, before = self.session.frame, self._stops[self._cursor].finding
        blocks = [(each, list(_finding(each, frame, width))) for each in frame.findings]
        lines: list[Line] = []
        self._stops = []
        for finding, block in [*blocks, (None, list(_rest(frame, width)))]:
            lines += [[]] if lines and finding else []
            numbers = range(len(lines), len(lines) + len(block))
            self._stops += (
                _Stop(numbers[n : n + rows], finding) for n in range(0, len(block), rows)
            )
            lines += block
        kinds = [stop.finding and stop.finding.kind for stop in self._stops]
        self.step(0)
        if before and before.kind in kinds and kinds[self._cursor] != before.kind:
            self._cursor = kinds.index(before.kind)
        return lines


def _finding(finding: Finding, frame: Frame, width: int) -> Iterator[Line]:
    width = min(width, WIDEST_TEXT)
    stake = describe_stake(finding, frame) or f"{units.MISSING}: no time can be put on it"
    yield from hanging(("! ", "warning bold"), finding.headline, width, "text bold")
    yield from hanging(("  At stake  ", "muted"), stake, width)
    yield from hanging(("  Evidence  ", "muted"), finding.evidence, width)
    yield from hanging(("  Try       ", "accent"), finding.advice, width)


def _rest(frame: Frame, width: int) -> Iterator[Line]:
    text_width = min(width, WIDEST_TEXT)
    if not frame.findings:
        nothing = "Nothing that was measured stands out."
        yield from wrap(
            nothing if frame.setup else why_missing(frame, NEEDS_JSON), text_width, "muted"
        )
    yield from section("Precision", width)
    yield from _precision(frame, text_width)
    if notes := _notes(frame):
        yield from section("Notes", width)
        for note in notes:
            yield from hanging(("· ", "muted"), note, text_width)


def _headline(finding: Finding, frame: Frame) -> tuple[Line, Line]:
    """Its words, and its stake."""
    whole = " a generation" if frame.generation else ""  # the panes' times are of one step
    stake_ms = finding.at_stake_ms
    stake = [] if stake_ms is None else [(f" · {units.duration(stake_ms)}{whole}", "muted")]
    return [(" ! ", "warning bold"), (finding.headline, "text")], stake


def _with_stake(words: Line, stake: Line, width: int) -> Line:
    """The words give way, since a stake without its unit misleads. A slim screen has none."""
    if (room := width - width_of(stake)) < min(width_of(words), _SHORTEST_HEADLINE):
        return words
    return [*fit_line(words, min(width_of(words), room)), *stake]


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
