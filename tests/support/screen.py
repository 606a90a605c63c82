"""Driving the real app on scripted frames."""

import asyncio
import functools
import re
from contextlib import asynccontextmanager
from itertools import takewhile
from pathlib import Path
from typing import get_args

import msgspec
from textual import events
from textual.binding import Binding

from onnxtop.profiler.monitor.source import SOLE, Source
from onnxtop.profiler.protocol.commands import RunCommand
from onnxtop.profiler.settings import RunSettings
from onnxtop.tui.app import OnnxtopApp
from onnxtop.tui.keys import key_name
from onnxtop.tui.state.session import LiveSession, SavedSession
from onnxtop.tui.terminal.typeahead import Typeahead, has_work


class Script(Source):
    """Stands in for a Monitor: it gives the frame that the test set, and records the calls."""

    commands = get_args(RunCommand)

    def __init__(self, frame):
        self.next_frame = frame
        self.gpus = []
        self.calls = []

    def made_for(self, settings):
        self.calls.append(("start", settings))
        return self

    def frames(self):
        return {SOLE: self.next_frame}

    def start(self):
        pass

    def stop(self):
        self.calls.append(("stop",))

    def send(self, command, name=None):
        verb = re.sub(r"\B(?=[A-Z])", "_", type(command).__name__).lower()
        self.calls.append((verb, *msgspec.structs.astuple(command)))


class User:
    """Someone at the terminal."""

    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app
        self.session = pilot.app.session
        self._typeahead = Typeahead(self.app, self.app.post_message)

    @property
    def script(self):
        return self.session.source

    @property
    def strips(self):
        """The segments of each line, dialogs included."""
        with self.app._context():
            compositor = self.app.screen._compositor
            update = compositor.render_update(full=True, screen_stack=self.app._background_screens)
        return [[segment for strip in line for segment in strip] for line in update.strips]

    @property
    def lines(self):
        return ["".join(segment.text for segment in line) for line in self.strips]

    @property
    def text(self):
        return "\n".join(self.lines)

    def line(self, text):
        """The first line that holds `text`, with runs of spaces folded."""
        found = [line for line in self.lines if text in line]
        assert found, f"{text!r} is not on the screen:\n{self.text}"
        return " ".join(found[0].split())

    def column(self, heading="Name"):
        """The first word of each row under a table's headings."""
        top = next(y for y, line in enumerate(self.lines) if f" {heading} " in line)
        rows = takewhile(
            lambda line: line.startswith("│") and line[1:-1].strip(), self.lines[top + 1 :]
        )
        return [words[0] for row in rows if (words := row[4:].strip("│┃ ").split())]

    async def press(self, *keys):
        for key in keys:
            await self.burst(key)

    async def burst(self, *keys):
        """Keys that arrive all at once, as after a stalled link."""
        for key in keys:
            character = key if len(key) == 1 else {"space": " "}.get(key)
            self._typeahead.add(events.Key(key_name(Binding(key, "")), character))
        await self.settle()

    async def settle(self):
        """Wait until every queue of messages is empty. Pilot's own pause goes by the clock."""
        quiet_rounds = 0
        while quiet_rounds < 3 and self.app.is_running and self.app.screen_stack:
            await self.pilot.pause(0)
            busy = has_work(self.app) or not self._typeahead.is_idle
            quiet_rounds = 0 if busy else quiet_rounds + 1

    async def type(self, text):
        await self.press(*("space" if each == " " else each for each in text))

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.settle()

    async def resize(self, width, height):
        await self.pilot.resize_terminal(width, height)
        await self.settle()

    async def click(self, text, times=1):
        y, line = next((y, line) for y, line in enumerate(self.lines) if text in line)
        await self.pilot.click(offset=(line.index(text), y), times=times)
        await self.settle()

    async def show(self, frame):
        self.script.next_frame = frame
        self.app.poll()
        await self.settle()

    async def sees(self, *texts):
        """Wait until all of `texts` are on the screen."""
        try:
            async with asyncio.timeout(120):
                while not all(text in self.text for text in texts):
                    await self.pilot.pause(0.02)
        except TimeoutError:
            raise AssertionError(f"{texts} never came:\n{self.text}") from None


@asynccontextmanager
async def open_app(app, size=(120, 40)):
    async with app.run_test(size=size) as pilot:
        user = User(pilot)
        await user.settle()
        yield user


def open_session(session, size=(120, 40), **options):
    return open_app(OnnxtopApp(session, **{"theme": "dark"} | options), size)


@asynccontextmanager
async def watch(frame, size=(120, 40), *, settings=None, baseline=None, folder=Path(), **options):
    """The live view of a scripted run."""
    settings = settings or frame.settings or RunSettings(model="model.onnx")
    script = Script(frame)
    with LiveSession(settings, script.made_for, baseline=baseline, snapshot_dir=folder) as session:
        async with open_session(session, size, **options) as user:
            yield user


def browse(frames, size=(120, 40), **options):
    """Saved frames, as `onnxtop show` opens them."""
    return open_session(SavedSession(frames), size, **options)


def in_event_loop(test):
    @functools.wraps(test)
    def run(*arguments, **keywords):
        asyncio.run(test(*arguments, **keywords))

    return run
