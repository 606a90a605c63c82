"""The real runner on the CPU, with a device tracer put in that misbehaves."""

import os
import shutil
import threading
import time

import psutil
import pytest

from onnxtop.profiler.errors import RunError
from onnxtop.profiler.model.source.resolving import resolve
from onnxtop.profiler.monitor import monitor
from onnxtop.profiler.monitor.measure import measure
from onnxtop.profiler.monitor.record import Record
from onnxtop.profiler.protocol.messages import MeasureCeilings, Pace
from onnxtop.profiler.settings import RunSettings
from tests.support.graphs import write
from tests.support.waiting import frame_when

TINY = RunSettings(model="sample:tiny", provider="cpu")
LEAK = "vars(self).setdefault('lost', []).append(b'x' * 50_000)"
QUICK = Pace(budget=1, shortest_period_s=0.01, tolerated_leak_bytes=4 * 10**6, shortest_life_s=0)
SITE = """
import os, signal, sys, time

if "onnxtop.profiler.runner" in sys.orig_argv:
    import onnxruntime
    from onnxtop.profiler.activity import Activity
    from onnxtop.profiler.backends.cpu.backend import Cpu
    from onnxtop.profiler.backends.tracer import TracerUnavailableError
    from onnxtop.profiler.runner.session.binding import BoundSession

    runs, release = [], BoundSession.release_outputs  # which comes just before each traced run
    BoundSession.release_outputs = lambda self: release(self) or runs.append(time.time_ns())

    class Tracer:
        bursts, hooks_in_at_once = 0, False
        now_ns = staticmethod(time.time_ns)

        def __init__(self, launches):
            self.kernels = "k"

        def start(self, launches):
            self.bursts += 1
            runs.clear()
            {start}

        def stop(self):
            return [Activity("kernel", k, at, at + 1000) for at in runs for k in self.kernels]

        def detach(self):
            pass

    Cpu.device_tracers = lambda self: dict(nodes=Tracer)
    {more}
"""


@pytest.fixture
def runner_with(tmp_path, monkeypatch):
    def install(start="pass", more="pass"):
        (tmp_path / "sitecustomize.py").write_text(SITE.format(start=start, more=more))
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)

    return install


def kernels(frame):
    return {k.name: k.calls for each in frame.profile.instructions for k in each.kernels}


def test_a_tracer_that_cannot_start_does_not_leave_the_profiler_on(runner_with, tmp_path):
    ended = tmp_path / "profiling ended"
    runner_with(
        start="raise TracerUnavailableError('not allowed')",
        more="Session = onnxruntime.InferenceSession; end = Session.end_profiling; "
        f"Session.end_profiling = lambda s: os.mkdir({str(ended)!r}) or end(s)",
    )
    frame = measure(TINY, iterations=5)
    assert (frame.timing.runs, frame.tracing.unavailable) == (5, "nodes: not allowed")
    assert ended.exists()


def test_runs_that_turn_out_to_have_been_incomplete_leave_the_table(runner_with):
    runner_with(start="self.kernels = 'ab' if self.bursts > 3 else 'a'")
    with monitor.Monitor(TINY, pace=QUICK) as running:
        frame = frame_when(running, lambda frame: frame.profile and "b" in kernels(frame))
    assert (kernels(frame), frame.profile.varies) == ({"a": 1, "b": 1}, False)
    assert frame.tracing.lost_runs >= 2


def test_a_tracer_that_starts_to_lose_records_is_stopped_and_its_whole_runs_stay(runner_with):
    runner_with(start="self.kernels = 'ab' if self.bursts < 3 else 'a'")
    with monitor.Monitor(TINY, pace=QUICK) as running:
        frame = frame_when(running, lambda frame: frame.tracing.unavailable)
    assert frame.tracing.unavailable.startswith("nodes: it lost kernel records in")
    assert (kernels(frame), frame.profile.varies) == ({"a": 1, "b": 1}, False)


def test_a_tracer_that_hangs_is_left_behind(runner_with, monkeypatch):
    runner_with(start="time.sleep(600)")
    monkeypatch.setattr(monitor, "_HANG_S", 2)
    frame = measure(TINY, iterations=5)
    assert frame.timing.runs == 5
    assert frame.tracing.unavailable.startswith("nodes: it did not return in")


def test_the_last_data_stays_while_a_tracer_that_crashed_is_replaced(runner_with, monkeypatch):
    runner_with(start="self.bursts < 3 or os.kill(os.getpid(), signal.SIGSEGV)")
    take_frame = Record.frame

    def take_frame_slowly(record):
        """So that the runner is replaced while a frame is being taken."""
        if threading.current_thread() is threading.main_thread():
            time.sleep(0.3)
        return take_frame(record)

    monkeypatch.setattr(Record, "frame", take_frame_slowly)

    def is_replaced(frame):
        assert frame.timing
        assert frame.status.state != "finished"
        return frame.tracing.unavailable

    with monitor.Monitor(TINY) as running:
        frame_when(running, lambda frame: frame.timing)
        frame = frame_when(running, is_replaced)
    assert frame.tracing.unavailable == "nodes: the runner crashed (SIGSEGV)"


def test_a_tracer_that_leaks_gets_new_runners_and_the_run_goes_on(runner_with):
    runner_with(start=LEAK)
    runners, counts = set(), []

    def has_been_renewed(frame):
        assert frame.timing
        assert frame.status.state == "running"
        runners.update(child.pid for child in psutil.Process().children())
        counts.append(frame.profile.bursts)
        return len(runners) > 2 and not frame.status.stage and counts[-1] > counts[-2]

    with monitor.Monitor(TINY, pace=QUICK) as running:
        frame_when(running, lambda frame: frame.timing and frame.profile)
        frame = frame_when(running, has_been_renewed)
    assert counts == sorted(counts)
    assert "nodes leaks, so the runner is renewed at times" in frame.setup.notes


