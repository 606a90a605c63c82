"""The first page of a source with several runs."""

from contextlib import asynccontextmanager

from onnxtop.profiler.monitor.source import Source
from onnxtop.profiler.protocol.commands import Reset
from onnxtop.profiler.settings import RunSettings
from onnxtop.tui.state.overview import Column, Overview
from onnxtop.tui.state.session import OverviewSession
from tests.support.frames import cpu_frame, failed_frame, gpu_frame
from tests.support.screen import in_event_loop, open_session


class Several(Source):
    commands = (Reset,)

    def __init__(self, runs):
        self.runs, self.sent = runs, []

    def start(self):
        pass

    def stop(self):
        pass

    def frames(self):
        return dict(self.runs)

    def send(self, command, name=None):
        self.sent.append((command, name))


class Listing(Overview):
    title = "Runs"

    def headline(self, frames):
        return [("several", "text")], [(f"{len(frames)} in all", "text")]

    def columns(self, frames):
        return [
            Column("Name", 10, lambda name, _: name, is_text=True),
            Column("State", 8, lambda _, frame: frame.status.state),
            Column("Roomy", 8, lambda *_: [("yes", "good")], from_width=100),
        ]

    def summary(self, frames, selected, width):
        return [[(f"at {selected}", "text")]]

    def baseline(self, frames, opened):
        return frames.get("usual")


@asynccontextmanager
async def listed(runs):
    with OverviewSession(RunSettings(model=""), Several(runs), Listing()) as session:
        async with open_session(session, (80, 24)) as user:
            yield user


async def change(user, runs):
    user.script.runs = runs
    user.app.poll()
    await user.settle()


@in_event_loop
async def test_rows_come_and_go_and_the_cursor_stays_with_its_own():
    async with listed({}) as user:
        await user.press("enter")
        assert "Nothing is running yet" in user.text
        await change(user, {"a": gpu_frame(), "[b]\x1b": gpu_frame()})
        await user.press("down")
        await change(user, {"new": gpu_frame(), **user.script.runs})
        assert user.column() == ["new", "a", r"[b]\x1b"]
        assert r"at [b]\x1b" in user.text
        assert "3 in all" in user.lines[0]
        assert "Roomy" not in user.text
        await change(user, {"a": gpu_frame()})
        assert "at a" in user.text


@in_event_loop
async def test_enter_opens_a_run_beside_its_baseline_and_escape_comes_back():
    async with listed({"usual": gpu_frame(), "other": cpu_frame()}) as user:
        await user.press("down", "enter")
        assert "other" in user.lines[0]
        assert "EPYC" in user.lines[0]
        assert "vs pinned" in user.lines[1]
        await user.press("B")
        await change(user, {"usual": gpu_frame()})
        assert "EPYC" in user.lines[0]
        assert "vs pinned" not in user.text
        await user.press("/", "x", "enter", "escape")
        assert "other" in user.lines[0]
        await user.press("escape")
        assert user.column() == ["usual"]


@in_event_loop
async def test_only_the_keys_of_commands_that_the_source_takes_are_offered():
    async with listed({"a": failed_frame()}) as user:
        await user.press("R", "o", "m", "d", "t", "s", "r")
        assert user.column() == ["a"]
        assert "options" not in user.text
        await user.press("enter", "R", "o", "m", "d", "r")
        assert "The run failed" in user.text
        assert "restart" not in user.text
        assert user.script.sent == [(Reset(), None), (Reset(), "a")]
