import pytest

from onnxtop.profiler.analysis.grouping import GROUPINGS, Group, group, group_in_order
from tests.support import frames


def rows(frame, by):
    return {row.name: row for row in group(frame.profile, by)}


@pytest.mark.parametrize("by", GROUPINGS)
@pytest.mark.parametrize("build", [frames.cpu_nodes_frame, frames.fused_frame, frames.cpu_frame])
def test_every_grouping_accounts_for_all_the_time(build, by):
    profile = build().profile
    found = group(profile, by)
    times = [row.time_ms for row in found]
    assert sum(times) == pytest.approx(profile.total_ms)
    assert times == sorted(times, reverse=True)
    assert len({row.key for row in found}) == len(found)


def test_an_operator_adds_up_its_nodes():
    conv = rows(frames.gpu_frame(), "operator")["Conv"]
    assert (conv.calls, conv.compute_types, conv.libraries) == (48, ("f32",), ("cuDNN",))
    assert conv.flops == sum(each.node.flops for each in conv.instructions)
    assert conv.samples_ms[3] == pytest.approx(sum(i.samples_ms[3] for i in conv.instructions))


def test_a_kernel_has_a_cost_only_where_it_is_its_nodes_only_kernel():
    kernels = rows(frames.gpu_frame(), "kernel")
    assert kernels["nchwToNhwcKernel"].flops is None
    assert kernels["_UnaryElementWise"].flops == rows(frames.gpu_frame(), "operator")["Relu"].flops


def test_instances_of_a_template_are_told_apart():
    nodes = [
        frames.node(op, op, kernels=[frames.kernel("map", 1.0, name=f"void ort::map<{op}>()")])
        for op in ("Add", "Mul")
    ]
    assert list(rows(frames.frame_of(nodes, 2.0), "kernel")) == ["map<Add>()", "map<Mul>()"]


def test_nodes_on_the_cpu_are_marked():
    operators = rows(frames.cpu_nodes_frame(), "operator")
    assert [name for name, row in operators.items() if row.on_cpu] == ["Det"]


def test_a_node_that_launches_a_kernel_in_two_sizes_counts_once_among_its_owners():
    twice = frames.node("a", "Conv", kernels=[frames.kernel("k", 1.0), frames.kernel("k", 2.0)])
    nodes = [frames.node("first", "Cast", 0.5), twice]
    stand_in, kernel = group_in_order(frames.profile(nodes), "kernel")
    assert (stand_in.name, stand_in.time_ms) == ("Cast", 0.5)
    assert (kernel.name, kernel.calls, kernel.time_ms, kernel.instructions) == ("k", 2, 3, [twice])


@pytest.mark.parametrize(
    ("other", "is_counted"),
    [
        ({"op_type": "Conv", "time_ms": 9.0}, False),  # as where its shapes change
        ({"op_type": "Conv", "time_ms": 9.0, "bytes_moved": 8}, False),
        ({"op_type": "GroupQueryAttention", "time_ms": 9.0}, False),
        ({"op_type": "Conv", "time_ms": 0.01}, True),
        ({"op_type": "Transpose", "time_ms": 9.0, "bytes_moved": 8}, True),
    ],
)
def test_the_work_of_some_nodes_is_not_set_against_the_time_of_all(other, is_counted):
    nodes = [frames.node("a", "Conv", 1.0, flops=1e9, bytes_moved=8), frames.node("b", **other)]
    assert Group("both", "both", nodes).flops == (1e9 if is_counted else None)
