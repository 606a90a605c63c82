"""The first page of `fleet`."""

from contextlib import asynccontextmanager

from msgspec.structs import replace

from onnxtop.profiler.frame import Failure, Frame, Status
from onnxtop.profiler.monitor.remote.updates import brief
from onnxtop.profiler.monitor.source import Source
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.workflows.fleet.judging import Standing
from onnxtop.profiler.workflows.fleet.source import Standings
from onnxtop.tui.state.fleet_overview import FleetOverview
from onnxtop.tui.state.session import OverviewSession
from tests.support.frames import cpu_frame, gpu_frame, starting_frame
from tests.support.screen import in_event_loop, open_session

LOST = Status("failed", failure=Failure("gone", 3))
CARDS = {
    "gpu01:0": Standing("gpu01", 0, gpu_frame(10.0), "ok", gap=0.0, median="gpu01:0"),
    "gpu01:1": Standing("gpu01", 1, gpu_frame(12.5), "slow", "[b]hot\x1b", -0.2, "gpu01:0"),
    "gpu02:0": Standing("gpu02", 0, replace(gpu_frame(), status=LOST), "unreachable", "link lost"),
    "gpu03": Standing("gpu03", None, Frame(status=LOST), "unreachable", "no route"),
    "gpu04:0": Standing("gpu04", 0, starting_frame()),
}


class Scripted(Source):
    def __init__(self, cards):
        self._cards = cards

    def start(self):
        pass

    def stop(self):
        pass

    def frames(self):
        standings = Standings(self._cards)
        standings |= {name: brief(frame) for name, frame in standings.items()}
        return standings

    def frame(self, name=""):
        return self._cards[name].frame

    def send(self, command, name=None):
        pass


@asynccontextmanager
async def shown(cards, size=(80, 24)):
    fleet = Scripted(cards)
    with OverviewSession(RunSettings(model="m.onnx"), fleet, FleetOverview(fleet)) as session:
        async with open_session(session, size) as user:
            yield user


@in_event_loop
async def test_every_figure_fits_80_columns_and_trouble_comes_first():
    async with shown(CARDS) as user:
        assert user.column("Card") == ["gpu01:1", "gpu02:0", "gpu03", "gpu01:0", "gpu04:0"]
        assert "Card Status Rate Trend p99 W MHz °C Thr. Energy" in user.line("Status")
        assert "slow -20% 5,120" in user.line("gpu01:1")
        assert user.line("gpu02:0") == "│ gpu02:0 unreachable │"
        assert "compiling" in user.line("gpu04:0")
        assert "total 11,520 inferences/s, 1,138 W · median 5,760" in user.line("total")
        assert r"gpu01:1  [b]hot\x1b" in user.text
        assert "no route" not in user.text
        await user.resize(120, 24)
        assert "no route" in user.line("gpu03")
        await user.resize(40, 12)
        assert user.line("Status") == "│ Card Status Rate Trend │"


@in_event_loop
async def test_figures_that_no_card_has_are_left_out():
    async with shown({"a": Standing("a", 0, cpu_frame(), "ok")}) as user:
        assert user.line("Status") == "│ Card Status Rate Trend p99 Cause │"


@in_event_loop
async def test_a_card_opens_beside_the_median_and_the_median_beside_none():
    async with shown(CARDS) as user:
        await user.press("enter")
        assert user.session.baseline is CARDS["gpu01:0"].frame
        await user.press("escape", "down", "down", "enter")
        assert "gone" in user.text
        await user.press("escape", "down", "enter")
        assert (user.session.opened, user.session.baseline) == ("gpu01:0", None)
