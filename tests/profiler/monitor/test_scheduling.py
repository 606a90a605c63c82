import os
import signal
import subprocess
import sys
import time

import pytest

from onnxtop.profiler.frame import CpuUse
from onnxtop.profiler.monitor import record, scheduling
from onnxtop.profiler.monitor.measure import measure
from onnxtop.profiler.monitor.scheduling import CpuMeter, CpuTime, Pulse
from onnxtop.profiler.settings import RunSettings
from tests.support.account import wait_until

SPIN = "while True: pass"


@pytest.fixture
def start():
    """Start Python on some code, and kill it after the test."""
    started = []

    def run(code):
        started.append(subprocess.Popen([sys.executable, "-c", code], start_new_session=True))
        return started[-1]

    yield run
    for process in started:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.mark.parametrize(
    ("times", "use"),
    [
        (CpuTime(1, 4, 0, 0, 0), CpuUse(4, 0, 0)),
        (CpuTime(1, 1, 1, 1, 0), CpuUse(1, 0.5, 0)),
        (CpuTime(1, 2, 14, -0.01, 0), CpuUse(2, 0, 0)),
        (CpuTime(1, 4, 0, 60, 0), CpuUse(4, 0, 0)),
        (CpuTime(1, 1, 3, 60, 3), CpuUse(1, 0, 0.75)),
        (CpuTime(0.1, 0.1, 0.1, 0.1, 0), None),
    ],
    ids=["alone", "shared", "own threads", "others on other cores", "quota", "too short"],
)
def test_waiting_is_blamed_only_on_what_can_explain_it(times, use):
    assert times.use() == use


def test_the_meter_counts_the_runners_cores_and_groups_and_not_onnxtop(
    start, tmp_path, monkeypatch
):
    pid = start("import time; time.sleep(600)").pid
    monkeypatch.setattr(scheduling, "_PROC", tmp_path)
    monkeypatch.setattr(scheduling, "_CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda thread: {1} if thread == 7 else {2})
    meter = CpuMeter(pid)

    def take_at(second, threads):
        ticks = second * os.sysconf("SC_CLK_TCK")
        rows = {"": (1, 0, 0, 0), 1: (6, 0, 1, 1), 2: (3, 0, 0, 0), 10: (1, 0, 0, 0)}
        files = {
            "stat": "".join(
                f"cpu{core} {' '.join(str(ticks * each) for each in row)}\n"
                for core, row in rows.items()
            ),
            f"{pid}/cgroup": "2:cpuset:/job\n1:cpu,cpuacct:/unseen\n0::/job/step\n",
            "job/cpu.stat": f"nr_throttled {second}\nthrottled_usec {second * 10**6}\n",
            "cpu,cpuacct/cpu.stat": f"throttled_time {second * 10**9}\n",
        } | {f"{pid}/task/{name}/schedstat": f"0 {s * 10**9} 0" for name, s in threads.items()}
        for path in tmp_path.glob("*/task/*/schedstat"):
            path.unlink()
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.setattr(time, "process_time", lambda: 3 * second)
        return meter.take()

    assert meter.take() == take_at(1, {7: 5, 8: 50}) == CpuTime()
    taken = take_at(2, {7: 7, 9: 1})
    assert (taken.waited_s, taken.others_s + taken.ran_s, taken.throttled_s) == pytest.approx(
        (3, 7, 2)
    )
    assert take_at(3, {}) == CpuTime()


@pytest.mark.skipif(not os.access("/proc/self/schedstat", os.R_OK), reason="no scheduler counts")
def test_processes_on_the_runners_core_are_found_out(start):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        start(SPIN)
        # Left to choose its threads, ONNX Runtime would pin one to the other core.
        settings = RunSettings(model="sample:tiny", provider="cpu", tracer="none", threads=1)
        frame = measure(settings, duration=2)
    finally:
        os.sched_setaffinity(0, cores)
    assert "shared-cpu" in [finding.kind for finding in frame.findings]


def is_still(pulse):
    pulse.check(1)
    return pulse.still_s > 3


def test_a_process_is_still_only_while_neither_it_nor_its_child_runs(start):
    parent = start(f"import subprocess, sys; subprocess.run([sys.executable, '-c', {SPIN!r}])")
    pulse = Pulse(parent.pid)
    for _ in range(8):
        time.sleep(0.25)
        assert not is_still(pulse)
    assert not pulse.is_stopped()
    os.killpg(parent.pid, signal.SIGSTOP)
    wait_until(lambda: is_still(pulse) and pulse.is_stopped())


def test_a_runner_that_waits_while_loading_is_given_longer_than_one_that_is_stopped(start):
    made = record.Record(RunSettings(model="m"), live=True)
    made.follow(start("import time; time.sleep(600)").pid)
    wait_until(lambda: made.note_silence(1) or made.frame().status.state == "stalled")
    assert made.silence_s > 30
