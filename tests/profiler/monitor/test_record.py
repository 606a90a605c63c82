import time

import numpy as np
import pytest

from onnxtop.profiler.frame import Node, Reading
from onnxtop.profiler.monitor import record
from onnxtop.profiler.monitor.sensor_log import SensorLog
from onnxtop.profiler.protocol import messages
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.stages import Stage
from tests.support import frames

BURST = messages.Burst(
    [messages.TracedRun(0, 1, [messages.Call(0)])], nodes=[messages.TracedNode(Node("a", "Relu"))]
)


class Poller:
    def __init__(self, device, period_s):
        Poller.log = SensorLog("test")


@pytest.fixture
def running(monkeypatch):
    monkeypatch.setattr(record, "SensorPoller", Poller)

    def start(**setup):
        made = record.Record(RunSettings(model="m"), live=True)
        made.apply(messages.Loaded(frames.setup(**setup), 1, 0.01))
        made.apply(messages.InStage(Stage.MEASURING))
        return made

    return start


def second_of(run_ms, started):
    durations_ns = np.full(1000 // run_ms, run_ms * 10**6)
    return messages.Runs(started, started + 1, durations_ns.tobytes())


def test_waiting_for_a_rare_request_is_not_taken_for_a_long_run(running, monkeypatch):
    made, later = running(), time.monotonic() + 60
    made.apply(messages.LoadChanged(messages.ChangeLoad(None, 0.01), 1))
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert made.frame().status.stage_s >= 60
    made.apply(messages.Served(later, later, b"", 0, 0, 0, 0))
    assert made.frame().status.stage_s == 0


def test_under_graph_capture_runs_before_and_after_attaching_are_kept_apart(running):
    made, now = running(graph_capture=True), time.monotonic()
    for message in (second_of(10, now), BURST, second_of(12, now + 1)):
        made.apply(message)
    frame = made.frame()
    assert (frame.timing.min_ms, frame.timing.settled) == (12, True)
    assert (frame.tracing.untouched_run_ms, frame.tracing.residual) == (10, pytest.approx(0.2))


def test_power_in_a_pause_is_not_the_models(running):
    made, now = running(), time.monotonic()
    made.apply(second_of(10, now - 6))
    made.apply(messages.InStage(Stage.MEASURING_CEILINGS))
    made.apply(messages.InStage(Stage.MEASURING))
    made.apply(second_of(10, now + 1))
    for second, joules in ((-6, 0), (-5, 500), (1, 600), (2, 1100)):
        Poller.log.add(now + second, Reading(energy_j=joules))
    assert made.frame().sensors.energy_per_inference_j == pytest.approx(5)


def test_a_slow_model_is_not_taken_for_a_stalled_one(running):
    made, now = running(), time.monotonic()
    made.apply(messages.Runs(now, now + 30, np.array([30 * 10**9]).tobytes()))
    made.silence_s = 45
    assert made.frame().status.state == "running"
    made.silence_s = 200
    assert made.frame().status.state == "stalled"


def test_a_new_percent_does_not_begin_its_stage_again(monkeypatch):
    made = record.Record(RunSettings(model="m"), live=True)
    for now, percent in ((100, 1), (107, 45)):
        monkeypatch.setattr(time, "monotonic", lambda now=now: now)
        made.apply(messages.InStage(Stage.DOWNLOADING, percent))
    status = made.frame().status
    assert (status.stage, status.stage_percent, status.stage_s) == ("downloading", 45, 7)
