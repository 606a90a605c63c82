"""Whole screens against their saved text. After a wanted change, set UPDATE_GOLDEN=1 once."""

import os
from pathlib import Path

import pytest

from onnxtop.profiler.frame import Ceilings, Finding
from tests.profiler.analysis.load_frames import loaded_frame, mix_frame
from tests.support.frames import changed, cpu_nodes_frame, failed_frame, gpu_frame
from tests.support.generation_frames import TEXT, generation_frame
from tests.support.screen import in_event_loop, watch

GOLDEN = Path(__file__).parent / "golden"
FINDINGS = (Finding("cpu-nodes", "1 node stays on the CPU", "Det takes 900 µs", "Replace it"),)
FRAME = cpu_nodes_frame(findings=FINDINGS, ceilings=Ceilings({"f32": 350.0, "f16": 700.0}, 2800.0))
SCENES = {
    "main": (FRAME, []),
    "modules": (FRAME, ["g", "g", "g", "right", "down", "right"]),
    "detail": (FRAME, ["g", "down", "enter"]),
    "timeline": (FRAME, ["t", "+", "+", "+", "down"]),
    "roofline": (FRAME, ["l"]),
    "findings": (FRAME, ["f"]),
    "options": (FRAME, ["o"]),
    "generation": (generation_frame(), []),
    "prefill": (generation_frame(text=TEXT, streamed=70), ["p", "g", "g", "g", "g"]),
    "load": (loaded_frame(), []),
    "streams": (loaded_frame(), ["t"]),
    "mix": (mix_frame(penalty_ms=438.0), []),
    "failed": (failed_frame(findings=()), []),
}
SMALL, LARGE = (80, 24), (160, 50)


def check(name, text):
    path = GOLDEN / name
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text(text, encoding="utf-8")
    assert text == path.read_text(encoding="utf-8")


def screen_text(user):
    return "".join(f"{line.rstrip()}\n" for line in user.lines)


@pytest.mark.parametrize(
    ("scene", "size"),
    [
        *((scene, SMALL) for scene in SCENES),
        ("main", LARGE),
        ("timeline", LARGE),
        ("prefill", LARGE),
    ],
)
@in_event_loop
async def test_screen(scene, size):
    frame, keys = SCENES[scene]
    async with watch(frame, size) as user:
        await user.press(*keys)
        check(f"{scene}-{size[0]}x{size[1]}.txt", screen_text(user))


@pytest.mark.parametrize("size", [SMALL, LARGE])
@in_event_loop
async def test_against_a_baseline(size):
    async with watch(
        gpu_frame(9.0, findings=()), size, baseline=changed(FRAME, taken_at=None)
    ) as user:
        await user.press("g", "g")
        check(f"pinned-{size[0]}x{size[1]}.txt", screen_text(user))


@in_event_loop
async def test_in_ascii():
    async with watch(FRAME, SMALL, glyphs="ascii") as user:
        check("ascii-80x24.txt", screen_text(user))
