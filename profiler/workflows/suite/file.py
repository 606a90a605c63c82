"""The suite file: TOML with a `[defaults]` table, and a `[[models]]` table for each model."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec

from onnxtop.profiler.analysis.compare import DEFAULT_THRESHOLD
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats.flags import read_flags
from onnxtop.profiler.formats.toml import read_toml
from onnxtop.profiler.model.source.resolving import HUB_PREFIX, SAMPLE_PREFIX, display_name
from onnxtop.profiler.settings import MAX_SIZE, RunSettings
from onnxtop.profiler.text import unknown_name

MAX_BYTES = 2**20
MAX_MODELS = 1000
MAX_OPTIONS_LENGTH = 65_536
"""In characters. Parsing takes the square of it in time, once for each model."""

_MAX_NAME_BYTES = 200
_FLAG_AND_VALUE = re.compile(r"--[\w-]+ ")
_Count = Annotated[int, msgspec.Meta(ge=1, le=MAX_SIZE)]
# The type of each key, and the same in words.
_SHARED_KEYS: dict[str, tuple[object, str]] = {
    "batch": (_Count, "a whole number from 1"),
    "options": (str | list[str], 'flags, such as "--fp16"'),
    "threshold": (Annotated[float, msgspec.Meta(ge=0, le=100)], "a percentage, such as 5"),
    "iterations": (_Count, "a whole number from 1"),
    "duration": (Annotated[float, msgspec.Meta(gt=0, le=10**6)], "a number of seconds"),
    "verify": (bool, "true or false"),
    "tolerance": (Annotated[float, msgspec.Meta(ge=0, lt=1)], "a number from 0 to below 1"),
}
_MODEL_KEYS: dict[str, tuple[object, str]] = {
    "name": (str, "a string"),
    "model": (Annotated[str, msgspec.Meta(min_length=1)], "a path, sample:NAME or hf://..."),
    **_SHARED_KEYS,
}
_LENGTH_KEYS = frozenset({"iterations", "duration"})


@dataclass(frozen=True)
class Entry:
    """One model of a suite, and how to measure and judge it."""

    name: str
    """The name of its results. It is safe as a file name, and unique in its suite."""
    settings: RunSettings
    files: tuple[Path, ...]
    """The files that the settings name."""
    threshold: float
    """The change in rate that counts, as a share: 0.03 is 3%."""
    iterations: int | None
    duration: float | None
    verify: bool
    tolerance: float | None


def read_suite(path: Path) -> list[Entry]:
    """Read a suite's entries. Raises `InputError`, which names the entry and the key at fault."""
    with _errors_at(str(path)):
        document = read_toml(path, MAX_BYTES)
        for key in document.keys() - {"defaults", "models"}:
            if key in _SHARED_KEYS:
                raise InputError(f"{key} must be under [defaults] or [[models]]")
            raise InputError(unknown_name("table", key, ["defaults", "models"]))
        tables = document.get("models")
        if not (tables and isinstance(tables, list)):
            raise InputError("it lists no models: start each with a line [[models]]")
        if len(tables) > MAX_MODELS:
            raise InputError(f"it lists {len(tables)} models, and the limit is {MAX_MODELS}")
        with _errors_at("[defaults]"):
            defaults = _table(document.get("defaults", {}), _SHARED_KEYS)

        entries: dict[str, Entry] = {}
        for number, table in enumerate(tables, 1):
            name = table.get("name") if isinstance(table, dict) else None
            with _errors_at(f"model {number}" + (f" ({name})" if isinstance(name, str) else "")):
                values = _with_defaults(defaults, _table(table, _MODEL_KEYS))
                entry = _entry(values, path.absolute().parent)
                # Some file systems ignore case.
                if entries.setdefault(entry.name.lower(), entry) is not entry:
                    raise InputError(f"name: an earlier model is called {entry.name!r} too")
        return list(entries.values())


