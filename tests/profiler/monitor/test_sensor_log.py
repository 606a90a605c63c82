import pytest

from onnxtop.profiler.frame import Reading
from onnxtop.profiler.monitor.sensor_log import SensorLog


def summary(readings, span=(0, 100)):
    log = SensorLog("test")
    for second, reading in enumerate(readings):
        log.add(second, reading)
    return log.summary(span, seconds_per_inference=0.01)


def test_the_energy_counter_is_preferred_and_only_the_time_of_the_runs_counts():
    readings = [Reading(power_w=1, energy_j=joules) for joules in (0, 50, 450, 850, 860)]
    sensors = summary(readings, span=(1, 3))
    assert (sensors.mean_power_w, sensors.energy_source) == (400, "counter")
    assert sensors.energy_per_inference_j == pytest.approx(4)


def test_utilisation_is_of_the_time_between_polls_that_lies_within_the_runs():
    percents = (0, 5, 80, 90, 3)
    sensors = summary([Reading(sm_percent=each) for each in percents], span=(1, 3))
    assert sensors.utilisation == {"sm_percent": 85}
    assert summary([Reading(sm_percent=50)]).utilisation == {}


def test_time_that_is_counted_as_throttled_is_preferred_to_polls():
    assert summary([Reading(throttling=("power",))] * 3).throttled_share == 1
    assert (
        summary([Reading(throttling=("power",), throttled_percent=2)] * 3).throttled_share == 0.02
    )


def test_a_counter_that_wraps_loses_that_step_alone():
    sensors = summary([Reading(energy_j=joules) for joules in (100, 400, 5, 305, 605)])
    assert sensors.mean_power_w == 300


def test_power_samples_stand_in_for_a_counter_that_stands_still():
    sensors = summary([Reading(power_w=watts, energy_j=7) for watts in (100, 300)])
    assert (sensors.mean_power_w, sensors.energy_source) == (200, "power samples")


@pytest.mark.parametrize("readings", [[Reading(), Reading()], [Reading(power_w=90, energy_j=1)]])
def test_too_little_to_go_on_gives_no_figure(readings):
    sensors = summary(readings)
    assert (sensors.mean_power_w, sensors.energy_per_inference_j) == (None, None)


def test_throttling_is_a_share_of_the_polls_that_could_tell():
    sensors = summary([Reading(throttling=causes) for causes in ((), ("power",), None)])
    assert (sensors.throttled_share, sensors.throttle_causes) == (0.5, ("power",))


@pytest.mark.parametrize(("processes", "expected"), [(1, 500), (2, None), (None, None)])
def test_memory_is_the_runs_own_only_on_a_gpu_that_it_has_to_itself(processes, expected):
    assert (
        summary([Reading(memory_used_bytes=500, processes=processes)]).run_memory_bytes == expected
    )


def test_a_long_run_keeps_its_whole_span_and_a_bounded_history():
    sensors = summary([Reading(power_w=1, energy_j=s * s) for s in range(10_001)], (0, 10_000))
    assert sensors.mean_power_w == 10_000
    assert len(sensors.power_history_w) == 300
