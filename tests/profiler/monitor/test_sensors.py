import queue
import threading
from types import SimpleNamespace
from unittest import mock

import pytest

from onnxtop.profiler.backends.amd.backend import Amd
from onnxtop.profiler.backends.cpu.backend import Cpu
from onnxtop.profiler.backends.cpu.sensor import HostSensor
from onnxtop.profiler.backends.nvidia.backend import Nvidia
from onnxtop.profiler.backends.sensor import SensorUnavailableError
from onnxtop.profiler.frame import Device, Reading
from onnxtop.profiler.monitor.measure import measure
from onnxtop.profiler.monitor.monitor import Monitor
from onnxtop.profiler.monitor.record import Record
from onnxtop.profiler.monitor.sensors import watch_sensors
from onnxtop.profiler.protocol.commands import WatchGpus
from onnxtop.profiler.protocol.messages import Finished
from onnxtop.profiler.settings import RunSettings
from tests.support.frames import H100, MI300X
from tests.support.waiting import wait_for


def raising(error):
    def call(*_):
        raise error

    return call


class Flaky:
    """Its second reading raises what no sensor means to."""

    name = "flaky"

    def __init__(self):
        self.readings = iter([Reading(power_w=1), None, Reading(power_w=3)])
        self.closed = threading.Event()

    def read(self):
        return next(self.readings, Reading()) or {}["gone"]

    def close(self):
        self.closed.set()


@pytest.fixture
def first_polls(monkeypatch):
    def poll(count, *sources):
        monkeypatch.setattr(Amd, "sensors", lambda self: sources)
        delivered = queue.Queue()
        stop = watch_sensors(lambda: [MI300X], 0.001, delivered.put)
        try:
            return [delivered.get(timeout=60)[0] for _ in range(count)]
        finally:
            stop()

    return poll


def test_an_exception_costs_one_reading_and_not_the_thread(first_polls):
    sensor = Flaky()
    readings = [poll.reading for poll in first_polls(3, lambda device: sensor)]
    assert [reading.power_w for reading in readings] == [1, None, 3]
    assert [each.failure for each in readings] == [
        None,
        "the sensor failed: KeyError('gone')",
        None,
    ]
    assert sensor.closed.wait(60)


@pytest.mark.parametrize("error", [AttributeError("init"), OSError("no library"), SystemExit(1)])
def test_a_source_that_raises_as_it_opens_gives_way_to_the_next_for_good(first_polls, error):
    opening = mock.Mock(side_effect=error)
    polls = first_polls(3, opening, lambda device: Flaky())
    assert (polls[0].source, polls[0].reading.power_w, opening.call_count) == ("flaky", 1, 1)


def test_the_next_source_stands_in_for_one_reading_that_fails(first_polls):
    steady = SimpleNamespace(name="steady", read=lambda: Reading(power_w=2))
    polls = first_polls(3, lambda device: Flaky(), lambda device: steady)
    assert [(poll.source, poll.reading.power_w) for poll in polls] == [
        ("flaky", 1),
        ("steady", 2),
        ("flaky", 3),
    ]


def test_with_no_source_every_cause_is_given(first_polls):
    (poll,) = first_polls(1, raising(SensorUnavailableError("no library")), raising(KeyError(1)))
    assert poll.reading.missing["power_w"] == "no library; the sensor failed: KeyError(1)"


def test_one_vendors_fault_does_not_hide_anothers_gpus(monkeypatch):
    monkeypatch.setattr(Amd, "list_gpus", raising(PermissionError()))
    monkeypatch.setattr(Nvidia, "list_gpus", lambda self: [H100])
    monitor = Monitor(RunSettings(model="m"))
    monitor.send(WatchGpus(wanted=True))
    polls = wait_for(lambda: monitor.gpus)
    monitor.stop()
    assert [poll.device for poll in polls] == [H100]


def test_a_run_that_ends_before_its_sensor_has_opened_still_gets_a_reading(monkeypatch):
    finished, apply = threading.Event(), Record.apply

    def apply_and_tell(record, message):
        if isinstance(message, Finished):
            threading.Timer(0.1, finished.set).start()
        apply(record, message)

    monkeypatch.setattr(Record, "apply", apply_and_tell)
    monkeypatch.setattr(Cpu, "sensors", lambda self: [lambda _: finished.wait() and Flaky()])
    frame = measure(RunSettings(model="sample:tiny", provider="cpu", tracer="none"), iterations=1)
    assert frame.sensors.latest.power_w == 1


def test_the_host_gives_the_load_of_each_core_from_its_second_reading(monkeypatch):
    monkeypatch.setattr("psutil.cpu_percent", lambda percpu: [99.6, 0.4])
    sensor = HostSensor(Device("cpu", "any"))
    first, second = sensor.read(), sensor.read()
    assert (first.busy_percent, first.core_percents) == (None, ())
    assert (second.busy_percent, second.core_percents) == (50, (100, 0))
