"""What a later release saves in the same format version opens, with a note."""

import json

import pytest
from msgspec.structs import replace

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats.opening import read_frames
from tests.saved_formats.documents import FULL_SNAPSHOT, edited, places
from tests.support.cli import onnxtop

(ORIGINAL,) = read_frames(FULL_SNAPSHOT)
# Their keys are data, and not fields.
MAPS = {
    "attributes", "cpu_operators", "dim_params", "dims", "flops_by_type", "input_dims",
    "load_args", "missing", "provider_options", "tflops",
}  # fmt: skip
OBJECTS = [
    path
    for path, value in [((), {}), *places(json.loads(FULL_SNAPSHOT.read_text()))]
    if isinstance(value, dict) and MAPS.isdisjoint(path)
]


@pytest.fixture
def saved_with(tmp_path):
    def save(path, value):
        (tmp_path / "a.txt").write_text(FULL_SNAPSHOT.with_suffix(".txt").read_text())
        (tmp_path / "a.json").write_text(edited(path, value, FULL_SNAPSHOT))
        return tmp_path / "a.txt"

    return save


def opened(file):
    """The frame, less the one note that it must have gained, and that note."""
    notes = []
    (frame,) = read_frames(file, notes.append)
    (note,) = notes
    *earlier, on_screen = frame.setup.notes
    assert note == f"{file.with_suffix('.json')}: {on_screen}"
    return replace(frame, setup=replace(frame.setup, notes=tuple(earlier))), note


@pytest.mark.parametrize("path", OBJECTS, ids=lambda path: ".".join(map(str, path)))
def test_a_new_field_anywhere_is_named_and_costs_nothing_else(saved_with, path):
    frame, note = opened(saved_with((*path, "novel"), {"deep": [1]}))
    assert frame == ORIGINAL
    assert f"`{'.'.join(['$', *(key for key in path if isinstance(key, str)), 'novel'])}`" in note


def test_a_longer_bar_of_the_timeline(saved_with):
    path = ("frame", "profile", "timeline", 0)
    frame, note = opened(saved_with(path, [0.01, 0.5, "kernel", 0, 0, 0, "novel"]))
    assert (frame, "`$.frame.profile.timeline`" in note) == (ORIGINAL, True)


def test_a_new_value_of_an_option(saved_with):
    frame, note = opened(saved_with(("frame", "settings", "gemm"), "ck"))
    assert frame == replace(ORIGINAL, settings=replace(ORIGINAL.settings, gemm=None))
    assert "`$.frame.settings.gemm`" in note


def test_a_new_provider_is_kept(saved_with):
    (frame,) = read_frames(saved_with(("frame", "settings", "provider"), "openvino"), pytest.fail)
    assert "--provider openvino" in frame.settings.command_line()


def test_a_known_field_of_the_wrong_type_is_still_damage(saved_with):
    with pytest.raises(InputError, match=r"at `\$.frame.settings.gemm`"):
        read_frames(saved_with(("frame", "settings", "gemm"), 3).with_suffix(".json"))


def test_the_commands_pass_the_note_on(saved_with):
    file = saved_with(("frame", "settings", "novel"), 8)
    shown, compared = onnxtop("show", file), onnxtop("compare", FULL_SNAPSHOT, file)
    assert (shown.returncode, shown.stdout) == (0, file.read_text())
    assert "does not know `$.frame.settings.novel`: upgrade it" in shown.stderr
    assert (compared.returncode, "settings.novel" in compared.stdout) == (0, True)
