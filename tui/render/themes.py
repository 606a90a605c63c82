"""Reading themes: the built-in ones and the user's own. A theme gives each role a colour."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import onnxtop.themes
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.folders import config_folder
from onnxtop.profiler.formats.toml import read_toml
from onnxtop.profiler.text import unknown_name

FORMAT_VERSION = 1
MAX_THEME_BYTES = 64 * 1024
DEFAULT_THEME = "dark"
TERMINAL_THEME = "ansi"

_BUILT_IN = Path(onnxtop.themes.__file__).parent
_KEYS = ("format_version", "based_on", "colors")
_HUES = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
_TERMINAL_COLORS = ("default", *_HUES, *(f"bright_{hue}" for hue in _HUES))

Colors = dict[str, str]
"""A theme's colour for each role: `#rrggbb`, or the name of one of the terminal's colours."""


@dataclass
class Themes:
    """All themes by name: the colours of the usable ones, and the faults of the rest."""

    colors: dict[str, Colors] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    """Why each of the user's unusable themes was left out."""

    def require(self, name: str) -> None:
        """Raise `InputError` unless there is a usable theme of this name."""
        if name in self.problems:
            raise InputError(self.problems[name])
        if name not in self.colors:
            raise InputError(unknown_name("theme", name, self.colors))


def load_themes() -> Themes:
    """Every theme, named after its file. One of the user's replaces a built-in of its name."""
    built_in: dict[str, Colors] = {}
    for path in sorted(
        _BUILT_IN.glob("*.toml"), key=lambda path: (path.stem != DEFAULT_THEME, path)
    ):
        built_in[path.stem] = _read_theme(path, built_in)
    themes = Themes(dict(built_in))
    for path in sorted((config_folder() / "themes").glob("[!.]*.toml")):
        try:
            if not re.fullmatch(r"[A-Za-z0-9_-]+", path.stem):
                raise InputError("its name may have only letters, digits, - and _")
            themes.colors[path.stem] = _read_theme(path, built_in)
        except InputError as error:
            themes.problems[path.stem] = f"theme {path}: {error}"
    return themes


def _read_theme(path: Path, bases: dict[str, Colors]) -> Colors:
    if not os.path.isfile(path):  # noqa: PTH113 (raises nothing); a pipe would hold up the screen
        raise InputError("it is not a file")
    table = read_toml(path, MAX_THEME_BYTES)
    if str(version := table.get("format_version", FORMAT_VERSION)) != str(FORMAT_VERSION):
        raise InputError(f"format_version is {version!r}; this onnxtop reads {FORMAT_VERSION}")
    for key in table:
        if key not in _KEYS:
            raise InputError(unknown_name("setting", key, _KEYS))
    if not isinstance(given := table.get("colors"), dict):
        raise InputError("it has no [colors] table")
    colors = {role: _color(role, value) for role, value in given.items()}
    if not bases:
        return colors
    if (base := str(table.get("based_on", DEFAULT_THEME)).lower()) not in bases:
        raise InputError(f"based_on: {unknown_name('built-in theme', base, bases)}")
    for role in colors:
        if role not in bases[base]:
            raise InputError(unknown_name("role", role, bases[base]))
    return bases[base] | colors


def _color(role: str, value: object) -> str:
    color = str(value).strip().lower()
    if re.fullmatch("#[0-9a-f]{3}", color):
        return "#" + "".join(digit * 2 for digit in color[1:])
    if re.fullmatch("#[0-9a-f]{6}", color) or color in _TERMINAL_COLORS:
        return color
    raise InputError(
        f'{role} = {value!r} is not a colour: write "#rrggbb", "default", or a terminal colour '
        'such as "red" or "bright_red"'
    )
