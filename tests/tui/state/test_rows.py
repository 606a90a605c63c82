import pytest
from msgspec.structs import replace

from onnxtop.tui.state.rows import GROUPINGS, Query, Rows
from tests.support.frames import cpu_nodes_frame, fused_frame, gpu_frame, kernel, node, profile


def tree(names, **query):
    rows = Rows(profile([node(name, "Op", 1.0) for name in names]))
    return [("  " * r.depth + r.name, r.time_ms) for r in rows.select(Query("module", **query))]


@pytest.mark.parametrize("grouping", GROUPINGS)
@pytest.mark.parametrize("make_frame", [cpu_nodes_frame, fused_frame])
def test_every_grouping_adds_up_and_matches_its_own_baseline(grouping, make_frame):
    source = Rows(make_frame().profile)
    rows = source.select(Query(grouping), source)
    assert sum(r.time_ms for r in rows if not r.depth) == pytest.approx(source.profile.total_ms)
    assert [source.times(Query(grouping))[r.key] for r in rows] == pytest.approx(
        [r.time_ms for r in rows]
    )


def test_the_trunk_of_the_tree_starts_unfolded():
    names = ["/encoder/layer.0/a", "/encoder/layer.0/b", "/encoder/layer.1/x/a", "/pool/a", "bare"]
    assert tree(names) == [
        ("encoder", 3),
        ("  layer.0", 2),
        ("  layer.1/x/a", 1),
        ("pool/a", 1),
        ("bare", 1),
    ]
    assert tree(names, toggled=frozenset(["encoder/"]))[:2] == [("encoder", 3), ("pool/a", 1)]
    assert tree(names, filter_text="LAYER.0") == [
        ("encoder", 2),
        ("  layer.0", 2),
        ("    a", 1),
        ("    b", 1),
    ]


@pytest.mark.parametrize("grouping", GROUPINGS)
def test_a_filter_makes_no_change_against_the_same_run(grouping):
    source, query = Rows(gpu_frame().profile), Query(grouping, filter_text="relu")
    source.times(Query(grouping))
    rows, pinned = source.select(query, source), source.times(query)
    assert rows
    assert [pinned[row.key] for row in rows] == pytest.approx([row.time_ms for row in rows])


def test_a_kernel_is_found_by_the_operator_that_launches_it():
    shared, own = kernel("gemm", 1.0), kernel("other", 1.0)
    nodes = [node(name, "Conv", kernels=(shared,)) for name in "ab"]
    rows = Rows(profile([*nodes, node("c", "Relu", kernels=(own,))]))
    assert [row.name for row in rows.select(Query("kernel", filter_text="conv"))] == ["gemm"]


def test_the_tree_lists_what_only_the_baseline_has():
    def rows(*names):
        return Rows(profile([node(name, "Op", 1.0) for name in names]))

    baseline = rows("/a/fused", "/a/relu", "/b/x", "/b/y", "/c/x")
    query = Query("module", sort="name")
    shown = rows("/a/fused").select(query, baseline)
    assert [(r.name, r.time_ms, baseline.times(query)[r.key]) for r in shown] == [
        ("a", 1, 2),
        ("fused", 1, 1),
        ("relu", 0, 1),
        ("b", 0, 2),
        ("c/x", 0, 1),
    ]


def test_a_very_deep_module_is_no_trouble():
    assert len(tree(["/m" * 5000 + f"/{n}" for n in range(2)])) < 40


def test_a_profile_is_grouped_again_only_after_a_burst():
    first = cpu_nodes_frame().profile
    assert Rows(first).has_same_figures(replace(first))
    assert not Rows(first).has_same_figures(replace(first, bursts=first.bursts + 1))
    report = replace(first, bursts=0)
    assert not Rows(report).has_same_figures(replace(report))
