from contextlib import asynccontextmanager

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.frame import Frame
from onnxtop.profiler.monitor.long_runs.logbook import Logbook
from onnxtop.tui.state.session import LiveSession
from tests.support.entries import after, reading
from tests.support.frames import cpu_frame
from tests.support.screen import Script, browse, in_event_loop, open_session, watch

RUNNING = after(1)


class Unthreaded(Logbook):
    """A logbook whose seconds the test counts."""

    def _keep(self):
        pass


@asynccontextmanager
async def logged(frames, outputs=()):
    """The history page after one of the frames in each minute."""
    script, logbook = Script(frames[0]), Unthreaded(outputs, print)
    with LiveSession(RUNNING.settings, script.made_for, logbook=logbook) as session:
        began = session.history.chart(1).began
        for minute, script.next_frame in enumerate(frames):
            logbook.write(began + 60 * minute)
        async with open_session(session, (80, 24)) as user:
            await user.press("h")
            yield user


@in_event_loop
async def test_the_whole_run_fits_80_by_24_with_its_marks_where_they_happened():
    changed = RUNNING.settings.changed(batch=8)
    hot = reading(after(1, settings=changed), throttling=("temperature",), clock_mhz=1200.0)
    async with logged([RUNNING] * 150 + [Frame(settings=changed)] + [hot] * 50) as user:
        assert "History · 3:20:00" in user.lines[1]
        assert all(name in user.text for name in ("Rate", "p99", "Power", "Temp", "Memory"))
        assert "mean 1785 MHz" in user.line("mean  1785")
        y = next(y for y, line in enumerate(user.lines) if "Throttled 25% of the time" in line)
        throttling, marks = (line[28:78] for line in user.lines[y : y + 2])
        assert marks == "▸" + "─" * 36 + "o" + "─" * 12
        assert throttling == " " * 37 + "▄" + "█" * 12
        assert user.line("settings: --batch 8").startswith("│ o ")


@in_event_loop
async def test_only_what_was_measured_is_plotted():
    async with logged([cpu_frame()] * 3) as user:
        assert "Memory" in user.text
        assert not any(word in user.text for word in ("Power", "hrottled"))


@in_event_loop
async def test_a_pause_holds_the_page():
    async with logged([RUNNING] * 2) as user:
        await user.press("space")
        user.session._logbook.write(user.session.history.chart(1).began + 600)
        await user.show(RUNNING)
        assert "01:00" in user.lines[1]
        await user.press("space")
        assert "10:00" in user.lines[1]


@in_event_loop
async def test_lost_rows_are_told_of_on_the_screen():
    class FullDisk:
        def add(self, moment, entries):
            raise InputError("cannot record to run.csv: No space left on device")

    async with logged([RUNNING], [FullDisk()]) as user:
        assert "No space left on device; the run goes on" in user.text


@in_event_loop
async def test_with_no_history_there_is_no_page():
    for opened in (browse([RUNNING]), watch(RUNNING)):
        async with opened as user:
            await user.press("h")
            assert "History" not in user.text
