"""Driving the real app on scripted frames."""

import asyncio
import functools
from contextlib import asynccontextmanager
from pathlib import Path

from onnxtop.profiler.settings import RunSettings
from onnxtop.tui.app import OnnxtopApp
from onnxtop.tui.session import LiveSession, SavedSession


class Script:
    """Stands in for a Monitor: it gives the frame that the test set, and records the calls."""

    def __init__(self, frame):
        self.next_frame = frame
        self.calls = []

    def made_for(self, settings):
        self.calls.append(("start", settings))
        return self

    def frame(self):
        return self.next_frame

    def start(self):
        pass

    def stop(self):
        self.calls.append(("stop",))

    def reset(self):
        self.calls.append(("reset",))

    def restart(self, settings=None):
        self.calls.append(("restart", settings))

    def measure_ceilings(self):
        self.calls.append(("measure_ceilings",))


class User:
    """Someone at the terminal."""

    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app
        self.session = pilot.app.session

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

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.pilot.pause()

    async def type(self, text):
        await self.press(*text)

    async def resize(self, width, height):
        await self.pilot.resize_terminal(width, height)
        await self.pilot.pause()

    async def click(self, text, times=1):
        y, line = next((y, line) for y, line in enumerate(self.lines) if text in line)
        await self.pilot.click(offset=(line.index(text), y), times=times)
        await self.pilot.pause()

    async def show(self, frame):
        self.script.next_frame = frame
        self.app.poll()
        await self.pilot.pause()

    async def sees(self, text):
        """Wait until `text` is on the screen."""
        try:
            async with asyncio.timeout(120):
                while text not in self.text:
                    await self.pilot.pause(0.02)
        except TimeoutError:
            raise AssertionError(f"{text!r} never came:\n{self.text}") from None


@asynccontextmanager
async def open_session(session, size=(120, 40), **options):
    async with OnnxtopApp(session, **{"theme": "dark"} | options).run_test(size=size) as pilot:
        await pilot.pause()
        yield User(pilot)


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
