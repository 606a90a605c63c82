import dataclasses
import json
from xml.etree import ElementTree

import psutil
import pytest
from msgspec.structs import replace

from onnxtop.profiler.formats.opening import read_frames
from onnxtop.profiler.frame import Failure, Frame, Status
from onnxtop.profiler.monitor.monitor import Monitor
from onnxtop.profiler.settings import RunSettings
from onnxtop.tui.app import OnnxtopApp
from onnxtop.tui.state.preferences import recent_models
from onnxtop.tui.state.session import LiveSession, SavedSession
from tests.support.frames import (
    changed,
    failed_frame,
    gpu_frame,
    launch_bound_frame,
    starting_frame,
)
from tests.support.screen import browse, in_event_loop, open_app, open_session, watch

REFUSED = Frame(status=Status("failed", failure=Failure("model.onnx: no such file", 2)))


@in_event_loop
async def test_pause_freezes_only_the_display():
    async with watch(gpu_frame(10.0)) as user:
        await user.press("space")
        await user.show(gpu_frame(20.0))
        assert "paused" in user.lines[0]
        assert "space resume" in user.lines[-1]
        assert "6,400 inferences/sec" in user.text
        assert user.session.latest().timing.rate == 3200
        await user.press("space")
        assert "3,200 inferences/sec" in user.text
        assert [call[0] for call in user.script.calls] == ["start"]


@in_event_loop
async def test_new_kernel_times_are_known_without_taking_a_frame():
    async with watch(gpu_frame(10.0)) as user:
        assert not user.session.has_new_profile
        user.script.next_frame = gpu_frame(20.0)
        assert user.session.has_new_profile
        await user.press("space")
        user.script.next_frame = gpu_frame(30.0)
        assert not user.session.has_new_profile


@in_event_loop
async def test_a_failure_ends_a_pause():
    async with watch(gpu_frame()) as user:
        await user.press("space")
        await user.show(failed_frame())
        assert "The run failed" in user.text


@in_event_loop
async def test_reset_goes_to_the_run():
    async with watch(gpu_frame()) as user:
        await user.press("r")
        assert user.script.calls[-1] == ("reset",)


@pytest.mark.parametrize("keys", [["q"], ["ctrl+c"], ["t", "q"], ["o", "ctrl+c"], ["/", "ctrl+c"]])
@in_event_loop
async def test_quits(keys):
    async with watch(gpu_frame()) as user:
        await user.press(*keys)
        assert user.app.return_code == 0
    assert user.script.calls[-1] == ("stop",)


@in_event_loop
async def test_snapshot_is_saved_and_says_where(tmp_path):
    async with watch(gpu_frame(), (200, 30), folder=tmp_path / "new") as user:
        await user.press("s")
        await user.sees("and its JSON")
        (text,) = (tmp_path / "new").glob("*.txt")
        assert str(text) in user.text
        assert "Rate: 5781.39 inferences/sec" in text.read_text()
        await user.press("s")
        await user.sees("-2.txt")
        assert len(list(text.parent.iterdir())) == 4


@pytest.mark.parametrize(("key", "files"), [("s", 2), ("e", 1)])
@in_event_loop
async def test_quitting_right_behind_a_save_waits_for_it(tmp_path, key, files):
    async with watch(gpu_frame(), folder=tmp_path) as user:
        await user.burst(key, "q")
    assert len(list(tmp_path.iterdir())) == files
    assert len(user.session.saved) == 1


@in_event_loop
async def test_a_failed_save_keeps_its_frame_and_offers_another_folder(tmp_path):
    (tmp_path / "taken").touch()
    async with watch(gpu_frame(10.0), folder=tmp_path / "taken") as user:
        await user.press("s")
        await user.sees("Save it in another folder")
        assert "cannot save in" in user.text
        await user.show(gpu_frame(20.0))
        await user.paste(str(tmp_path / "other"))
        await user.press("enter")
        await user.sees("JSON")
        (saved,) = (tmp_path / "other").glob("*.json")
        assert json.loads(saved.read_text())["rate"] == 6400
        assert user.session.snapshot_dir == tmp_path / "other"


@in_event_loop
async def test_a_failed_save_can_be_given_up(tmp_path):
    (tmp_path / "taken").touch()
    async with watch(gpu_frame(), folder=tmp_path / "taken") as user:
        await user.press("s")
        await user.sees("Not saved")
        await user.press("escape")
        assert "Not saved" not in user.text
        assert user.session.saved == []


@in_event_loop
async def test_nothing_is_saved_or_pinned_before_the_first_run(tmp_path):
    async with watch(starting_frame(), folder=tmp_path) as user:
        await user.press("s")
        assert "nothing to save" in user.text
        await user.press("b")
        assert "nothing to pin" in user.text
    assert list(tmp_path.iterdir()) == []


@in_event_loop
async def test_a_failed_run_keeps_its_data_saves_and_restarts(tmp_path):
    async with watch(failed_frame(), folder=tmp_path) as user:
        for text in ("killed by SIGSEGV", "Segmentation fault", "5,781", "7.449 ms", "R restart"):
            assert text in user.text
        await user.press("s")
        await user.sees("JSON")
        user.script.next_frame = starting_frame("loading")
        await user.press("R")
        assert user.script.calls[-1] == ("restart", user.session.settings)
        assert "SIGSEGV" not in user.text
        assert "loading" in user.lines[0]


@in_event_loop
async def test_a_stall_shows_and_passes():
    stalled = Status("stalled", failure=Failure("the runner has not answered for 12 s", 3))
    async with watch(gpu_frame(status=stalled)) as user:
        assert "The runner has stalled" in user.text
        await user.show(gpu_frame())
        assert "stalled" not in user.text


