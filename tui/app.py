"""The app: it polls the session, and turns keys into actions. It measures nothing."""

import shlex
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from rich.console import RenderableType
from textual._compositor import ChopsUpdate
from textual.app import App
from textual.binding import Binding, BindingType
from textual.filter import LineFilter
from textual.screen import Screen

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats.flags import read_flags
from onnxtop.profiler.formats.snapshot.writing import save_snapshot
from onnxtop.profiler.frame import Device, Finding
from onnxtop.profiler.protocol.commands import (
    CaptureFeeds,
    Command,
    Reset,
    Restart,
    TakeBurst,
    WatchGpus,
)
from onnxtop.profiler.protocol.messages import ChangeLoad, MeasureCeilings
from onnxtop.profiler.settings import RunSettings
from onnxtop.tui import keys
from onnxtop.tui.panes.findings import FindingsPage
from onnxtop.tui.panes.pages.gpus import GpuList
from onnxtop.tui.panes.pages.help import HelpPage
from onnxtop.tui.panes.pages.history import HistoryPage
from onnxtop.tui.panes.pages.info import InfoPage
from onnxtop.tui.panes.pages.log import LogPane
from onnxtop.tui.panes.pages.memory import MemoryPage
from onnxtop.tui.panes.pages.roofline import Roofline
from onnxtop.tui.panes.pages.timeline import Timeline
from onnxtop.tui.render.glyphs import GlyphFilter, Glyphs
from onnxtop.tui.render.styles import ScreenTheme
from onnxtop.tui.render.themes import DEFAULT_THEME, TERMINAL_THEME, load_themes
from onnxtop.tui.screens.base import FullScreen, Page, redraw_panes
from onnxtop.tui.screens.dialog import Answer, Dialog
from onnxtop.tui.screens.leaving import Leaving
from onnxtop.tui.screens.main import MainScreen
from onnxtop.tui.screens.menu import Menu, MenuItem
from onnxtop.tui.screens.options import OptionsDialog
from onnxtop.tui.screens.overview import OverviewScreen
from onnxtop.tui.screens.picker import model_picker
from onnxtop.tui.screens.saving import save_picture, save_somewhere
from onnxtop.tui.state.preferences import remember_theme, remembered_theme
from onnxtop.tui.state.program import ProgramSession
from onnxtop.tui.state.session import LiveSession, Notice, OverviewSession, SavedSession, Session
from onnxtop.tui.terminal.changed_text import ChangedText

_TICK_S = 0.5
_STARTING_TICK_S = 0.25
_NOTICE_S = 8.0
# Actions, or pages by their names, with what they need.
_NEEDS_COMMAND: dict[str, type[Command]] = {
    "reset": Reset,
    "load": ChangeLoad,
    "restart": Restart,
    "options": Restart,
    "pick_model": Restart,
    "measure_ceilings": MeasureCeilings,
    "devices": WatchGpus,
    "burst": TakeBurst,
    "capture": CaptureFeeds,
}
_NEEDS_OPEN_RUN = ("snapshot", "pin", "unpin", "findings", "timeline", "roofline", "memory", "info")


