from onnxtop.profiler.activity import (
    Activity,
    split_into_runs,
)
from onnxtop.profiler.protocol.messages import NO_NODE
from onnxtop.profiler.runner.tracing.attribution import (
    Attribution,
    KnownSequences,
    owners_by_launch_time,
)
from onnxtop.profiler.runner.tracing.ort_profile import NodeEvent


def kernels(*names):
    return [Activity("kernel", name, 10 * i + 1, 10 * i + 5) for i, name in enumerate(names)]


def test_activities_go_to_the_nearest_run_in_order_and_lost_times_are_dropped():
    early, late, skewed, lost = (
        Activity("kernel", name, start, end)
        for name, start, end in [("a", 98, 120), ("b", 150, 205), ("c", 295, 310), ("d", 0, 0)]
    )
    runs = split_into_runs([skewed, lost, late, early], [(100, 200), (300, 400)])
    assert runs == [[early, late], [skewed]]


def test_a_record_of_an_earlier_burst_joins_no_run():
    straggler, own = (Activity("kernel", "k", at, at + 5) for at in (7_000_000, 9_999_990))
    assert split_into_runs([straggler, own], [(10_000_000, 11_000_000)]) == [[own]]


def test_a_kernel_belongs_to_the_innermost_node_that_was_executing_at_its_launch():
    loop = NodeEvent("loop", 100_000, 500_000, 0, None)
    body = NodeEvent("body", 200_000, 300_000, 0, None, parent=loop)
    launches = [50_000, 150_000, 250_000, 400_000, 600_000]
    activities = [Activity("kernel", "k", 1, 2, moment - 7) for moment in launches] + kernels("k")
    owners = owners_by_launch_time(activities, [loop, body], [3, 4], skew_ns=7)
    assert owners == [NO_NODE, 3, 4, 3, NO_NODE, NO_NODE]


def test_only_the_very_same_sequence_is_recognised():
    known, attribution = KnownSequences(), Attribution((0, 1), (0, 1))
    known.learn(kernels("conv", "relu"), attribution)
    assert known.recognise(kernels("conv", "relu")) == attribution
    for other in (["relu", "conv"], ["conv"], ["conv", "conv", "relu"]):
        assert known.recognise(kernels(*other)) is None


def test_one_lost_or_disputed_launch_costs_at_most_its_own_node():
    known, sequence = KnownSequences(), kernels("a", "b", "c")
    for owners in [(NO_NODE, 0, 1), (0, 1, 1), (0, 0, NO_NODE)]:
        known.learn(sequence, Attribution((0, 1), owners))
    assert known.recognise(sequence) == Attribution((0, 1), (0, NO_NODE, 1))


def test_a_sequence_that_two_branches_share_is_given_to_neither():
    known = KnownSequences()
    for node in (0, 1, 0):
        known.learn(kernels("add"), Attribution((node,), (node,)))
    assert known.recognise(kernels("add")) is None