@contextlib.contextmanager
def _errors_at(place: str) -> Iterator[None]:
    """Put a place in the file before the message of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _table(table: object, keys: Mapping[str, tuple[object, str]]) -> dict[str, Any]:
    """A table's checked values, with `options` as a list of words that includes the batch."""
    if not isinstance(table, dict):
        raise InputError("must be a table of keys")
    values = {}
    for key, value in table.items():
        if key not in keys:
            raise InputError(unknown_name("key", key, keys))
        kind, expected = keys[key]
        plain = value.removesuffix("%") if key == "threshold" and isinstance(value, str) else value
        try:
            values[key] = msgspec.convert(plain, kind, strict=False)  # a number may be in quotes
        except msgspec.ValidationError:
            raise InputError(f"{key}: {value!r} is not {expected}") from None
    if values.keys() >= _LENGTH_KEYS:
        raise InputError("iterations and duration exclude each other: choose one")
    with _errors_at("options"):
        words = _words(values.get("options", []))
        fields = read_flags(words)
        RunSettings.checked(model="", **fields)
        if "batch" in values and "batch" in fields:
            raise InputError("--batch is also given as the key batch: keep one")
    batch = ["--batch", str(values["batch"])] if "batch" in values else []
    return values | {"options": [*words, *batch]}


def _words(options: str | list[str]) -> list[str]:
    if len(options if isinstance(options, str) else " ".join(options)) > MAX_OPTIONS_LENGTH:
        raise InputError(f"they are over the limit of {MAX_OPTIONS_LENGTH:,} characters")
    try:
        if isinstance(options, str):
            return shlex.split(options)
        items = (shlex.split(each) if _FLAG_AND_VALUE.match(each) else [each] for each in options)
        return [word for item in items for word in item]
    except ValueError as error:
        raise InputError(str(error).lower()) from None


def _with_defaults(defaults: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    replaced = _LENGTH_KEYS if own.keys() & _LENGTH_KEYS else frozenset()
    inherited = {key: value for key, value in defaults.items() if key not in replaced}
    return inherited | own | {"options": defaults["options"] + own["options"]}


def _entry(values: dict[str, Any], folder: Path) -> Entry:
    if "model" not in values:
        raise InputError("the key model is missing")
    stem = re.sub(r"\.(onnx|ort)$", "", display_name(values["model"]))
    name = values.get("name", stem.replace("/", "-"))
    if fault := _fault_as_file_name(name):
        raise InputError(f"name: {name!r} cannot name a file: {fault}")
    with _errors_at("options"):
        settings = RunSettings.checked(model=values["model"], **read_flags(values["options"]))
    settings, files = _anchored(settings, folder)
    return Entry(
        name,
        settings,
        files,
        threshold=values["threshold"] / 100 if "threshold" in values else DEFAULT_THRESHOLD,
        iterations=values.get("iterations"),
        duration=values.get("duration"),
        verify=values.get("verify", True),
        tolerance=values.get("tolerance"),
    )


def _fault_as_file_name(name: str) -> str | None:
    if not name[:1].isalnum():
        return "it must start with a letter or a digit"
    if odd := [c for c in name if c in "/\\" or not c.isprintable()]:
        return f"it holds {odd[0]!r}"
    try:
        is_long = len(os.fsencode(name)) > _MAX_NAME_BYTES
    except UnicodeEncodeError:
        return "this locale cannot spell it"
    return f"it is over {_MAX_NAME_BYTES} bytes long" if is_long else None


def _anchored(settings: RunSettings, folder: Path) -> tuple[RunSettings, tuple[Path, ...]]:
    """The settings with their paths read from the suite's folder, and those paths."""
    files: list[Path] = []

    def anchor(path: str) -> str:
        if "\0" in path:
            raise InputError(f"{path!r} is not a path")
        files.append(folder.resolve() / os.path.expanduser(path))  # noqa: PTH111 (keeps ~unknown)
        return str(files[-1])

    is_file = not settings.model.startswith((SAMPLE_PREFIX, HUB_PREFIX))
    model = anchor(settings.model) if is_file else settings.model
    return settings.changed(model=model).with_paths(anchor), tuple(files)