class OnnxtopApp(App[None]):
    """The Textual app that shows a session, whether live or saved."""

    TITLE = "onnxtop"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        *keys.APP_KEYS,
        Binding("ctrl+c", "quit", priority=True),
    ]

    def __init__(
        self, session: Session, *, theme: str | None = None, glyphs: Glyphs = "unicode"
    ) -> None:
        """Set up the app and its themes. Raises `InputError` if `theme` cannot be used."""
        super().__init__(ansi_color=True)
        self.session = session
        self.animation_level = "none"
        self._glyph_filter = GlyphFilter(glyphs)
        self._changed_text = ChangedText()
        self._drew = False
        self._themes = load_themes()
        for name, colors in self._themes.colors.items():
            self.register_theme(ScreenTheme(name, colors))
        if theme:
            self._themes.require(theme)
        self.theme = theme or self._starting_theme()
        if self._themes.problems:
            self.announce("\n".join(self._themes.problems.values()), is_error=True)

    def announce(self, text: str, *, is_error: bool = False, seconds: float = _NOTICE_S) -> None:
        """Show a notice above the keys. One given before the app runs is there at the start."""
        if (waiting := self.session.notice) and not self.is_running:
            text, is_error = f"{waiting.text}\n{text}", is_error or waiting.is_error
        self.session.notice = Notice(text, is_error, time.monotonic() + seconds)
        self.redraw()

    def poll(self) -> None:
        """Bring the screen up to date."""
        session = self.session
        if isinstance(session, LiveSession):
            session.poll()
            if session.is_over:
                self.exit()
                return
        notice = session.notice
        if notice and (notice.expires < time.monotonic() or not notice.holds(session.frame)):
            session.notice = None
        self.redraw()

    def redraw(self) -> None:
        """Redraw the panes of the top screen, and of no other.

        Under a dialog, every change would resend the whole terminal.
        """
        if self.screen_stack:
            redraw_panes(self.screen)

    def get_default_screen(self) -> Screen[Any]:
        is_list = isinstance(self.session, OverviewSession)
        return OverviewScreen(self.session) if is_list else MainScreen(self.session)

    def get_line_filters(self) -> Sequence[LineFilter]:
        filters = super().get_line_filters()
        return [*filters, self._glyph_filter] if self._glyph_filter.enabled else filters

    def _display(self, screen: Screen[Any], renderable: RenderableType | None) -> None:
        """Cut an update down to the text that changed, and write it.

        This overrides a private method, since Textual has no public hook between composing an
        update and writing it.
        """
        if isinstance(renderable, ChopsUpdate):
            renderable = self._changed_text.only_changes(renderable)
        elif renderable is not None:
            self._changed_text.forget()
        super()._display(screen, renderable)

    def on_resize(self) -> None:
        self._changed_text.forget()  # a terminal may move or clear its text when it is resized

    def on_mount(self) -> None:
        self._tick()
        if self.session.is_choosing:
            self.action_pick_model()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        session = self.session
        action = str(parameters[0]) if action == "page" else action
        if session.opened is None and action in _NEEDS_OPEN_RUN:
            return False
        if action in _NEEDS_COMMAND:
            return session.takes(_NEEDS_COMMAND[action])
        if action == "history":
            return session.history is not None
        if action == "log":
            return isinstance(session, ProgramSession)
        if action == "turn":
            return isinstance(session, SavedSession) and len(session.frames) > 1
        if action == "next_phase":
            return len(session.frame.phases) > 1
        if action == "unpin":
            return session.baseline is not None
        return isinstance(session, LiveSession) or action not in ("snapshot", "pause")

    async def action_snapshot(self) -> None:
        if self._has_figures("save"):
            await self._save(partial(save_snapshot, self.session.frame), " and its JSON")

    async def action_export(self) -> None:
        assert isinstance(self.screen, FullScreen)
        await self._save(partial(save_picture, self.screen.picture()))

    def action_next_phase(self) -> None:
        self.session.next_phase()
        self.redraw()

    def action_pin(self) -> None:
        if self._has_figures("pin"):
            self.session.pin(self.session.frame)
            self.redraw()

    def action_unpin(self) -> None:
        self.session.pin(None)
        self.redraw()

    def action_pause(self) -> None:
        self._live.paused = not self._live.paused
        self.poll()

    def action_reset(self) -> None:
        self._live.reset()
        self.poll()

    def action_load(self, direction: int) -> None:
        if self.session.latest().status.state != "running":
            self.announce("The load can change only while the model runs.")
            return
        try:
            self._live.step_load(direction)
        except InputError as error:
            self.announce(f"The load stays as it is: {error}", is_error=True)
        else:
            self.announce(" ".join(self._live.settings.flags("concurrency", "request_rate")))

    def action_restart(self) -> None:
        self._restart_with(self._live.settings, pin=False)

    def action_measure_ceilings(self) -> None:
        if self.session.latest().status.failure:
            self.announce("Ceilings are measured by the runner: press R to restart it.")
        elif self._has_figures("compare ceilings with"):
            before = self.session.latest().ceilings
            self._live.send(MeasureCeilings())
            self.session.notice = Notice(
                "Measuring the ceilings. The model waits meanwhile.",
                is_error=False,
                expires=time.monotonic() + _NOTICE_S,
                holds=lambda frame: frame.ceilings == before and not frame.status.failure,
            )
            self.redraw()

    def action_burst(self) -> None:
        self.announce(self._program.take_burst())

    def action_capture(self) -> None:
        self.announce(self._program.capture())

    async def action_quit(self) -> None:
        def leave(stops_program: bool) -> None:
            if stops_program:
                self._program.stop_program()
                self.poll()
            else:
                self.exit()

        if not (isinstance(self.session, ProgramSession) and self.session.is_running):
            self.exit()
        elif not isinstance(self.screen, Leaving):
            self._ask(Leaving(self.session), leave)

    def action_options(self) -> None:
        self._ask(OptionsDialog(self._live), self._restart_with)

    def action_pick_model(self) -> None:
        def picked(model: str | None) -> None:
            if model:
                self._restart_with(self._live.settings_for(model), pin=False)
            elif self.session.is_choosing:
                self.exit()

        self.push_screen(model_picker(self.session), picked)

    def action_turn(self, pages: int) -> None:
        """Go forwards or back among the reports of a file."""
        assert isinstance(self.session, SavedSession)
        self.session.turn(pages)
        self.redraw()

    def action_page(self, name: str) -> None:
        """Open a page in place of any other. Its key also closes it."""
        session, was_open = self.session, self.screen.name == name
        phase = keys.APP_KEYS_BY_ACTION["next_phase"]
        trial = keys.FINDING_KEYS if session.takes(Restart) else []
        pages: dict[str, Callable[[], Page]] = {
            "findings": lambda: Page(
                name, FindingsPage(session, self._try_out), [keys.MOVE, *trial]
            ),
            "timeline": lambda: Page(name, Timeline(session), [phase, *keys.TIMELINE_KEYS]),
            "roofline": lambda: Page(name, Roofline(session), [phase, *keys.ROOFLINE_KEYS]),
            "history": lambda: Page(name, HistoryPage(session)),
            "devices": lambda: Page(name, GpuList(self._live, self._move_to), keys.DEVICE_KEYS),
            "memory": lambda: Page(name, MemoryPage(session), [keys.MOVE, phase]),
            "log": lambda: Page(name, LogPane(session)),
            "info": lambda: Page(name, InfoPage(session)),
            "help": lambda: Page(name, HelpPage(session)),
        }
        self._close_page()
        if not was_open:
            self.push_screen(pages[name]())

    def action_pick_theme(self) -> None:
        notes = {self.theme: "in use"} | dict.fromkeys(self._themes.problems, "has a fault")
        names = self._themes.colors | self._themes.problems
        items = [MenuItem(name, name, notes.get(name, "")) for name in names]
        self._ask(Menu(self.session, "Theme", items), self._use_theme)

    def action_palette(self) -> None:
        described = {
            active.binding.action: MenuItem(key, active.binding.tooltip, active.binding.key_display)
            for key, active in reversed(self.screen.active_bindings.items())
            if active.binding.tooltip and active.binding.key_display
        }
        items = [item for action, item in reversed(described.items()) if action != "palette"]
        self._ask(Menu(self.session, "Commands", items), self.simulate_key)

    @property
    def _live(self) -> LiveSession:
        assert isinstance(self.session, LiveSession)
        return self.session

    @property
    def _program(self) -> ProgramSession:
        assert isinstance(self.session, ProgramSession)
        return self.session

    def _starting_theme(self) -> str:
        """The remembered theme if this terminal can show it, or else a default.

        With few colours or none, only a theme of the terminal's own stays legible.
        """
        usable = self._themes.colors
        fallback = DEFAULT_THEME
        if self.no_color or self.console.color_system not in ("256", "truecolor"):
            usable = {name: c for name, c in usable.items() if not c["background"].startswith("#")}
            fallback = TERMINAL_THEME
        remembered = remembered_theme()
        return remembered if remembered and remembered in usable else fallback

    def _use_theme(self, name: str) -> None:
        try:
            self._themes.require(name)
            self.theme = name
            remember_theme(name)
        except InputError as error:
            self.announce(str(error), is_error=True)

    def _ask(self, dialog: Dialog[Answer], then: Callable[[Answer], None]) -> None:
        """Open a dialog, and pass its answer to `then` unless it is cancelled."""
        self.push_screen(dialog, lambda answer: None if answer is None else then(answer))

    def _tick(self) -> None:
        """Draw on every other tick, and on any that brings new kernel times."""
        live = self.session if isinstance(self.session, LiveSession) else None
        starting = live is not None and live.is_starting
        self._drew = starting or not self._drew or (live is not None and live.has_new_profile)
        if self._drew:
            self.poll()
        self.set_timer(_STARTING_TICK_S if starting else _TICK_S, self._tick)

    def _has_figures(self, verb: str) -> bool:
        """Whether a run has finished. If none has, tell the user there is nothing to `verb`."""
        if not self.session.frame.timing:
            self.announce(f"There is nothing to {verb} until a run has finished.")
        return self.session.frame.timing is not None

    async def _save(self, save: Callable[[Path], Path], remark: str = "") -> None:
        def saved(path: Path) -> None:
            self.session.snapshot_dir = path.parent
            self.session.saved.append(path)
            self.announce(f"Saved {path}{remark}")

        await save_somewhere(self, self.session.snapshot_dir, save, saved)

    def _close_page(self) -> None:
        if isinstance(self.screen, Page):
            self.pop_screen()

    def _restart_with(self, settings: RunSettings, *, pin: bool = True) -> None:
        if pin and (previous := self.session.latest()).timing:
            self.session.pin(previous)
        self._live.restart(settings)
        self.poll()

    def _try_out(self, finding: Finding) -> None:
        if not finding.trial:
            self.announce("No flag tries this advice.")
            return
        try:
            settings = self._live.settings.extended(**read_flags(shlex.split(finding.trial)))
        except InputError as error:
            self.announce(str(error), is_error=True)
            return
        self._close_page()
        self._restart_with(settings)

    def _move_to(self, gpu: Device) -> None:
        if not (device := self.session.visible_device(gpu)):
            self.announce(
                "This run's provider does not see that GPU. Choose another provider with o, or "
                "check the variables that end in _VISIBLE_DEVICES.",
                is_error=True,
            )
            return
        self._close_page()
        if device.ordinal != self._live.settings.device:
            self._restart_with(self._live.settings.changed(device=device.ordinal))
