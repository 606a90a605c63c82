"""What `--over NAME=A,B` says: the model, a named dim or any run option, and its values."""

import csv
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from onnxtop.profiler.errors import InputError, RunError
from onnxtop.profiler.formats.flags import USUAL_PROVIDERS, read_flags
from onnxtop.profiler.monitor.jobs import probe
from onnxtop.profiler.options import Switch
from onnxtop.profiler.ort.offers import short_name
from onnxtop.profiler.settings import OPTIONS, RunSettings
from onnxtop.profiler.text import unknown_name

MAX_POINTS = 256
MODEL = "model"

_DEFAULT = "default"
_SWITCH_WORDS = {"on": True, "true": True, "1": True, "off": False, "false": False, "0": False}
_FIELDS = {MODEL: MODEL} | {each.flag.removeprefix("--"): field for field, each in OPTIONS.items()}

Value: TypeAlias = bool | int | float | str | None


@dataclass(frozen=True)
class Level:
    """One value of an axis."""

    word: str
    """As the user wrote it."""
    value: Value
    """A number or a switch's state where it is one, None for `default`, and else the word."""
    fields: Mapping[str, Any]

    def applied_to(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Some fields of `RunSettings` with this level set. Other dims and keys stay."""
        changed = dict(fields)
        for field, value in self.fields.items():
            changed[field] = fields.get(field, {}) | value if isinstance(value, dict) else value
        return changed


@dataclass(frozen=True)
class Axis:
    """One `--over`."""

    name: str
    levels: tuple[Level, ...]

    @property
    def is_numeric(self) -> bool:
        return all(type(level.value) in (int, float) for level in self.levels)


def read_axes(texts: Sequence[str], fields: Mapping[str, Any]) -> list[Axis]:
    """The axes of a sweep, whose other flags set `fields`. Raises `InputError`."""
    listed: dict[str, list[str]] = {}
    for name, words in map(_split, texts):
        if listed.setdefault(name, words) is not words:
            raise InputError(f"--over {name} is given twice: list all its values in one")
    if (points := math.prod(map(len, listed.values()))) > MAX_POINTS:
        raise InputError(f"--over: that makes {points:,} points, and the limit is {MAX_POINTS}")
    return [_axis(name, words, fields) for name, words in listed.items()]


def _split(text: str) -> tuple[str, list[str]]:
    name, equals, values = text.partition("=")
    if not (equals and name.removeprefix("@")):
        raise InputError(f"--over takes NAME=A,B, such as batch=1,8 or @seq=16,64, not {text!r}")
    if not name.startswith("@") and name not in _FIELDS:
        raise InputError(f"--over: {unknown_name('run option', name, _FIELDS)}; a dim is @NAME")
    try:
        words = next(csv.reader([values], skipinitialspace=True, strict=True), [])
    except csv.Error:
        raise InputError(f"--over {name}: check the quotes and line breaks of {values!r}") from None
    words = [word.strip() for word in words]
    if not (words and all(words)):
        raise InputError(f"--over {name}: a value is missing")
    return name, words


def _axis(name: str, words: Sequence[str], fields: Mapping[str, Any]) -> Axis:
    levels: dict[Value, Level] = {}
    for word in words:
        try:
            level = _level(name, word)
            RunSettings.checked(**level.applied_to({MODEL: "", **fields}))
        except InputError as error:
            raise InputError(f"--over {name}={word}: {error}") from None
        if levels.setdefault(level.value, level) is not level:
            raise InputError(f"--over {name}: {word} is listed twice")
    if name == "provider":
        _refuse_unknown_providers([word for word in words if word != _DEFAULT])
    return Axis(name, tuple(levels.values()))


def _refuse_unknown_providers(words: Sequence[str]) -> None:
    """Only a runner knows what is on offer, so one is asked about the names that are unusual."""
    if not (unusual := [word for word in words if short_name(word) not in USUAL_PROVIDERS]):
        return
    try:
        offered = [provider.name for provider in probe().providers]
    except RunError:  # a provider that crashes must not keep the others from being measured
        return
    for word in unusual:
        if short_name(word) not in offered:
            known = dict.fromkeys([*USUAL_PROVIDERS, *offered])
            raise InputError(f"--over provider: {unknown_name('provider here', word, known)}")


def _level(name: str, word: str) -> Level:
    """Read a value as the option's own flag would."""
    if name == MODEL:
        return Level(word, word, {MODEL: word})
    if word == _DEFAULT:
        return Level(word, None, {})
    if name.startswith("@"):
        sizes = _read("dim_params", [name, word])
        return Level(word, sizes[name[1:]], {"dim_params": sizes})
    field = _FIELDS[name]
    if isinstance(OPTIONS[field].syntax, Switch):
        if (value := _SWITCH_WORDS.get(word.lower())) is None:
            raise InputError("it is a switch, so give on or off")
    else:
        value = _read(field, word.split() if OPTIONS[field].syntax.takes_the_rest else [word])
    return Level(word, value if isinstance(value, int | float) else word, {field: value})


def _read(field: str, words: Sequence[str]) -> Any:
    flag = OPTIONS[field].flag
    fields = read_flags([f"{flag}={words[0]}"] if len(words) == 1 else [flag, *words])
    if fields.keys() != {field}:
        raise InputError("a value cannot hold other flags")
    return fields[field]
