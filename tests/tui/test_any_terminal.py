"""Every screen, in every kind of terminal, at any size, with hostile names."""

import subprocess
import sys

import pytest
from msgspec.structs import replace

from onnxtop.profiler.frame import Ceilings, Failure, Finding, Input, Status, Tensor
from onnxtop.profiler.settings import RunSettings
from onnxtop.tui.panes.base import Pane
from tests.support.frames import frame_of, gpu_frame, kernel, node, setup, starting_frame, timing
from tests.support.screen import in_event_loop, watch

NAME = "[/][b\x1b[31m[batch, 3]\n模型é\udcff"
SHOWN = r"[/][b\x1b[31m[batch, 3]\n模型é\udcff"
SCREENS = {
    "main": [],
    "nodes": ["g"],
    "kernels": ["g"],
    "modules": ["g"],
    "detail": ["enter"],
    "timeline": ["t"],
    "roofline": ["l"],
    "findings": ["f"],
    "memory": ["M"],
    "info": ["i"],
    "gpus": ["d"],
    "help": ["?"],
    "options": ["o"],
    "themes": ["escape", "T"],
    "palette": ["escape", "ctrl+p"],
    "picker": ["escape", "m"],
}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def hostile_frame():
    tensor = Tensor("float32", (1,), NAME)
    facts = {"inputs": (tensor,), "attributes": {NAME: NAME}, "flops": 1e6, "bytes_moved": 10**6}
    nodes = [
        node(f"{NAME}/{n}", NAME, kernels=[kernel(NAME, 1.0, library=NAME)], config=NAME, **facts)
        for n in range(60)
    ]
    inputs = (Input(NAME, "float32", (1,), NAME),)
    return frame_of(
        nodes,
        70.0,
        settings=RunSettings(model=NAME, dim_params={"[/]\x1b": 1}, fill0=(NAME,)),
        setup=setup(model_name=NAME, notes=(NAME,), inputs=inputs),
        status=Status("stalled", failure=Failure(NAME, 3), log=(NAME,)),
        findings=(Finding("kind", NAME, NAME, NAME),),
        ceilings=Ceilings({NAME: 1.0}, 1.0),
    )


async def tour(user):
    for name, keys in SCREENS.items():
        await user.press(*keys)
        yield name


@in_event_loop
async def test_names_stay_text():
    async with watch(hostile_frame(), (160, 40)) as user:
        assert SHOWN in user.lines[0]
        async for name in tour(user):
            assert all(line.isprintable() for line in user.lines), name
            assert {sum(s.cell_length for s in line) for line in user.strips} == {160}, name
            if name in ("nodes", "kernels", "detail", "timeline", "roofline"):
                assert SHOWN in "".join(user.lines[2:]), name


@pytest.mark.parametrize(("glyphs", "encoding"), [("ascii", "ascii"), ("console", "cp437")])
@in_event_loop
async def test_every_character_can_be_drawn(glyphs, encoding):
    frame = gpu_frame(9.0, ceilings=Ceilings({"f32": 350.0}, 2800.0))
    async with watch(frame, glyphs=glyphs, baseline=gpu_frame(timing=timing(90.0))) as user:
        async for name in tour(user):
            user.text.encode(encoding)
            assert "?" not in user.text.replace("? help", "").replace(" ?  ", ""), name
    async with watch(hostile_frame(), glyphs=glyphs) as user:
        async for name in tour(user):
            assert len(user.text.encode(encoding)) == 121 * 40 - 1, name


@in_event_loop
async def test_the_terminals_own_theme_uses_only_its_colours(monkeypatch):
    monkeypatch.setenv("TERM", "linux")
    monkeypatch.delenv("COLORTERM", raising=False)
    async with watch(gpu_frame(), theme=None) as user:
        async for name in tour(user):
            styles = {segment.style for line in user.strips for segment in line if segment.style}
            colors = {color for style in styles for color in (style.color, style.bgcolor) if color}
            assert all(color.is_system_defined for color in colors), name


@in_event_loop
async def test_no_color_has_none_and_still_shows_the_cursor(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with watch(gpu_frame(), theme=None) as user:
        (cursor,) = [s for line in user.strips for s in line if s.style and s.style.reverse]
        assert cursor.text == "Conv"
        async for name in tour(user):
            styles = {segment.style for line in user.strips for segment in line if segment.style}
            colors = {color for style in styles for color in (style.color, style.bgcolor) if color}
            assert all(color.is_default for color in colors), name


@pytest.mark.parametrize("make_frame", [hostile_frame, gpu_frame, starting_frame])
@in_event_loop
async def test_every_pane_draws_at_any_size(make_frame):
    frame = make_frame()
    sizes = [(w, h) for w in (1, 2, 4, 5, 7, 11, 15, 23, 41) for h in (1, 2, 3, 4, 6, 9, 12)]
    async with watch(frame, baseline=replace(frame, profile=None)) as user:
        async for _ in tour(user):
            for pane in user.app.screen.query(Pane):
                assert all(isinstance(pane.draw(*size), list) for size in sizes)


@pytest.mark.parametrize("keys", [[], ["o"]])
@in_event_loop
async def test_a_screen_comes_back_whole_from_a_tiny_size(keys):
    async with watch(gpu_frame()) as user:
        await user.press(*keys)
        before = user.text
        for size in ((1, 1), (300, 3), (9, 70), (120, 40)):
            await user.resize(*size)
            assert len(user.lines) == size[1]
        assert user.text == before


@pytest.mark.parametrize(
    ("variables", "glyphs"),
    [
        ({"LANG": "en_US.UTF-8"}, "unicode"),
        ({"LANG": "xx_XX.utf8"}, "unicode"),
        ({}, "unicode"),
        ({"LANG": "C"}, "ascii"),
        ({"LANG": "C.UTF-8", "LC_ALL": "POSIX"}, "ascii"),
        ({"LANG": "de_DE.ISO-8859-1"}, "ascii"),
        ({"LANG": "C.UTF-8", "TERM": "linux"}, "console"),
    ],
)
def test_glyphs_follow_the_locale(variables, glyphs):
    code = "from onnxtop.tui.render.glyphs import detect_glyphs; print(detect_glyphs())"
    done = subprocess.run([sys.executable, "-Pc", code], env=variables, capture_output=True)
    assert done.stdout.decode().strip() == glyphs
