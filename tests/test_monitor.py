import signal
import tempfile

import psutil
import pytest

from onnxtop.profiler.monitor import Monitor
from onnxtop.profiler.settings import RunSettings
from tests.waiting import frame_when

TINY = RunSettings(model="sample:tiny", provider="cpu")


def has_figures(frame):
    return frame.timing and frame.profile


def runners():
    children = psutil.Process().children()
    return [child for child in children if "onnxtop.profiler.runtime.runner" in child.cmdline()]


@pytest.fixture
def monitor(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with Monitor(TINY) as monitor:
        frame_when(monitor, has_figures)
        yield monitor
    assert (runners(), list(tmp_path.iterdir())) == ([], [])


def test_kernel_times_refresh_and_a_reset_forgets_the_runs(monitor):
    before = frame_when(monitor, lambda frame: frame.profile.bursts > 2 and frame.rate_history)
    assert 0 <= before.tracing.cost < 1
    assert before.sensors.run_memory_bytes > 0
    monitor.reset()
    after = monitor.frame()
    assert (after.rate_history, after.status.elapsed_s < before.status.elapsed_s) == ((), True)
    assert frame_when(monitor, has_figures).status.state == "running"


def test_a_killed_runner_leaves_its_data_and_a_restart_takes_new_settings(monitor):
    runners()[0].kill()
    failed = frame_when(monitor, lambda frame: frame.status.state == "failed")
    assert "was killed (SIGKILL)" in failed.status.failure.message
    monitor.reset()
    assert has_figures(monitor.frame())
    monitor.restart(TINY.changed(batch=3))
    assert frame_when(monitor, has_figures).batch == 3


def test_a_runner_that_hangs_is_reported_and_may_recover(monitor):
    (runner,) = runners()
    runner.send_signal(signal.SIGSTOP)
    stalled = frame_when(monitor, lambda frame: frame.status.state == "stalled")
    assert "has not answered" in stalled.status.failure.message
    runner.send_signal(signal.SIGCONT)
    frame_when(monitor, lambda frame: frame.status.state == "running")


def test_ceilings_are_measured_on_request_and_the_run_goes_on(monitor):
    assert monitor.frame().ceilings is None
    monitor.measure_ceilings()
    frame = frame_when(monitor, lambda frame: frame.ceilings and not frame.status.phase)
    assert set(frame.ceilings.tflops) == {"f32", "i8"}
    assert min(*frame.ceilings.tflops.values(), frame.ceilings.gigabytes_per_s) > 0
    assert frame.status.state == "running"
