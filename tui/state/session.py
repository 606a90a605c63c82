"""What the screen shows: the frames of a running model or saved ones, and a pinned baseline."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from onnxtop.profiler.errors import EXIT_BAD_INPUT
from onnxtop.profiler.frame import Device, Failure, Frame
from onnxtop.profiler.monitor.long_runs.history import History
from onnxtop.profiler.monitor.long_runs.logbook import Logbook
from onnxtop.profiler.monitor.source import SOLE, Source
from onnxtop.profiler.options import Trait
from onnxtop.profiler.protocol.commands import Command, Reset, Restart
from onnxtop.profiler.settings import RunSettings, options_with
from onnxtop.tui.state.load_steps import next_load
from onnxtop.tui.state.overview import Frames, Overview
from onnxtop.tui.state.preferences import remember_model
from onnxtop.tui.state.rows import Rows


@dataclass(frozen=True)
class Notice:
    """A passing message, which is shown above the keys."""

    text: str
    is_error: bool
    expires: float
    """When it goes, on the monotonic clock."""
    holds: Callable[[Frame], bool] = lambda _: True
    """Whether it is still so. It goes at once when it is not."""


class Session:
    """The state that all panes draw from."""

    def __init__(self, frame: Frame, baseline: Frame | None, snapshot_dir: Path) -> None:
        self.frame = frame
        self.baseline = baseline
        self.snapshot_dir = snapshot_dir
        self.paused = False
        self.opened: str | None = SOLE
        """The name of the run that the panes show. None on an overview."""
        self.host: str | None = None
        """Where the model and its files are, unless that is this machine."""
        self.notice: Notice | None = None
        self.saved: list[Path] = []
        self._chosen_phase: str | None = None
        self._rows: Rows | None = None
        self._baseline_rows: Rows | None = None

    @property
    def is_choosing(self) -> bool:
        """Whether the user has yet to choose a model."""
        return False

    @property
    def history(self) -> History | None:
        """That of the open run, if one is kept."""
        return None

    @property
    def phase(self) -> str | None:
        """The phase whose kernels are shown: the chosen one, or else the last, if any."""
        names = _phase_names(self.frame)
        return self._chosen_phase if self._chosen_phase in names else next(reversed(names), None)

    @property
    def shown(self) -> Frame:
        """The frame as that phase has it."""
        return self.frame.of_phase(self.phase) if self.phase else self.frame

    @property
    def shown_baseline(self) -> Frame | None:
        """The baseline's phase of the same name. A baseline with no phases stands for the last."""
        baseline, name = self.baseline, self.phase
        if not (baseline and name):
            return baseline
        names = _phase_names(baseline) or _phase_names(self.frame)[-1:]
        return baseline.of_phase(name) if name in names else None

    def takes(self, command: type[Command]) -> bool:
        """Whether there is a source that takes such a command."""
        return False

    def pin(self, baseline: Frame | None) -> None:
        self.baseline = baseline

    def next_phase(self) -> None:
        names = _phase_names(self.frame)
        self._chosen_phase = names[(names.index(self.phase) + 1) % len(names)]
        self._rows = self._baseline_rows = None

    def latest(self) -> Frame:
        """The run as it is now, even while the display is paused."""
        return self.frame

    def visible_device(self, gpu: Device) -> Device | None:
        """A GPU of the node as the run's provider numbers it, if the provider sees it."""
        visible = self.frame.setup.visible_devices if self.frame.setup else ()
        return next(
            (d for d in visible if d.pci_address and d.pci_address == gpu.pci_address), None
        )

    def rows(self) -> Rows | None:
        self._rows = _rows_of(self.shown, self._rows)
        return self._rows

    def baseline_rows(self) -> Rows | None:
        self._baseline_rows = _rows_of(self.shown_baseline, self._baseline_rows)
        return self._baseline_rows


def _phase_names(frame: Frame) -> list[str | None]:
    """What can be shown of a frame. A mix ends with None, for all its shapes together."""
    return [*(phase.name for phase in frame.phases), *[None] * frame.is_mix]


def _rows_of(frame: Frame | None, known: Rows | None) -> Rows | None:
    if not (frame and frame.profile):
        return None
    return known if known and known.has_same_figures(frame.profile) else Rows(frame.profile)


class SavedSession(Session):
    """A session that shows the reports of one file."""

    def __init__(
        self, frames: Sequence[Frame], baseline: Frame | None = None, snapshot_dir: Path = Path()
    ) -> None:
        super().__init__(frames[0], baseline, snapshot_dir)
        self.frames = frames
        self._index = 0

    @property
    def label(self) -> str:
        count = len(self.frames)
        return f"report {self._index + 1} of {count}" if count > 1 else "saved"

    def turn(self, pages: int) -> None:
        """Go forwards or back by some reports, round the ends of the file."""
        self._index = (self._index + pages) % len(self.frames)
        self.frame = self.frames[self._index]


