"""A fleet over real links, to agents whose cards are replayed."""

import time

import psutil
import pytest

from onnxtop.profiler.protocol.commands import Reset, Restart
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.workflows.fleet import source
from onnxtop.profiler.workflows.fleet.source import Fleet
from tests.support.hosts.replayed_agent import launchers
from tests.support.waiting import wait_for

SETTINGS = RunSettings(model="resnet50.onnx")


@pytest.fixture(autouse=True)
def quick_ticks(monkeypatch):
    monkeypatch.setattr(source, "_TICK_S", 0.05)
    monkeypatch.setattr(source, "_JUDGED_TICK_S", 0.05)


def statuses(fleet):
    return {name: card.status for name, card in fleet.frames().cards.items()}


def final(fleet):
    return wait_for(lambda: (now := fleet.frames()).is_final and now)


def test_nobody_is_judged_until_all_are_warm_and_then_measured_anew(tmp_path):
    (compiling := tmp_path / "compiling").touch()
    cards = [{}, {"slowdown": 1.3}, {"compiling": str(compiling)}, {"crash": "GPU fault"}]
    with Fleet(launchers(tmp_path, {"a": cards}), SETTINGS, seconds=0.5) as fleet:
        wait_for(lambda: "a:1" in fleet.frames() and fleet.frames()["a:1"].status.elapsed_s > 1)
        assert list(statuses(fleet).values()) == ["waiting", "waiting", "waiting", "failed"]

        released = time.monotonic()
        compiling.unlink()
        standings = final(fleet)

        assert statuses(fleet) == {"a:0": "ok", "a:1": "slow", "a:2": "ok", "a:3": "failed"}
        assert standings["a:0"].status.elapsed_s < time.monotonic() - released
        assert list(standings) == ["a:1", "a:3", "a:0", "a:2"]
        assert "sm90_xmma_fprop" in standings.cards["a:1"].cause
        assert standings.cards["a:3"].cause == "the runner crashed; it last wrote: GPU fault"


def test_a_card_that_is_wrong_for_a_moment_stays_so_until_a_reset(tmp_path):
    wrong, compiling = tmp_path / "wrong", tmp_path / "compiling"
    cards = [{}, {"compiling": str(compiling)}, {"wrong": str(wrong)}]
    with Fleet(launchers(tmp_path, {"a": cards}), SETTINGS, seconds=3600) as fleet:
        wait_for(lambda: "a:2" in fleet.frames() and fleet.frames()["a:2"].timing)
        wrong.touch()
        expected = {"a:0": "waiting", "a:1": "waiting", "a:2": "wrong"}
        wait_for(lambda: statuses(fleet) == expected)

        wrong.unlink()
        compiling.touch()
        wait_for(lambda: not fleet.frames()["a:1"].timing)
        assert statuses(fleet) == expected
        fleet.send(Reset())
        assert set(statuses(fleet).values()) == {"waiting"}


def test_a_card_that_never_gets_warm_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "LONGEST_LAG_S", 0.5)
    hosts = launchers(tmp_path, {"a": [{}, {"compiling": str(tmp_path)}]})
    with Fleet(hosts, SETTINGS, seconds=0.5) as fleet:
        assert "not warm" in final(fleet).cards["a:1"].cause
        assert statuses(fleet) == {"a:0": "ok", "a:1": "failed"}


def test_a_dead_host_keeps_its_rows_and_a_restart_brings_it_back(tmp_path):
    compiling = tmp_path / "compiling"
    hosts = launchers(tmp_path, {"a": [{}], "b": [{}, {"compiling": str(compiling)}]})
    with Fleet(hosts, SETTINGS, seconds=0.5) as fleet:
        final(fleet)
        [agent] = [each for each in psutil.Process().children() if each.cmdline()[-1:] == ["b"]]
        agent.kill()
        gone = {"a:0": "ok", "b:0": "unreachable", "b:1": "unreachable"}
        wait_for(lambda: statuses(fleet) == gone)
        frames = fleet.whole_frames()
        assert frames["a:0"].profile
        assert frames["b:0"].timing

        compiling.touch()
        fleet.send(Restart(SETTINGS.changed(batch=8)))

        assert set(statuses(fleet).values()) == {"waiting"}
        compiling.unlink()
        assert [frame.settings.batch for frame in final(fleet).values()] == [8, 8, 8]
        assert set(statuses(fleet).values()) == {"ok"}
        agents = psutil.Process().children()
    assert not [
        each for each in agents if each.is_running() and str(tmp_path) in str(each.cmdline())
    ]


def test_a_cards_frames_are_whole_only_while_they_are_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_LEASE_S", 1.0)
    with Fleet(launchers(tmp_path, {"a": [{}, {}]}), SETTINGS, seconds=0.5) as fleet:
        assert final(fleet)["a:0"].profile is None
        wait_for(lambda: fleet.frame("a:0").profile)
        assert fleet.frames()["a:1"].profile is None
        wait_for(lambda: fleet.frame("a:0") and fleet.frames()["a:0"].profile)
        wait_for(lambda: fleet.frames()["a:0"].profile is None)


def test_asking_for_one_whole_frame_takes_none_from_an_open_card(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_LEASE_S", 3600)
    with Fleet(launchers(tmp_path, {"a": [{}, {}]}), SETTINGS, seconds=0.5) as fleet:
        final(fleet)
        wait_for(lambda: fleet.frame("a:0").profile)
        asked = max(frame.taken_at for frame in fleet.whole_frames().values())
        later = wait_for(lambda: (now := fleet.frame("a:0")).taken_at > asked + 0.01 and now)
        assert later.profile
