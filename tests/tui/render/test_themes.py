import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.folders import config_folder
from onnxtop.tui.render.styles import ScreenTheme
from onnxtop.tui.render.themes import load_themes
from onnxtop.tui.state.preferences import remember_theme, remembered_theme
from tests.support.frames import gpu_frame
from tests.support.screen import in_event_loop, watch

MINE = 'based_on = "light"\n\n[colors]\naccent = "#F0A"\nbad = "bright_red"\n'


@pytest.fixture(autouse=True)
def true_colour(monkeypatch):
    monkeypatch.setenv("COLORTERM", "truecolor")
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.delenv("NO_COLOR", raising=False)


def add_theme(data, name="mine"):
    path = config_folder() / "themes" / f"{name}.toml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


def luminance(color):
    channels = (int(color[at : at + 2], 16) / 255 for at in (1, 3, 5))
    linear = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
    return sum(weight * c for weight, c in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


@pytest.mark.parametrize("name", ["dark", "light", "colorblind"])
def test_built_in_text_has_the_contrast_that_wcag_asks(name):
    colors = load_themes().colors[name]
    for role in ("text", "muted", "accent", "kernel", "copy", "good", "warning", "bad"):
        darker, lighter = sorted(map(luminance, (colors[role], colors["background"])))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, role


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_theme_fills_in_from_its_base(encoding):
    add_theme(MINE.replace("\n", "\r\n").encode(encoding))
    colors = load_themes().colors
    assert colors["mine"] == colors["light"] | {"accent": "#ff00aa", "bad": "bright_red"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[colors]\naccent = #fff", "not valid TOML: Invalid value (at line 2"),
        ('[colors]\naccent = "sky"', "accent = 'sky' is not a colour"),
        ('[colors]\nacent = "red"', "no role is named 'acent'; choose from 'accent'"),
        ('[colours]\naccent = "red"', "no setting is named 'colours'; choose from 'colors'"),
        ('based_on = "drak"\n[colors]', "no built-in theme is named 'drak'"),
        ("format_version = 2\n[colors]", "format_version is 2"),
        ("", "no [colors] table"),
        ("a." * 30_000 + "b = 1", "dotted key of more than 8 parts"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("#" * 70_000, "limit of 64 KiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_theme_names_its_file_and_fault(text, cause):
    path = add_theme(text)
    with pytest.raises(InputError) as caught:
        load_themes().require("mine")
    assert str(path) in str(caught.value)
    assert cause in str(caught.value)


@given(st.integers(0, len(MINE)), st.integers(0, 6), st.binary(max_size=6))
def test_a_damaged_theme_is_refused_or_usable(start, length, noise):
    add_theme(MINE[:start].encode() + noise + MINE[start + length :].encode())
    themes = load_themes()
    with contextlib.suppress(InputError):
        themes.require("mine")
        theme = ScreenTheme("mine", themes.colors["mine"])
        assert all(theme.style(f"{role} 50%").color for role in themes.colors["dark"])


@in_event_loop
async def test_a_chosen_theme_applies_at_once_and_is_remembered():
    add_theme(MINE)
    async with watch(gpu_frame(), theme=None) as user:
        assert user.app.theme == "dark"
        await user.press("T", "m", "i", "enter")
        papers = {segment.style.bgcolor.name for line in user.strips for segment in line}
        assert papers == {"#fafafa", "#e2e4e8"}
    async with watch(gpu_frame(), theme=None) as user:
        assert user.app.theme == "mine"


@in_event_loop
async def test_a_remembered_theme_that_broke_gives_way_and_says_why():
    remember_theme("mine")
    add_theme("nonsense")
    async with watch(gpu_frame(), theme=None) as user:
        assert user.app.theme == "dark"
        assert "mine.toml" in user.text


@in_event_loop
async def test_an_unwritable_folder_does_not_stop_the_change():
    config_folder().parent.mkdir(parents=True)
    config_folder().touch()
    async with watch(gpu_frame()) as user:
        await user.press("T", "l", "i", "g", "enter")
        assert user.app.theme == "light"
        assert "cannot remember the theme" in user.text


@pytest.mark.parametrize("content", [b"", b"[1]", b"\xff", b'{"theme": 3}'])
def test_damaged_preferences_are_as_none(content):
    remember_theme("light")
    (config_folder() / "preferences.json").write_bytes(content)
    assert remembered_theme() is None


def test_preferences_keep_what_a_later_version_wrote():
    remember_theme("light")
    path = config_folder() / "preferences.json"
    assert json.loads(path.read_text()) == {"format_version": 1, "theme": "light"}
    path.write_text('{"format_version": 2, "keys": "vim"}')
    remember_theme("ansi")
    assert json.loads(path.read_text()) == {"format_version": 2, "keys": "vim", "theme": "ansi"}