class LiveSession(Session):
    """A session that shows a model that is running, or is yet to be chosen."""

    def __init__(
        self,
        settings: RunSettings,
        make_source: Callable[[RunSettings], Source],
        *,
        baseline: Frame | None = None,
        snapshot_dir: Path = Path(),
        logbook: Logbook | None = None,
        host: str | None = None,
    ) -> None:
        """Set up the session. Its model starts when the session is entered.

        With an empty `settings.model`, the user picks one, and the other settings apply.
        """
        super().__init__(Frame(), baseline, snapshot_dir)
        self.settings, self.host = settings, host
        self.source: Source | None = None
        self.refusal: Failure | None = None
        """The failure that bad input on the command line caused. It ends the session."""
        self._make_source = make_source
        self._logbook = logbook
        self._quits_on_bad_input = bool(settings.model)
        self._remembered = ""

    @property
    def is_choosing(self) -> bool:
        return self.source is None

    @property
    def history(self) -> History | None:
        histories = self._logbook.histories if self._logbook else {}
        return None if self.opened is None else histories.get(self.opened)

    @property
    def is_over(self) -> bool:
        """Whether the screen should close by itself."""
        return self.refusal is not None

    @property
    def is_starting(self) -> bool:
        """Whether the first figures are about to arrive."""
        frame = self.frame
        complete = frame.timing and (frame.profile or frame.tracing.unavailable)
        return self.source is not None and not (complete or frame.status.failure or self.paused)

    @property
    def has_new_profile(self) -> bool:
        """Whether there are kernel times that the screen has yet to show."""
        if not self.source or self.paused or self.opened is None:
            return False
        newest = self.source.profile(self.opened)
        return newest is not None and newest is not self.frame.profile

    def __enter__(self) -> Self:
        if self.settings.model:
            self._start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self.source:
            self.source.stop()

    def takes(self, command: type[Command]) -> bool:
        return command in self.source.commands if self.source else command is Restart

    def send(self, command: Command) -> None:
        if self.source:
            with self._logbook.around_command() if self._logbook else nullcontext():
                self.source.send(command, self.opened)

    def settings_for(self, model: str) -> RunSettings:
        """The settings for another model. Those that belong to one model serve only the first."""
        left_behind = options_with(Trait.OF_MODEL) if self.source else ()
        return self.settings.without(*left_behind).changed(model=model)

    def restart(self, settings: RunSettings) -> None:
        self.settings = settings
        self.frame = Frame()
        self.paused = self._quits_on_bad_input = False
        if self.source:
            self.send(Restart(settings))
        else:
            self._start()

    def step_load(self, direction: int) -> None:
        """Raise (1) or lower (-1) the load of a model that runs. Raises `InputError`."""
        frame = self.latest()
        assert frame.setup
        change = next_load(self.settings, frame.setup.provider, direction)
        settings = change.applied_to(self.settings)
        if frame.generation:
            settings.refuse_load_on_generation()
        self.settings, self.paused = settings, False
        self.send(change)

    def reset(self) -> None:
        self.paused = False
        self.send(Reset())

    def latest(self) -> Frame:
        return (
            self.source.frame(self.opened) if self.source and self.opened is not None else Frame()
        )

    def poll(self) -> None:
        self.show(self.latest())

    def show(self, frame: Frame) -> None:
        """Put a polled frame on display. A failure ends a pause, which would hide it."""
        failure = frame.status.failure
        if failure and not self.frame.status.failure:
            self.paused = False
        if not self.paused:
            self.frame = frame
        if frame.timing:
            self._quits_on_bad_input = False
            if self._remembered != self.settings.model and self.takes(Restart) and not self.host:
                self._remembered = self.settings.model
                remember_model(self._remembered)
        elif self._quits_on_bad_input and failure and failure.exit_status == EXIT_BAD_INPUT:
            self.refusal = failure

    def _start(self) -> None:
        self.source = self._make_source(self.settings)
        self.source.start()
        if self._logbook:
            self._logbook.on_loss = self._tell_of_loss
            self._logbook.follow(self.source)

    def _tell_of_loss(self, text: str) -> None:
        self.notice = Notice(text, is_error=True, expires=math.inf)


class OverviewSession(LiveSession):
    """A session that lists the runs of a source, and shows the one that the user opens."""

    source: Source

    def __init__(
        self,
        settings: RunSettings,
        source: Source,
        overview: Overview,
        *,
        baseline: Frame | None = None,
        snapshot_dir: Path = Path(),
        logbook: Logbook | None = None,
    ) -> None:
        """Set up the session. `settings` matter only to a source that takes `Restart`."""
        super().__init__(
            settings,
            lambda _: source,
            baseline=baseline,
            snapshot_dir=snapshot_dir,
            logbook=logbook,
        )
        self.source, self.overview, self.opened = source, overview, None
        self.frames: Frames = {}
        self._quits_on_bad_input = False
        self._users_baseline = baseline
        self._wants_baseline = False

    @property
    def is_starting(self) -> bool:
        return False  # many runs are polled at the usual pace

    def __enter__(self) -> Self:
        self._start()
        return self

    def open(self, name: str | None) -> None:
        """Show one run in the panes, or with None go back to the list."""
        self.opened, self.baseline = name, self._users_baseline
        self._wants_baseline = self.baseline is None
        self._rows = self._baseline_rows = None
        self.frame = self.latest()
        self.poll()

    def pin(self, baseline: Frame | None) -> None:
        self.baseline = self._users_baseline = baseline
        self._wants_baseline = False

    def poll(self) -> None:
        if not self.paused:
            self.frames = self.source.frames()
        if self.opened in self.frames:  # one that has gone keeps its last frame on display
            super().poll()
            if self._wants_baseline and self.opened is not None:
                self.baseline = self.overview.baseline(self.frames, self.opened)
                self._wants_baseline = self.baseline is None
