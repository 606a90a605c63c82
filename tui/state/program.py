"""What the screen shows of a user's own program."""

import shlex
import signal
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from onnxtop.profiler import units
from onnxtop.profiler.frame import Frame
from onnxtop.profiler.hook.wire import MOST_FEEDS
from onnxtop.profiler.monitor.long_runs.logbook import Logbook
from onnxtop.profiler.monitor.program.source import ProgramSource
from onnxtop.profiler.protocol.commands import CaptureFeeds, TakeBurst
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.statistics import percentiles_beyond
from onnxtop.tui.render.drawing import Line, hanging, joined
from onnxtop.tui.render.figures import stopwatch
from onnxtop.tui.state.overview import Column, Frames, Overview
from onnxtop.tui.state.program_log import ProgramLog
from onnxtop.tui.state.session import Notice, OverviewSession

_NEWS_S = 30.0
_NO_CALLS = "The program is running no model."


class ProgramSession(OverviewSession):
    """A session that lists a program's models, above its output."""

    source: ProgramSource

    def __init__(
        self,
        command: Sequence[str],
        source: ProgramSource,
        log: ProgramLog,
        baseline: Frame | None = None,
        snapshot_dir: Path = Path(),
        logbook: Logbook | None = None,
    ) -> None:
        self.log = log
        self.is_stopping = False
        """The user has asked the program to end, and the screen closes when it has."""
        overview = _Models(shlex.join(command), self._state)
        super().__init__(
            RunSettings(model=""),
            source,
            overview,
            baseline=baseline,
            snapshot_dir=snapshot_dir,
            logbook=logbook,
        )
        self._began, self._elapsed_s = time.monotonic(), 0.0
        self._told: set[str] = set()

    @property
    def is_running(self) -> bool:
        return self.source.program.status is None

    @property
    def is_over(self) -> bool:
        if self.is_running or self.source.is_live:
            return False
        return self.is_stopping or not self.source.frames()

    def stop_program(self) -> None:
        """Ask it to end or, if that has been done, kill it."""
        self.source.program.signal(signal.SIGKILL if self.is_stopping else signal.SIGTERM)
        self.is_stopping, self.paused = True, False

    def take_burst(self) -> str:
        """Ask for kernel times of the open model, or else of all. Returns what will come of it."""
        frames = [f for name, f in self.source.frames().items() if self.opened in (None, name)]
        on_gpu = [each for each in frames if each.setup and each.setup.device.is_gpu]
        if not (frames and self.is_running):
            return _NO_CALLS
        if not on_gpu:
            return "On the CPU, the first calls give the node times. For later ones, c and replay."
        if all(causes := [each.tracing.unavailable for each in on_gpu]):
            return f"No more kernel times: {causes[0]}"
        self.send(TakeBurst())
        return "Tracing the next calls."

    def capture(self) -> str:
        """Likewise for their feeds."""
        if not (self.source.frames() and self.is_running):
            return _NO_CALLS
        self.send(CaptureFeeds())
        return f"Saving the feeds of the next {MOST_FEEDS} calls."

    def poll(self) -> None:
        super().poll()
        source = self.source
        captures = (f"Replay with: {each.command}" for _, each in source.captures if each.command)
        for is_error, texts in ((False, captures), (True, source.problems)):
            if news := [text for text in texts if text not in self._told]:
                self._told.update(news)
                self.notice = Notice("\n".join(news), is_error, time.monotonic() + _NEWS_S)

    def _state(self) -> Line:
        status = self.source.program.status
        if status is None:
            self._elapsed_s = time.monotonic() - self._began
            state = ("stopping", "warning") if self.is_stopping else ("running", "good")
        else:
            state = (f"ended with status {status}", "bad bold" if status else "text")
        return [state, (f"  {stopwatch(self._elapsed_s)}", "muted")]


class _Models(Overview):
    title = "Models"
    when_empty = "Waiting for the program to load a model."

    def __init__(self, command: str, state: Callable[[], Line]) -> None:
        self._command, self._state = command, state

    def headline(self, frames: Frames) -> tuple[Line, Line]:
        return [(self._command, "accent bold")], self._state()

    def columns(self, frames: Frames) -> Sequence[Column]:
        return (
            Column("Model", 12, lambda name, _: name, is_text=True),
            Column("Provider", 9, _provider),
            Column(
                "Calls",
                11,
                lambda _, f: f"{f.program.calls:,}" if f.program else "",
                from_width=100,
            ),
            Column("Calls/s", 8, _calls_per_s),
            Column("p50", 9, lambda _, frame: _percentile(frame, "p50", "median_ms")),
            Column("p99", 9, lambda _, frame: _percentile(frame, "p99", "p99_ms"), from_width=60),
            Column("In run", 7, _share, from_width=70),
        )

    def summary(self, frames: Frames, selected: str, width: int) -> list[Line]:
        frame = frames[selected]
        assert frame.program
        facts = joined([(fact, "muted")] for fact in frame.program.tallies())
        headlines = (hanging(("! ", "warning bold"), f.headline, width) for f in frame.findings)
        return [facts, *(line for each in headlines for line in each)]


def _provider(name: str, frame: Frame) -> Line:
    assert frame.setup
    assert frame.program
    label = frame.setup.provider_label
    return [(f"! {label}", "warning bold") if frame.program.wanted_provider else (label, "text")]


def _calls_per_s(name: str, frame: Frame) -> str:
    return units.rate(frame.load.achieved_rate or 0) if frame.load else ""


def _percentile(frame: Frame, name: str, field: str) -> Line | str:
    if not (timing := frame.timing):
        return ""
    if name in percentiles_beyond(timing.runs):
        return [(units.MISSING, "muted")]
    return units.duration(getattr(timing, field))


def _share(name: str, frame: Frame) -> str:
    share = frame.program.share_in_run if frame.program else None
    return "" if share is None else units.percent(share)
