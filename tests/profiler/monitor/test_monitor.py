import os
import shutil
import signal
import tempfile

import psutil
import pytest

from onnxtop.profiler.errors import RunError
from onnxtop.profiler.model.source.resolving import resolve
from onnxtop.profiler.monitor import jobs, record
from onnxtop.profiler.monitor.monitor import Monitor
from onnxtop.profiler.monitor.runner_process import RunnerProcess
from onnxtop.profiler.protocol.commands import Reset, Restart
from onnxtop.profiler.protocol.messages import MeasureCeilings
from onnxtop.profiler.protocol.verdicts import Verify
from onnxtop.profiler.settings import RunSettings
from tests.support.waiting import frame_when

TINY = RunSettings(model="sample:tiny", provider="cpu")


def has_figures(frame):
    return frame.timing and frame.profile


def runners():
    children = psutil.Process().children()
    return [child for child in children if "onnxtop.profiler.runner" in child.cmdline()]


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
    monitor.send(Reset())
    after = frame_when(monitor, lambda frame: len(frame.rate_history) < len(before.rate_history))
    assert after.status.elapsed_s < before.status.elapsed_s
    assert has_figures(after)


def test_a_killed_runner_leaves_its_data_and_a_restart_takes_new_settings(monitor):
    runners()[0].kill()
    failed = frame_when(monitor, lambda frame: frame.status.state == "failed")
    assert "was killed (SIGKILL)" in failed.status.failure.message
    monitor.send(Reset())
    assert has_figures(monitor.frame())
    monitor.send(Restart(TINY.changed(batch=3)))
    assert frame_when(monitor, has_figures).batch == 3


def test_a_runner_that_hangs_is_reported_and_may_recover(monitor):
    (runner,) = runners()
    runner.send_signal(signal.SIGSTOP)
    stalled = frame_when(monitor, lambda frame: frame.status.state == "stalled")
    assert "has not answered" in stalled.status.failure.message
    monitor.send(Reset())
    assert monitor.frame().timing == stalled.timing
    runner.send_signal(signal.SIGCONT)
    frame_when(monitor, lambda frame: frame.status.state == "running")


def launch_stopped(request):
    runner = RunnerProcess(request)
    os.kill(runner.pid, signal.SIGSTOP)
    return runner


def test_a_job_ends_if_its_runner_stands_still_but_not_while_it_works(monkeypatch):
    monkeypatch.setattr(jobs, "_LONGEST_STANDSTILL_S", 0.5)
    assert jobs.verify(Verify(TINY), print).status == "passed"
    monkeypatch.setattr(jobs, "RunnerProcess", launch_stopped)
    with pytest.raises(RunError, match="has not answered"):
        jobs.verify(Verify(TINY), print)
    assert runners() == []


def test_a_runner_that_stops_while_loading_is_reported_and_may_recover(monkeypatch):
    monkeypatch.setattr("onnxtop.profiler.monitor.monitor.RunnerProcess", launch_stopped)
    monkeypatch.setattr(record, "_LEAST_PATIENCE_S", 0.5)
    with Monitor(TINY) as monitor:
        stalled = frame_when(monitor, lambda frame: frame.status.state == "stalled")
        assert "has not answered" in stalled.status.failure.message
        assert stalled.status.stage == "starting"
        runners()[0].send_signal(signal.SIGCONT)
        frame_when(monitor, has_figures)


def test_ceilings_are_measured_on_request_and_the_run_goes_on(monitor):
    assert monitor.frame().ceilings is None
    monitor.send(MeasureCeilings())
    frame = frame_when(monitor, lambda frame: frame.ceilings and not frame.status.stage)
    assert set(frame.ceilings.tflops) == {"f32", "i8"}
    assert min(*frame.ceilings.tflops.values(), frame.ceilings.gigabytes_per_s) > 0
    assert frame.status.state == "running"
    monitor.send(Restart(TINY.changed(batch=2)))
    assert frame_when(monitor, has_figures).ceilings == frame.ceilings
    monitor.send(Restart(TINY.changed(threads=1)))
    assert frame_when(monitor, has_figures).ceilings is None


@pytest.mark.parametrize("from_inside", [False, True])
def test_a_path_that_is_not_utf8_is_named_as_the_cause(tmp_path, monkeypatch, from_inside):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    model = shutil.copy(resolve(TINY.model, print), folder / "m.onnx")
    monkeypatch.chdir(folder if from_inside else tmp_path)
    with Monitor(RunSettings(model=os.path.relpath(model))) as monitor:
        monitor.wait(60)
        failure = monitor.frame().status.failure
    assert (failure.exit_status, r"caf\udce9/m.onnx is not UTF-8" in failure.message) == (2, True)
