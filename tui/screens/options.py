"""The options dialog: what people most often change between two runs, and any other flag."""

import shlex
from collections.abc import Sequence
from typing import Any, ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widget import Widget

from onnxtop.profiler.backends.registry import GPU_PROVIDER_NAMES, provider_named
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats.flags import USUAL_PROVIDERS, read_flags
from onnxtop.profiler.frame import Frame, Generation
from onnxtop.profiler.options import Trait
from onnxtop.profiler.settings import PRECISIONS, RunSettings, options_without
from onnxtop.tui.panes.base import Pane
from onnxtop.tui.render.drawing import Line, width_of
from onnxtop.tui.screens.dialog import Dialog, Field, Words
from onnxtop.tui.state.session import LiveSession, Session

_AS_SAVED = "as saved"
_MOST_DIMS = 8
_GAP = 2
_OTHER_OPTIONS = (*options_without(Trait.HEADLINE), "generate")


class Switch(Pane, can_focus=True):
    """A control that chooses one of a few words, all in view."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "turn(-1)"),
        Binding("right,space", "turn(1)"),
    ]

    def __init__(self, session: Session, words: Sequence[str], value: str) -> None:
        super().__init__(session)
        self._words = list(dict.fromkeys([*words, value]))
        self.value = value

    def draw(self, width: int, height: int) -> list[Line]:
        chosen = (f"[{self.value}]", "accent cursor" if self.has_focus else "text")
        return [[chosen if word == self.value else (f" {word} ", "muted") for word in self._words]]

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


class _GenerationFields:
    """The dialog's rows for the prompt and the lengths. A run that does not generate has none."""

    def __init__(self, settings: RunSettings, last: Generation | None) -> None:
        self._settings = settings
        self._prompt = Field(settings.prompt or "", "none: random tokens")
        self._first_prompt = self._prompt.value
        self._lengths = {
            "prompt_tokens": _number_field(
                settings.prompt_tokens, last.prompt_tokens if last else None
            ),
            "new_tokens": _number_field(settings.new_tokens, last.new_tokens if last else None),
        }
        rows = [("Prompt", self._prompt), *((_label(n), f) for n, f in self._lengths.items())]
        self.rows = rows if last or settings.generates else []

    def fields(self) -> dict[str, Any]:
        # A field cannot hold a line break, so a prompt that was left alone is not read from it.
        untouched = self._prompt.value == self._first_prompt
        prompt = self._settings.prompt if untouched else self._prompt.value or None
        fields: dict[str, Any] = {"prompt": prompt}
        fields |= {name: _number(_label(name), field) for name, field in self._lengths.items()}
        # Emptying the last of these would otherwise stop a single file from generating.
        are_emptied = self._settings.given(*fields) and not any(fields.values())
        return fields | {"generate": bool(are_emptied)}


