"""Load and mixes through the real runner. No time is judged, only counts and identities."""

import json
import os
import resource
import shlex
import subprocess
import sys

import numpy as np
import psutil
import pytest

from onnxtop.profiler.errors import InputError, RunError
from onnxtop.profiler.monitor.measure import measure
from onnxtop.profiler.monitor.monitor import Monitor
from onnxtop.profiler.protocol.messages import ChangeLoad
from onnxtop.profiler.settings import RunSettings
from tests.support import decoders, graphs
from tests.support.cli import onnxtop
from tests.support.waiting import frame_when

ROWS = """g (float[batch, seq, 64] x) => (float[batch, seq, seq] y) {
    t = Transpose <perm = [0, 2, 1]> (x)
    y = MatMul(x, t)
}"""


def on_cpu(model="sample:tiny", **fields):
    return RunSettings.checked(model=model, provider="cpu", threads=1, **fields)


@pytest.mark.parametrize("offload_copy", [False, True])
def test_concurrent_requests_are_counted(offload_copy):
    settings = on_cpu(concurrency=3, sessions=2, batch=2, offload_copy=offload_copy)
    frame = measure(settings, iterations=60)
    load, timing = frame.load, frame.timing
    assert (load.concurrency, load.sessions, timing.runs, load.waiting_ms) == (3, 2, 60, 0)
    assert (timing.rate, load.within_budget) == (pytest.approx(2 * load.achieved_rate), None)
    assert load.achieved_rate * timing.mean_ms / 1000 <= 3  # Little's law
    assert "Conv" in {each.group for each in frame.profile.instructions}


@pytest.mark.parametrize("fields", [{"request_rate": 500}, {"mix": ["batch=1,2"]}])
def test_no_import_stalls_a_request(fields, tmp_path):
    script = f"""if True:
        import sys
        from unittest.mock import Mock
        from onnxtop.profiler.runner import loop
        from onnxtop.profiler.protocol.messages import Measure, Plan
        from onnxtop.profiler.settings import RunSettings
        modules, outbox = {{}}, Mock(is_congested=bool)
        outbox.send = lambda message: modules.setdefault(type(message).__name__, set(sys.modules))
        settings = RunSettings.checked(model="sample:tiny", tracer="none", **{fields})
        loop.measure(Measure(settings, Plan(20, 0)), Mock(), outbox)
        print(modules["Finished"] - modules["LoadChanged"])
    """
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"set()\n"


def test_an_offered_rate_past_capacity_ends_on_time_with_the_finding():
    frame = measure(on_cpu(request_rate=1e6, latency_budget=5), duration=0.3)
    assert (frame.load.backlog > 10_000, frame.timing.p99_ms) == (True, None)
    assert frame.findings[0].kind == "overload"


@pytest.mark.parametrize("more", [{}, {"fixed_shapes": True}, {"concurrency": 2}, {"fp16": True}])
def test_each_shape_of_a_mix_is_a_phase_with_its_own_nodes(model_from, more):
    settings = on_cpu(model_from(ROWS), mix=("batch=1,4,4", "@seq=8,16"), **more)
    frame = measure(settings, iterations=48)
    assert [(each.name, each.timing.runs) for each in frame.phases] == [
        ("batch=1 seq=8", 8),
        ("batch=1 seq=16", 8),
        ("batch=4 seq=8", 16),
        ("batch=4 seq=16", 16),
    ]
    for phase in frame.phases:
        batch, seq, _ = phase.inputs[0].shape
        assert phase.profile.instructions[-1].node.outputs[0].shape == (batch, seq, seq)
        assert min(phase.first_ms, phase.switching.steady_ms, phase.switching.switched_ms) > 0
    assert (frame.batch, frame.timing.rate) == (4, pytest.approx(3 * frame.load.achieved_rate))
    mean_ms = sum(each.share * each.profile.total_ms for each in frame.phases)
    assert frame.profile.total_ms == pytest.approx(mean_ms)


def test_all_the_files_of_a_folder_run_in_a_bounded_number_of_phases(model_from, tmp_path):
    (folder := tmp_path / "feeds").mkdir()
    for number, seq in enumerate([*range(1, 19), *[5] * 6]):
        np.savez(folder / f"{number}.npz", x=np.ones((1, seq, 64), np.float32))
    model = model_from(ROWS)
    frame = measure(on_cpu(model, mix=("inputs",), inputs=str(folder)), iterations=24)
    runs = {each.name: each.timing.runs for each in frame.phases}
    assert (len(runs), runs["seq=5"], sum(runs.values())) == (8, 7, 24)
    assert frame.setup.inputs[0].shape == (1, 5, 64)

    done = onnxtop("verify", model, "--inputs", folder, "--mix", "inputs")
    assert (done.returncode, "commonest shape was checked" in done.stdout + done.stderr) == (
        0,
        True,
    )
    with pytest.raises(InputError, match="give --mix inputs for all"):
        measure(on_cpu(model, inputs=str(folder)))
    (folder / "7.npz").write_bytes(b"PK")
    with pytest.raises(InputError, match=r"--mix, at 7\.npz"):
        measure(on_cpu(model, mix=("inputs",), inputs=str(folder)))


def test_a_request_that_fails_under_load_ends_the_run_with_its_cause(model_from, tmp_path):
    model = model_from("""
        g (int64[1] n) => (float[a, b] y) <float[4] w = {1, 2, 3, 4}, int64[1] rest = {-1}> {
            shape = Concat <axis = 0> (n, rest)
            y = Reshape(w, shape)
        }""")
    for number, rows in enumerate([3, 2, 2, 2]):
        np.savez(tmp_path / f"{number}.npz", n=np.array([rows]))
    with pytest.raises((InputError, RunError), match="Reshape"):
        measure(on_cpu(model, mix=("inputs",), inputs=str(tmp_path), concurrency=3))


