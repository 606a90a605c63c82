"""The options dialog: what people most often change between two runs."""

from collections.abc import Sequence
from typing import Any, ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widget import Widget

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.settings import PRECISIONS, PROVIDER_NAMES, RunSettings
from onnxtop.tui.drawing import Line
from onnxtop.tui.panes.base import Pane
from onnxtop.tui.run_options import parse_input_dims
from onnxtop.tui.screens.dialog import Dialog, Field, Words
from onnxtop.tui.session import LiveSession, Session

_AS_SAVED = "as saved"
_MOST_DIMS = 8


class Switch(Pane, can_focus=True):
    """One of a few words, all in view."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "turn(-1)"),
        Binding("right,space", "turn(1)"),
    ]

    def __init__(self, session: Session, words: Sequence[str], value: str) -> None:
        super().__init__(session)
        self._words = list(dict.fromkeys([*words, value]))
        self.value = value

    def draw(self, width: int, height: int) -> list[Line]:
        chosen = "accent cursor" if self.has_focus else "text bold"
        return [
            [(f"[{w}]", chosen) if w == self.value else (f" {w} ", "muted") for w in self._words]
        ]

    def action_turn(self, step: int) -> None:
        self.value = self._words[(self._words.index(self.value) + step) % len(self._words)]
        self.redraw()

    def watch_has_focus(self, _has_focus: bool) -> None:
        self.redraw()

    def on_click(self, event: events.Click) -> None:
        x = event.x
        for word in self._words:
            if (x := x - len(word) - 2) < 0:
                self.value = word
                break
        self.redraw()


class OptionsDialog(Dialog[RunSettings]):
    """An empty field leaves the choice to onnxtop, and shows what it chose last."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "apply"),
        Binding("up", "app.focus_previous"),
        Binding("down", "app.focus_next"),
    ]

    def __init__(self, session: LiveSession) -> None:
        super().__init__()
        self._settings = settings = session.settings
        known = (frame.setup for frame in (session.frame, session.baseline) if frame)
        chosen_dims = next((setup.dims for setup in known if setup), {})
        names = list(dict.fromkeys([*settings.dim_params, *chosen_dims]))[:_MOST_DIMS]
        self._batch = _number_field(settings.batch, session.frame.batch)
        self._dims = {
            n: _number_field(settings.dim_params.get(n), chosen_dims.get(n)) for n in names
        }
        shapes = (
            f"@{name} {' '.join(map(str, dims))}" for name, dims in settings.input_dims.items()
        )
        self._old_shapes = " ".join(shapes)
        self._shapes = Field(self._old_shapes, "automatic; or such as @input 1 3 224 224")
        precision = "+".join(settings.precisions) or _AS_SAVED
        self._precision = Switch(session, [_AS_SAVED, *PRECISIONS], precision)
        self._provider = Switch(session, PROVIDER_NAMES, settings.provider)
        self._device = _number_field(settings.device, 0)
        self._threads = _number_field(settings.threads, None)
        self._problem = Words(classes="problem")

    def compose(self) -> ComposeResult:
        rows: list[tuple[str, Widget]] = [
            ("Batch", self._batch),
            *((f"Dim {name}", field) for name, field in self._dims.items()),
            ("Whole shapes", self._shapes),
            ("Precision", self._precision),
            ("Provider", self._provider),
            ("Device", self._device),
            ("CPU threads", self._threads),
        ]
        with self.window("Options", "↑↓ field · ←→ change · enter restart · esc cancel"):
            for label, widget in rows:
                yield Horizontal(Words(label, classes="label"), widget, classes="row")
            yield Words("The present run is pinned, to compare with.", classes="spaced hint")
            yield self._problem

    def on_input_submitted(self) -> None:
        self.action_apply()

    def action_apply(self) -> None:
        try:
            self.action_answer(self._settings.changed(**self._fields()))
        except InputError as error:
            self._problem.say(str(error))

    def _fields(self) -> dict[str, Any]:
        settings = self._settings
        dims = settings.dim_params | {n: _number(f"Dim {n}", f) for n, f in self._dims.items()}
        precisions = self._precision.value.split("+")
        fields: dict[str, Any] = {
            "batch": _number("Batch", self._batch),
            "dim_params": {name: size for name, size in dims.items() if size is not None},
            "provider": self._provider.value,
            "device": _number("Device", self._device) or 0,
            "threads": _number("CPU threads", self._threads),
            **{name: name in precisions for name in PRECISIONS},
        }
        if self._shapes.value != self._old_shapes:  # a name with a space would not survive
            fields["input_dims"] = parse_input_dims(self._shapes.value.split())
        if not {"int8", "fp8"} & set(precisions):
            fields["calibration_table"] = None
        return fields


def _number_field(value: int | None, chosen: int | None) -> Field:
    placeholder = "automatic" if chosen is None or value is not None else f"automatic: {chosen}"
    return Field("" if value is None else str(value), placeholder)


def _number(label: str, field: Field) -> int | None:
    text = field.value.strip()
    if text and not text.isdecimal():
        raise InputError(f"{label}: {text!r} is not a whole number")
    return int(text) if text else None