@in_event_loop
async def test_bad_input_on_the_command_line_ends_the_app():
    async with watch(starting_frame()) as user:
        await user.show(REFUSED)
        assert user.app.return_code == 0
        assert user.session.refusal.exit_status == 2


@in_event_loop
async def test_bad_input_from_the_options_stays_in_the_app():
    async with watch(starting_frame()) as user:
        await user.press("o", "7", "enter")
        await user.show(REFUSED)
        assert "model.onnx: no such file" in user.text
        assert user.app.return_code is None


@in_event_loop
async def test_every_pane_shows_the_change_from_a_pinned_moment():
    async with watch(gpu_frame(10.0)) as user:
        await user.press("b")
        await user.show(gpu_frame(8.0))
        assert "vs pinned resnet50.onnx batch 64" in user.line("vs pinned")
        assert "8,000 inferences/sec ✓ +25.0%" in user.line("inferences/sec")
        assert "Run 8.000 ms ✓ -20.0%" in " ".join(user.line("Run").replace("─", "").split())
        assert "mJ/inf ✓ -20.0%" in user.text
        assert "✓ -20.0%" in user.line("Conv")
        await user.press("B")
        assert "pinned" not in user.text
        assert "✓" not in user.text


@in_event_loop
async def test_saved_reports_turn_and_have_no_live_keys():
    async with browse([gpu_frame(), launch_bound_frame()]) as user:
        assert "report 1 of 2" in user.lines[0]
        await user.press("b", "]", "space", "o", "r", "d")
        assert "report 2 of 2" in user.lines[0]
        assert "565.0 inferences/sec ✗ -90.2%" in user.line("inferences/sec")
        assert "snapshot" not in user.lines[-1]
        assert " ago" not in user.text


@in_event_loop
async def test_every_page_opens_on_public_reports(public_data):
    names = ("01.txt", "02.txt", "07.txt", "12.txt")
    frames = [frame for name in names for frame in read_frames(public_data / "reports" / name)]
    async with browse(frames, (80, 24)) as user:
        for keys in ([], ["enter"], ["t"], ["l"], ["f"], ["i"]):
            await user.press(*keys)
            for number in range(1, len(frames) + 1):
                assert f"report {number} of" in user.lines[0]
                assert "None" not in user.text
                await user.press("]")


@in_event_loop
async def test_notices_given_before_the_start_are_all_shown_and_then_go():
    app = OnnxtopApp(SavedSession([gpu_frame()]))
    app.announce("first news", seconds=600)
    app.announce("second news", seconds=600)
    async with open_app(app) as user:
        assert "first news" in user.lines[-3]
        assert "second news" in user.lines[-2]
        user.session.notice = dataclasses.replace(user.session.notice, expires=0)
        app.poll()
        await user.settle()
        assert "news" not in user.text


@in_event_loop
async def test_the_palette_finds_and_runs_a_command():
    async with watch(gpu_frame()) as user:
        await user.press("ctrl+p")
        await user.type("plot roof")
        assert "Save a snapshot" not in user.text
        await user.press("enter")
        assert "Roofline · device time" in user.text
        await user.press("ctrl+p")
        await user.type("ceilings")
        await user.press("enter")
        assert user.script.calls[-1] == ("measure_ceilings",)


@in_event_loop
async def test_a_page_key_switches_pages_and_closes_its_own():
    async with watch(gpu_frame()) as user:
        await user.press("t", "f")
        assert "Findings" in user.lines[1]
        await user.press("escape")
        assert "Rate" in user.lines[1]
        await user.press("?", "?")
        assert "Rate" in user.lines[1]


@in_event_loop
async def test_a_click_on_the_key_bar_presses_the_key():
    async with watch(gpu_frame()) as user:
        await user.click("g group")
        assert "by node" in user.text
        await user.click("? help")
        assert "Help" in user.lines[1]


@in_event_loop
async def test_export_is_a_self_contained_picture(tmp_path):
    frame = gpu_frame()
    frame = changed(frame, setup=replace(frame.setup, model_name="<a>&b.onnx"))
    async with watch(frame, folder=tmp_path) as user:
        await user.press("e")
        await user.sees(".svg")
    (picture,) = tmp_path.iterdir()
    words = [each.text for each in ElementTree.parse(picture).iter() if each.tag.endswith("text")]
    assert {"<a>&b.onnx", "5,781", "Conv", "569/700", "quit"} <= set(words)
    assert picture.read_text().count("http") == 1  # the namespace


@in_event_loop
async def test_a_real_model_survives_a_kill_and_a_change_of_batch(tmp_path):
    settings = RunSettings(model="sample:tiny", provider="cpu", threads=1)
    others = set(psutil.Process().children())
    with LiveSession(settings, Monitor, snapshot_dir=tmp_path) as session:
        async with open_session(session) as user:
            await user.sees("Conv", "inferences/sec")
            assert "host time · by operator" in user.text
            assert recent_models() == ["sample:tiny"]

            for child in set(psutil.Process().children()) - others:
                child.kill()
            await user.sees("The run failed")
            assert "Conv" in user.text
            await user.press("R")
            await user.sees("Conv", "inferences/sec")
            assert "The run failed" not in user.text

            await user.press("o", "4", "enter")
            await user.sees("Conv", "inferences/sec")
            assert "batch 4" in user.lines[0]
            assert "vs pinned tiny.onnx batch 1" in user.line("vs pinned")
            await user.press("s")
            await user.sees("JSON")
    assert read_frames(session.saved[0])[0].batch == 4
