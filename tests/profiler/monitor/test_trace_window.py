import pytest

from onnxtop.profiler.frame import EarlierRun, Node, Span
from onnxtop.profiler.monitor.trace_window import TraceWindow
from onnxtop.profiler.protocol.messages import NO_NODE, Burst, Call, Launch, TracedNode, TracedRun
from tests.support.frames import H100, HOST

MS = 1_000_000
NAMES = ["_ZN2ns4convIfEEvPT_", "relu_kernel", "copy host to device"]
CONV, RELU, COPY = range(3)
NODES = [
    TracedNode(Node("a", "Conv")),
    TracedNode(Node("a", "Relu")),
    TracedNode(Node("shape", "Shape"), on_cpu=True, host_ms=0.5),
]


def run(*launches, calls=(0, 1, 2)):
    made, start = [], 0
    for node, name, ms in launches:
        made.append(Launch(node, name, "copy" if name == COPY else "kernel", start, ms * MS))
        start += ms * MS
    return TracedRun(0, start, list(map(Call, calls)), made)


def profile_of(runs, *, fused=False):
    return TraceWindow(H100, fused=fused).add(Burst(runs, NAMES, NODES))


def rows(profile):
    return [(row.name, row.group, row.calls, row.time_ms) for row in profile.instructions]


def test_a_node_takes_the_trimmed_mean_of_its_kernels():
    runs = [
        run((NO_NODE, COPY, 1), (0, CONV, ms), (0, RELU, 1), (1, RELU, 2)) for ms in (1, 4, 4, 90)
    ]
    profile = profile_of(runs)
    assert rows(profile) == [
        ("copy host to device (no node)", "copy host to device", 1, 1),
        ("a", "Conv", 1, 5),
        ("a (2)", "Relu", 1, 2),
        ("shape", "Shape", 1, 0),
    ]
    conv = profile.instructions[1]
    assert [(k.symbol, k.time_ms) for k in conv.kernels] == [("conv", 4), ("relu_kernel", 1)]
    assert conv.samples_ms == (2, 5, 5, 91)
    assert (profile.instructions[3].on_cpu, profile.instructions[3].host_ms) == (True, 0.5)
    assert (profile.kernel_ms, profile.copy_ms, profile.launches) == (7, 1, 4)
    assert (profile.unattributed_ms, profile.varies) == (0, False)
    assert [(s.instruction, s.kernel) for s in profile.timeline] == [(0, 0), (1, 0), (1, 1), (2, 0)]


def test_calls_count_as_often_as_they_are_made_and_unknown_kernels_stay_apart():
    usual, rare = run((0, CONV, 4), calls=[0]), run((NO_NODE, CONV, 40), calls=[])
    profile = profile_of([usual, usual, rare, usual])
    assert rows(profile) == [("a", "Conv", 0.75, 3), ("conv (no node)", "conv", 0.25, 10)]
    assert (profile.varies, profile.unattributed_ms, profile.total_ms) == (True, 10, 13)


def test_under_a_fusing_provider_each_launch_is_an_instruction():
    launches = [(NO_NODE, RELU, 1), (NO_NODE, CONV, 5), (NO_NODE, RELU, 2)]
    profile = profile_of([run(*launches, calls=[])], fused=True)
    assert rows(profile) == [
        ("relu_kernel #1", "relu_kernel", 1, 1),
        ("conv #1", "conv", 1, 5),
        ("relu_kernel #2", "relu_kernel", 1, 2),
    ]
    assert profile.unattributed_ms == 0


def test_the_whole_of_the_last_burst_is_kept():
    runs = [TracedRun(start * MS, 2 * MS, [Call(0, MS, MS // 2)]) for start in (70, 73)]
    profile = TraceWindow(HOST, fused=False).add(Burst(runs, nodes=NODES))
    assert profile.timeline == (Span(1, 0.5, "kernel", 0),)
    assert profile.earlier_runs == (EarlierRun(-3, 2, profile.timeline),)


def test_runs_from_before_the_warm_up_last_only_until_the_next_burst():
    window = TraceWindow(H100, fused=False)
    cold = window.add(Burst([run((0, CONV, 9), (0, RELU, 1))], NAMES, NODES, provisional=True))
    warm = window.add(Burst([run((0, CONV, 4))], NAMES))
    assert (cold.total_ms, warm.total_ms, warm.traced_runs, warm.varies) == (10, 4, 1, False)


def test_old_runs_leave_the_window():
    window = TraceWindow(HOST, fused=False)
    for ms in [9] * 30 + [2] * 24:
        profile = window.add(Burst([TracedRun(0, MS, [Call(0, 0, ms * MS)])], nodes=NODES))
    assert (profile.clock, profile.traced_runs, profile.bursts) == ("host", 24, 54)
    assert profile.total_ms == pytest.approx(2)


def on_host(*calls_ms):
    return TracedRun(0, MS, [Call(node, 0, ms * MS) for node, ms in calls_ms])


@pytest.mark.parametrize("shapes_vary", [False, True])
@pytest.mark.parametrize("count", [2, 3, 4, 7, 24])
def test_one_run_that_was_held_up_does_not_count(count, shapes_vary):
    runs = [on_host((0, 4), (1, 500)), *[on_host((0, 4), (1, 1))] * (count - 1)]
    profile = TraceWindow(HOST, fused=False).add(Burst(runs, [], NODES, shapes_vary))
    assert [row.time_ms for row in profile.instructions] == pytest.approx([4, 1])
    assert (profile.total_ms, profile.traced_runs) == (pytest.approx(5), count)
    assert profile.instructions[1].samples_ms[0] == 500


def test_nor_does_it_where_a_loop_turns_more_often_in_some_runs():
    runs = [on_host(*[(0, 2)] * turns) for turns in (1, 2, 6)] + [on_host((0, 2), (0, 2), (0, 900))]
    (row,) = TraceWindow(HOST, fused=False).add(Burst(runs, nodes=NODES)).instructions
    assert (row.calls, row.time_ms) == (3, pytest.approx(6))


def test_a_reset_keeps_just_enough_runs_to_outvote_the_next():
    window = TraceWindow(HOST, fused=False)
    window.add(Burst([on_host((0, 9))] * 10 + [on_host((0, 2))] * 2, nodes=NODES))
    window.reset()
    profile = window.add(Burst([on_host((0, 500))]))
    assert (profile.traced_runs, profile.total_ms) == (3, 2)
    window.reset()
    profile = window.add(Burst([on_host((0, 7))] * 4))
    assert (profile.traced_runs, profile.total_ms) == (4, 7)
    assert window.add(Burst([on_host((0, 7))])).traced_runs == 5