def test_the_load_changes_with_no_new_runner_and_each_level_leaves_a_point():
    with Monitor(on_cpu()) as monitor:
        frame_when(monitor, lambda frame: frame.timing)
        for level in [(2, None), (1, 50.0), (3, None)]:
            monitor.send(ChangeLoad(*level))
            frame = frame_when(
                monitor, lambda f, level=level: f.load and f.load.concurrency == level[0]
            )
            assert frame.status.state == "running"
    assert [(p.concurrency, p.offered_rate) for p in frame.load.curve] == [
        (2, None), (1, 50), (3, None),
    ]  # fmt: skip
    assert "--concurrency 3" in frame.settings.command_line()


@pytest.fixture
def large_stacks():
    """Each thread of a new process takes 1 GiB of its address space."""
    usual = resource.getrlimit(resource.RLIMIT_STACK)
    resource.setrlimit(resource.RLIMIT_STACK, (2**30, usual[1]))
    yield
    resource.setrlimit(resource.RLIMIT_STACK, usual)


@pytest.mark.usefixtures("large_stacks")
def test_a_level_that_cannot_be_reached_leaves_the_load_as_it_was():
    with Monitor(on_cpu(concurrency=2, tracer="none")) as monitor:
        frame_when(monitor, lambda frame: frame.timing)
        children = psutil.Process().children()
        (runner,) = (each for each in children if "onnxtop.profiler.runner" in each.cmdline())
        runner.rlimit(psutil.RLIMIT_AS, (runner.memory_info().vms + 3 * 2**29,) * 2)
        monitor.send(ChangeLoad(8, None))
        refused = frame_when(monitor, lambda frame: frame.setup.notes)
        later = frame_when(monitor, lambda f: f.timing.completed > refused.timing.completed)
    assert later.setup.notes[-1].startswith("the load stays as it is: no thread can be started")
    assert (later.status.state, later.load.concurrency) == ("running", 2)


@pytest.mark.parametrize("flags", ["--generate --concurrency 2", "--request-rate 5"])
def test_generation_takes_no_load(flags, tmp_path):
    decoders.with_past(tmp_path / "gpt")
    done = onnxtop("perf", tmp_path / "gpt", *flags.split())
    assert (done.returncode, "give --batch" in done.stderr) == (2, True)


def test_a_snapshot_under_load_opens_compares_and_runs_again(tmp_path):
    def snapshot(name, *flags):
        done = onnxtop("perf", *flags, "-n", 48, "--json")
        (tmp_path / name).write_text(done.stdout)
        return json.loads(done.stdout)

    mix = ("sample:tiny", "--mix", "batch=1,2", "--threads", 1, "--latency-budget", 1e6)
    old = snapshot("old.json", *mix, "--concurrency", 2)
    assert old["load"] | {"concurrency": 2, "offered_rate": None, "backlog": 0} == old["load"]
    assert old["load"]["within_budget"] == 1
    assert [each["inputs"]["input"][0] for each in old["phases"]] == [1, 2]
    text = onnxtop("show", tmp_path / "old.json").stdout
    command = shlex.split(text.splitlines()[-1].removeprefix("Command: onnxtop perf"))
    assert snapshot("again.json", *command)["frame"]["settings"] == old["frame"]["settings"]
    snapshot("new.json", *mix)
    for new, warns in (("again.json", False), ("new.json", True)):
        done = onnxtop("compare", tmp_path / "old.json", tmp_path / new)
        assert ("concurrency differs: old 2" in done.stdout, "(batch=2)" in done.stdout) == (
            warns,
            True,
        )


def test_a_request_in_flight_at_the_end_is_waited_for_and_counts(model_from, tmp_path):
    model = model_from("""
        g (int64 n, float[64, 64] x) => (float[64, 64] y) <bool go = {1}> {
            y = Loop(n, go, x) <body = b (int64 i, bool c, float[64, 64] a)
                                     => (bool d, float[64, 64] o) { d = Identity(c) o = Tanh(a) }>
        }""")
    for number in range(24):
        np.savez(tmp_path / f"{number}.npz", n=np.array(1 if number else 200_000))
    settings = on_cpu(model, mix=("inputs",), inputs=str(tmp_path), tracer="none")
    frame = measure(settings.changed(concurrency=4, request_rate=48.0), duration=0.6)
    assert frame.timing.max_ms > 100  # no machine turns that Loop any quicker


def test_a_number_of_requests_leaves_no_backlog_of_others():
    load = measure(on_cpu(request_rate=1e5, tracer="none"), iterations=20).load
    assert load.backlog < 20


def test_a_rate_that_sends_nothing_in_the_time_is_refused():
    with pytest.raises(InputError, match="no request in 3 s: give -n, or --duration 100"):
        measure(on_cpu(request_rate=0.1))


def test_data_sets_may_differ_in_rank(tmp_path):
    model = graphs.parse("(float[] x) => (float[] y) { y = Relu(x) }")
    for number, shape in enumerate([(), (3,), (2, 3)]):
        np.savez(tmp_path / f"{number}.npz", x=np.ones(shape, np.float32))
    settings = on_cpu(str(graphs.write(tmp_path, model)), mix=("inputs",), inputs=str(tmp_path))
    assert [each.name for each in measure(settings, iterations=3).phases] == ["scalar", "3", "2x3"]
