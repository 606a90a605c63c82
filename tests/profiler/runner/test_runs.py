"""Real models through the real runner."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from onnxtop.profiler.errors import InputError, RunError
from onnxtop.profiler.monitor.jobs import probe
from onnxtop.profiler.monitor.measure import measure
from onnxtop.profiler.settings import RunSettings
from tests.support import graphs

LOOP = """
g (float[1, 128, 128] x) => (float[1, 128, 128] y) <int64 n = {10}, bool go = {1}> {
    y = Loop(n, go, x) <body = b (int64 i, bool c, float[1, 128, 128] a)
                             => (bool d, float[1, 128, 128] o) {
        d = Identity(c)
        t = MatMul(a, a)
        o = Tanh(t)
    }>
}"""


def on_cpu(model, **fields):
    return RunSettings(model=model, provider="cpu", **fields)


def by_group(frame):
    return {instruction.group: instruction for instruction in frame.profile.instructions}


def test_a_loop_body_is_counted_once(model_from):
    frame = measure(on_cpu(model_from(LOOP)), iterations=5)
    rows = by_group(frame)
    assert (rows["MatMul"].calls, rows["Loop"].calls) == (10, 1)
    assert sum(span.duration_ms for span in frame.profile.timeline) <= frame.profile.traced_run_ms
    assert not frame.profile.varies


def test_a_loop_too_long_to_record_keeps_its_rate_and_says_why(model_from):
    graph = LOOP.replace("128", "2").replace("{10}", "{600000}")
    frame = measure(on_cpu(model_from(graph)), iterations=1)
    assert (frame.timing.runs, frame.profile) == (1, None)
    assert frame.tracing.unavailable == "nodes: a run executes too many nodes to record"


def test_outputs_may_change_shape_from_run_to_run(model_from):
    model = model_from("""
        g (float[1, 4096] x) => (int64[2, n] y) <float half = {0.5}> {
            r = RandomUniformLike(x)
            m = Greater(r, half)
            y = NonZero(m)
        }""")
    frame = measure(on_cpu(model), iterations=50)
    assert frame.timing.runs == 50
    assert frame.profile.varies
    assert by_group(frame)["NonZero"].node.bytes_moved is None
    assert measure(on_cpu(model, concurrency=3), iterations=50).timing.runs == 50


def test_unnamed_nodes_keep_their_rows_when_optimisation_renumbers_them(model_from):
    model = model_from("""
        g (float[1, 64] x) => (float[1, 64] y) {
            a = Identity(x)
            b = Identity(a)
            c = Sin(b)
            y = Cos(c)
        }""")
    profile = measure(on_cpu(model), duration=0.5).profile
    assert profile.bursts > 1
    assert [(row.group, row.calls) for row in profile.instructions] == [("Sin", 1), ("Cos", 1)]


def test_an_ir3_model_is_traced_although_its_weights_fold_away(tmp_path):
    weights = numpy_helper.from_array(np.ones((1, 8), np.float32), "w")
    x, w, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 8]) for name in "xwy")
    nodes = [helper.make_node("Sin", ["w"], ["s"]), helper.make_node("Add", ["x", "s"], ["y"])]
    graph = helper.make_graph(nodes, "g", [x, w], [y], [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 8)], ir_version=3)
    onnx.save(model, tmp_path / "old.onnx")
    assert list(by_group(measure(on_cpu(str(tmp_path / "old.onnx")), iterations=3))) == ["Add"]


def test_a_graph_with_no_nodes_has_a_rate_and_no_instructions(model_from):
    frame = measure(on_cpu(model_from("g (float[1, 4] x) => (float[1, 4] x) {}")), iterations=3)
    assert frame.timing.rate > 0
    assert frame.profile.instructions == ()


def test_without_a_tracer_there_is_a_rate_and_a_reason():
    frame = measure(on_cpu("sample:tiny", tracer="none", offload_copy=True), iterations=7)
    assert (frame.timing.runs, frame.profile) == (7, None)
    assert frame.tracing.unavailable == "tracing is off (--tracer none)"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"device": 3}, "--device 3: the CPU provider has 0"),
        ({"bf16": True}, "the CPU provider has no --bf16"),
        ({"gemm": "rocblas"}, "the CPU provider has no --gemm"),
        ({"tracer": "cupti"}, "--tracer cupti: the CPU provider has nodes"),
        ({"provider_options": {"a": "b"}}, "takes no --provider-option"),
        ({"custom_op_libraries": ("absent.so",)}, "there is no file absent.so"),
    ],
)
def test_what_the_provider_would_ignore_is_refused(fields, message):
    with pytest.raises(InputError, match=message):
        measure(on_cpu("sample:tiny", **fields))


def test_a_named_provider_never_falls_back():
    providers = probe().providers
    assert providers[-1].devices[0].vendor == "cpu"
    absent = next(provider for provider in providers if not provider.installed)
    with pytest.raises(RunError, match=f"built without the {absent.label} provider"):
        measure(RunSettings(model="sample:tiny", provider=absent.name))


def kinds_found(path, **fields):
    return [each.kind for each in measure(on_cpu(str(path), **fields), iterations=3).findings]


def test_generated_values_that_leave_nothing_to_compute_are_found_out(tmp_path):
    graph = """(float[16, 4] x) => (float[?, 4] y) <float least = {2}, int64[1] last = {1}> {
        score = ReduceSum<keepdims = 0>(x, last)
        size = Mul(least, least)
        kept = Greater(score, size)
        rows = Compress<axis = 0>(x, kept)
        y = MatMul(rows, w)
    }"""
    model = graphs.write(tmp_path, graph, w=(4, 4))
    np.savez(tmp_path / "real.npz", x=np.full((16, 4), 9, np.float32))
    assert "empty-work" in kinds_found(model)
    assert "empty-work" not in kinds_found(model, inputs=str(tmp_path / "real.npz"))


def test_an_empty_past_is_no_empty_work(tmp_path):
    model = graphs.write(tmp_path, graphs.decoder())
    assert "empty-work" not in kinds_found(model, dim_params={"past": 0})


def test_a_loop_whose_first_turn_alone_is_empty_is_no_empty_work(tmp_path):
    graph = """(float[4, 4] x) => (float[4] y) <int64 n = {4}, bool go = {1}, int64[1] z = {0}> {
        y = Loop(n, go) <body = b (int64 i, bool c) => (bool d, float total) {
            d = Identity(c)
            end = Unsqueeze(i, z)
            earlier = Slice(x, z, end)
            product = MatMul(earlier, x)
            total = ReduceSum<keepdims = 0>(product)
        }>
    }"""
    assert "empty-work" not in kinds_found(graphs.write(tmp_path, graph))


def test_memory_is_the_same_whether_or_not_the_model_is_traced(tmp_path):
    names = [f"w{index}" for index in range(12)]
    steps = " ".join(f"x{i + 1} = MatMul(x{i}, {name})" for i, name in enumerate(names))
    graph = f"(float[1, 1448] x0) => (float[1, 1448] x12) {{ {steps} }}"
    model = graphs.write(tmp_path, graph, **dict.fromkeys(names, (1448, 1448)))
    traced, untraced = (
        measure(on_cpu(str(model), tracer=tracer), iterations=3).sensors.run_memory_bytes
        for tracer in ("auto", "none")
    )
    assert abs(traced - untraced) < model.stat().st_size / 4
