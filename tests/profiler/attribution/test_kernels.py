from onnxtop.profiler.activity import (
    Activity,
    split_into_runs,
)
from onnxtop.profiler.attribution.kernels import (
    Attribution,
    KnownSequences,
    owners_by_launch_time,
    tell_apart,
)
from onnxtop.profiler.ort.node_profile import NodeEvent
from onnxtop.profiler.protocol.messages import NO_NODE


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


def overlapping(*launches):
    """Kernels in the order of their starts, each given as its name and its stream's number."""
    return [
        Activity("kernel", name, 10 * at + 1, 10 * at + 25, stream=int(stream))
        for at, (name, stream) in enumerate(launches)
    ]


def owners_of_runs(activities, runs):
    known = KnownSequences()
    known.learn(kernels("a", "b", "a"), Attribution((0, 1, 2), (0, 1, 2)))
    apart = tell_apart(activities, runs, known)
    assert sorted(each for run in apart for each in run) == sorted(activities)
    return [(found.owners if (found := known.recognise(run)) else len(run)) for run in apart]


def test_runs_that_overlap_keep_their_nodes_by_their_streams():
    activities = overlapping("a1", "a2", "b2", "b1", "a2", "a1", "a2", "b2", "a2")
    assert owners_of_runs(activities, 3) == [(0, 1, 2)] * 3


def test_runs_that_interleave_on_one_stream_have_their_launches_and_no_nodes():
    assert owners_of_runs(overlapping("a1", "a1", "b1", "b1", "a1", "a1"), 2) == [3, 3]


def test_an_unknown_run_costs_the_others_nothing():
    activities = overlapping("a1", "a2", "b1", "x2", "a1", "a2")
    assert owners_of_runs(activities, 2) == [(0, 1, 2), 3]


def test_work_beside_all_the_known_runs_leaves_none_of_them_certain():
    activities = overlapping("a1", "a2", "b1", "b2", "a1", "a2", "x3", "x3")
    assert owners_of_runs(activities, 2) == [4, 4]