class OptionsDialog(Dialog[RunSettings]):
    """A dialog that answers with the settings for the next run.

    An empty field leaves the choice to onnxtop, and shows what it chose last.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "apply"),
        Binding("up", "app.focus_previous"),
        Binding("down", "app.focus_next"),
    ]

    def __init__(self, session: LiveSession) -> None:
        super().__init__()
        self._settings = settings = session.settings
        loaded = _last_loaded(session)
        chosen_dims = _chosen_dims(loaded)
        self._batch = _number_field(settings.batch, session.frame.batch)
        self._dims = {
            name: _number_field(settings.dim_params.get(name), chosen_dims.get(name))
            for name in list(settings.dim_params | chosen_dims)[:_MOST_DIMS]
        }
        self._generation = _GenerationFields(settings, loaded.generation)
        providers = loaded.setup.providers if loaded.setup else ()
        precision = "+".join(settings.precisions) or _AS_SAVED
        self._precision = Switch(session, [_AS_SAVED, *_precisions(providers)], precision)
        names = ["auto", *providers] if providers else USUAL_PROVIDERS
        self._provider = Switch(session, names, settings.provider)
        self._device = _number_field(settings.device, None)
        self._has_gpus = bool(
            settings.device or set(GPU_PROVIDER_NAMES) & {*names, settings.provider}
        )
        self._threads = _number_field(settings.threads, None)
        self._others = settings.given(*_OTHER_OPTIONS)
        flags = shlex.join(settings.flags(*_OTHER_OPTIONS))
        self._flags = Field(flags, "such as --fixed-shapes or --input-dim @x 1 64")
        self._first_flags = self._flags.value
        self._hint = "This run will be pinned, to compare with." if session.frame.timing else ""
        self._problem = Words(classes="problem")

    def compose(self) -> ComposeResult:
        rows: list[tuple[str, Widget]] = [
            ("Batch", self._batch),
            *((f"Dim {name}", field) for name, field in self._dims.items()),
            *self._generation.rows,
            ("Precision", self._precision),
            ("Provider", self._provider),
            *([("Device", self._device)] if self._has_gpus else []),
            ("Threads", self._threads),
            ("Other flags", self._flags),
        ]
        label_width = max(width_of([(label, "text")]) for label, _ in rows) + _GAP
        with self.window("Options", "↑↓ field · ← → change · enter restart · esc cancel"):
            for label, widget in rows:
                words = Words(label, classes="label")
                words.styles.width = label_width
                yield Horizontal(words, widget, classes="row")
            yield Words(self._hint, classes="spaced hint")
            yield self._problem

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        for label in self.query(".label"):
            label.set_class(label.parent is event.widget.parent, "current")

    def on_input_submitted(self) -> None:
        self.action_apply()

    def action_apply(self) -> None:
        try:
            self.action_answer(RunSettings.checked(**self._fields()))
        except InputError as error:
            self._problem.say(str(error))

    def _fields(self) -> dict[str, Any]:
        typed_dims = {name: _number(f"Dim {name}", field) for name, field in self._dims.items()}
        dims = self._settings.dim_params | typed_dims
        precisions = self._precision.value.split("+")
        untouched = self._flags.value == self._first_flags
        return {
            "model": self._settings.model,
            "batch": _number("Batch", self._batch),
            "dim_params": {name: size for name, size in dims.items() if size is not None},
            "provider": self._provider.value,
            "device": _number("Device", self._device) or 0,
            "threads": _number("Threads", self._threads),
            **{name: name in precisions for name in PRECISIONS},
            **self._generation.fields(),
            **(self._others if untouched else _parse_flags(self._flags.value)),
        }


def _parse_flags(text: str) -> dict[str, Any]:
    try:
        return read_flags(shlex.split(text))
    except ValueError as error:
        raise InputError(f"Other flags: {str(error).lower()}") from None
    except InputError as error:
        raise InputError(f"Other flags: {error}") from None


def _last_loaded(session: LiveSession) -> Frame:
    """The frame that tells what onnxtop chose. After a failed restart, only the pinned run can."""
    for frame in (session.frame, session.baseline):
        model = frame.settings.model if frame and frame.settings else None
        if frame and frame.setup and model == session.settings.model:
            return frame
    return Frame()


def _precisions(providers: Sequence[str]) -> Sequence[str]:
    """Those that any of the providers has. All of them, until a runner has named its providers."""
    features = {feature for name in providers for feature in provider_named(name).features}
    return [name for name in PRECISIONS if name in features or not providers]


def _chosen_dims(frame: Frame) -> dict[str, int]:
    """The sizes of the named dims, less the batch. A generation's follow from its lengths."""
    if frame.generation or not (setup := frame.setup):
        return {}
    return {name: size for name, size in setup.dims.items() if name not in setup.batch_dims}


def _label(field: str) -> str:
    return field.replace("_", " ").capitalize()


def _number_field(value: int | None, chosen: int | None) -> Field:
    placeholder = "automatic" if chosen is None or value is not None else f"automatic: {chosen}"
    return Field("" if value is None else str(value), placeholder)


def _number(label: str, field: Field) -> int | None:
    text = field.value.strip()
    if text and not text.isdecimal():
        raise InputError(f"{label}: {text!r} is not a whole number")
    return int(text) if text else None
