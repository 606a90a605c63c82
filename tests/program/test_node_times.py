"""On the CPU, ONNX Runtime's profile of the first calls gives the node times."""

import os

import pytest

from onnxtop.profiler.hook.wire import Orders
from onnxtop.profiler.monitor.program.mailbox import Worker, opened_mailbox
from onnxtop.profiler.monitor.program.process import ProgramProcess
from onnxtop.profiler.monitor.program.source import ProgramSource
from tests.program.programs import watch, write_program
from tests.support import graphs
from tests.support.account import wait_until

LOOP = """(float[N, 8] x) => (float[N, 8] y) {
    count = Constant<value = int64 {3}>()
    y = Loop(count, "", x) <body = turn (
        int64 i, bool go, float[N, 8] a
    ) => (bool on, float[N, 8] b) {
        on = Identity(go)
        b = Tanh(a)
    }>
}"""


def nodes(profile):
    return [(each.name, each.calls, each.node.inputs[0].shape) for each in profile.instructions]


def test_each_shape_has_its_nodes_and_profiled_calls_are_not_timed(tmp_path):
    watched = watch(tmp_path, "s = load()\nfor _ in range(20): call(s), call(s, batch=4)")
    frame = watched.frame()
    assert watched.snapshots["model"]["overhead_ms"] is not None
    for phase in frame.phases:
        shape = (phase.batch, 8)
        assert nodes(phase.profile) == [("product", 1, shape), ("squash", 1, shape)]
    assert frame.profile.instructions[0].node.flops == 2 * 8 * 8 * (1 + 4) / 2
    assert frame.timing.runs + frame.profile.traced_runs + 1 == 40


@pytest.mark.parametrize(
    "code",
    [
        "s = load(); call(s)",
        "call(load(), 3)",
        "s = load(); in_threads(4, lambda: call(s, 50))",
        "s = load(); os.fork() or sys.exit(); os.wait(); call(s, 20)",
    ],
    ids=["one call", "a session that goes", "threads", "after a child that made no call"],
)
def test_nodes_are_timed_once_a_call(tmp_path, code):
    profile = watch(tmp_path, code).frame().profile
    assert nodes(profile) == [("product", 1, (1, 8)), ("squash", 1, (1, 8))]


def test_workers_that_were_forked_with_the_session_each_have_their_nodes_timed(tmp_path):
    code = """
        s = load()
        for batch in (1, 2, 3):
            os.fork() or (call(s, 20, batch), os._exit(0))
        for _ in range(3):
            os.wait()
    """
    phases = watch(tmp_path, code).frame().phases
    assert {phase.batch: nodes(phase.profile) for phase in phases} == {
        batch: [("product", 1, (batch, 8)), ("squash", 1, (batch, 8))] for batch in (1, 2, 3)
    }


def test_calls_that_come_while_onnxtop_reads_are_matched_with_their_profile(tmp_path, monkeypatch):
    code = """
        s = load()
        call(s, 2), open("began", "w").close(), wait_for("go")
        call(s, 20), open("ended", "w").close(), wait_for("leave")
    """
    receive = Worker.receive

    def overtaken(worker):
        has_begun, news = (tmp_path / "began").exists(), receive(worker)
        if has_begun:
            (tmp_path / ("leave" if (tmp_path / "go").exists() else "go")).touch()
            wait_until((tmp_path / "ended").exists)
        return news

    monkeypatch.setattr(Worker, "receive", overtaken)
    monkeypatch.chdir(tmp_path)
    with opened_mailbox(Orders()) as mailbox:
        program = ProgramProcess(write_program(tmp_path, code), os.environ, mailbox.folder)
        source = ProgramSource(program, mailbox, tmp_path, None)
        source.start(), program.wait(), source.stop()
    assert source.frame("model.onnx").profile.traced_runs == 7


def test_the_programs_own_profile_is_left_to_it(tmp_path):
    code = """
        options = ort.SessionOptions()
        options.enable_profiling = True
        s = load(options=options)
        call(s, 20)
        print(open(s.end_profiling()).read().count("model_run"))
    """
    watched = watch(tmp_path, code)
    assert watched.stdout == "20\n"
    assert watched.frame().tracing.unavailable == "the program uses ONNX Runtime's profiler"


def test_slow_calls_end_the_profile_early(tmp_path):
    frame = watch(tmp_path, "tracing._WARM_UP_S = 0; call(load(), 20)").frame()
    assert (frame.profile.traced_runs, frame.timing.runs) == (1, 19)


def test_a_loop_is_not_profiled(tmp_path):
    graphs.write(tmp_path, LOOP)
    frame = watch(tmp_path, "call(load(), 20)").frame()
    assert (frame.profile, frame.timing.runs) == (None, 19)
    assert "its loop" in frame.tracing.unavailable


def test_with_no_tracer_calls_are_only_counted(tmp_path):
    frame = watch(tmp_path, "call(load(), 20)", "--tracer", "none").frame()
    assert (frame.profile, frame.timing.runs, frame.program.calls) == (None, 19, 20)
