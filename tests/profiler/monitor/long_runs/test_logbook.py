import threading

import pytest

from onnxtop.profiler.errors import InputError, RunError
from onnxtop.profiler.frame import Frame
from onnxtop.profiler.monitor.long_runs.logbook import Logbook
from tests.support.entries import after
from tests.support.screen import Script
from tests.support.waiting import wait_for


class Collected(list):
    def add(self, moment, entries):
        self.append(entries)


class FullDisk:
    def add(self, moment, entries):
        raise InputError("no space")


def test_the_last_entry_counts_what_a_restart_dropped_between_two_seconds():
    written, source = Collected(), Script(after(10))
    with Logbook([written], pytest.fail) as logbook:
        logbook.follow(source)
        source.next_frame = after(15)
        with logbook.around_command():
            source.next_frame = Frame()
        source.next_frame = after(100)
    assert written[-1][0].phases[""]["runs_total"] == 115
    kinds = [event.kind for entries in written for event in entries[0].events]
    assert kinds == ["start", "restart", "end"]


def test_the_last_entry_is_final_though_the_one_before_was_still_being_written():
    written, source, is_writing = Collected(), Script(after(1)), threading.Event()

    class SlowDisk:
        def add(self, moment, entries):
            is_writing.set()
            logbook._closing.wait()

    with Logbook([SlowDisk(), written], pytest.fail) as logbook:
        logbook.follow(source)
        is_writing.wait()
        source.next_frame = after(7)
    assert (written[-1][0].state, written[-1][0].phases[""]["runs_total"]) == ("finished", 7)


def test_each_name_has_its_entries_and_few_are_remembered_once_gone():
    written, source, runs = Collected(), Script(None), {}
    source.frames = lambda: dict(runs)
    with Logbook([written], pytest.fail) as logbook:
        logbook.follow(source)
        for number in range(200):
            with logbook.around_command():
                runs = {"stays": after(number), f"model {number}": after(1)}
    assert [entry.source for entry in written[-1]] == ["stays", "model 199"]
    assert len(logbook.histories) == 2 + 64


def test_an_output_that_fails_is_told_of_once_and_stops_no_other():
    written, losses = Collected(), []
    logbook = Logbook([FullDisk(), written], losses.append)
    logbook.follow(Script(after(1)))
    wait_for(lambda: written)
    with pytest.raises(InputError, match="no space"), logbook:
        pass
    assert losses == ["no space; the run goes on"]
    assert len(written) >= 2


def test_an_internal_error_is_raised_in_the_end_and_not_printed(capfd):
    source, losses = Script(after(1)), []
    logbook = Logbook([], losses.append)
    logbook.follow(source)
    source.next_frame = "no frame"
    with pytest.raises(RunError, match="the record has stopped"), logbook:
        pass
    assert (len(losses), capfd.readouterr().err) == (1, "")