def test_a_renewed_runner_chooses_neither_provider_nor_file_again(runner_with, monkeypatch):
    runner_with(start=LEAK)
    asked, launch = [], monitor.RunnerProcess
    monkeypatch.setattr(monitor, "RunnerProcess", lambda r: asked.append(r.settings) or launch(r))
    settings = TINY.changed(provider="auto")
    with monitor.Monitor(settings, pace=QUICK) as running:
        frame = frame_when(running, lambda frame: len(asked) > 1 and not frame.status.stage)
    assert (asked[1].model, asked[1].provider) == (frame.setup.model_path, frame.setup.provider)
    assert frame.settings == settings


def test_a_runner_is_not_renewed_from_a_file_that_has_changed(runner_with, tmp_path):
    model = tmp_path / "model.onnx"
    shutil.copy(resolve(TINY.model, print), model)
    runner_with(start=f"{LEAK}; os.truncate({str(model)!r}, 0)")
    note = f"nodes leaks, and {model} has changed: memory grows until you restart"
    with monitor.Monitor(TINY.changed(model=str(model)), pace=QUICK) as running:
        noted = frame_when(running, lambda frame: frame.profile and note in frame.setup.notes)
        later = frame_when(running, lambda frame: frame.profile.bursts > noted.profile.bursts + 5)
    assert (later.status.state, later.setup.notes) == ("running", noted.setup.notes)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("os.kill(os.getpid(), signal.SIGSEGV)", "the runner crashed (SIGSEGV) after {} changed"),
        ("time.sleep(600)", "the run needs a new runner, but {} has changed"),
    ],
)
def test_a_tracers_successor_does_not_load_another_model(
    runner_with, tmp_path, monkeypatch, fault, message
):
    model = tmp_path / "model.onnx"
    shutil.copy(resolve(TINY.model, print), model)
    runner_with(start=f"self.bursts < 2 or os.utime({str(model)!r}) or {fault}")
    monkeypatch.setattr(monitor, "_HANG_S", 2)
    with pytest.raises(RunError) as raised:
        measure(TINY.changed(model=str(model)), iterations=5)
    assert str(raised.value).startswith(message.format(model))


def test_nodes_on_empty_tensors_keep_their_rows_though_they_launch_nothing(runner_with, tmp_path):
    runner_with(more="Tracer.stop = lambda self: []")
    model = write(
        tmp_path, "(float[N, L, 4] x) => (float[N, L, 4] y) { y = MatMul(x, w) }", w=(4, 4)
    )
    frame = measure(TINY.changed(model=str(model), dim_params={"L": 0}), iterations=1)
    assert frame.findings[0].kind == "empty-work"


def test_a_file_that_changes_during_a_renewal_ends_the_run(runner_with, tmp_path, monkeypatch):
    model = tmp_path / "model.onnx"
    shutil.copy(resolve(TINY.model, print), model)
    runner_with(start=LEAK)
    launch = monitor.RunnerProcess
    monkeypatch.setattr(monitor, "RunnerProcess", lambda r: model.touch() or launch(r))
    with monitor.Monitor(TINY.changed(model=str(model)), pace=QUICK) as running:
        running.wait(120)
        frame = running.frame()
    assert "changed on disk while the runner was being renewed" in frame.status.failure.message
    assert frame.timing


def test_ceilings_that_are_asked_for_during_a_renewal_arrive(runner_with):
    runner_with(start=LEAK)
    with monitor.Monitor(TINY, pace=QUICK) as running:
        frame_when(running, lambda frame: frame.status.stage == "renewing the runner")
        running.send(MeasureCeilings())
        assert frame_when(running, lambda frame: frame.ceilings).status.state == "running"


def test_auto_passes_over_a_provider_that_aborts(runner_with):
    runner_with(
        more="from onnxtop.profiler.backends.nvidia.provider import CudaProvider as Cuda; "
        "Cuda.is_installed = lambda self: True; Cuda.load = lambda self: os.abort()"
    )
    setup = measure(RunSettings(model="sample:tiny", tracer="none"), iterations=1).setup
    assert setup.provider == "cpu"
    assert "passed over CUDA: the runner crashed (SIGABRT)" in setup.notes


def test_a_bug_in_the_runner_leaves_its_traceback_in_the_log(runner_with):
    runner_with(start="{}['oops']")
    with monitor.Monitor(TINY) as running:
        running.wait(60)
        status = running.frame().status
    assert (status.failure.message, status.failure.exit_status) == (
        "internal error: KeyError('oops')",
        3,
    )
    traceback = status.log[-status.failure.log_lines :]
    assert (traceback[0], traceback[-1]) == (
        "Traceback (most recent call last):",
        "KeyError: 'oops'",
    )
    with pytest.raises(RunError, match=r'(?s)Traceback.*sitecustomize.py", line \d+, in start'):
        measure(TINY)


def test_a_bug_in_following_the_runner_leaves_its_traceback_too(monkeypatch):
    monkeypatch.setattr(Record, "apply", lambda self, message: 1 / 0)
    with pytest.raises(RunError, match=r"(?s)internal error: ZeroDivisionError.*in _listen"):
        measure(TINY)
