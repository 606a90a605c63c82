import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.model.graph import limits
from onnxtop.profiler.model.graph.lazy_reader import MAX_NESTING
from onnxtop.profiler.model.graph.model_file import read_model
from tests.support.graphs import parse, two_tables, write

GRAPH = onnx.AttributeProto.GRAPH


def nested(depth, payload):
    model = parse("(bool c) => (float[] y) {}")
    inner = model.graph
    for _ in range(depth):
        node = inner.node.add(op_type="If", input=["c"], output=["y"])
        inner = node.attribute.add(name="then_branch", type=GRAPH).g
        inner.CopyFrom(graph_of())
    inner.initializer.append(numpy_helper.from_array(np.zeros(payload, np.float32), "y"))
    return model


def graph_of(*nodes):
    return helper.make_graph(nodes, "g", [], [onnx.ValueInfoProto(name="y")])


def call(level, source="x", result="y", **attributes):
    return helper.make_node(f"level{level}", [source], [result], domain="local", **attributes)


def with_functions(depth, body, last=None):
    """A model that calls `level0`. Each level's nodes are `body(next level)`, up to the last."""
    model = parse("(float[2] x) => (float[2] y) { y = local.level0(x) }")
    last = [helper.make_node("Relu", ["x"], ["y"])] if last is None else last
    for level, nodes in enumerate([*map(body, range(1, depth + 1)), last]):
        model.functions.append(
            helper.make_function("local", f"level{level}", ["x"], ["y"], nodes, model.opset_import)
        )
    return model


def thrice(level):
    return [call(level, "x", "a"), call(level, "a", "b"), call(level, "b", "y")]


def twice_the_given_graph():
    node = helper.make_node("If", ["x"], ["y"])
    for name in ("then_branch", "else_branch"):
        node.attribute.add(name=name, ref_attr_name="given", type=GRAPH)
    return node


@pytest.mark.parametrize("payload", [1, 5000])
def test_nesting_is_limited(tmp_path, payload):
    assert read_model(write(tmp_path, nested(MAX_NESTING, payload))).has_control_flow
    with pytest.raises(InputError, match=f"nested more than {MAX_NESTING} deep"):
        read_model(write(tmp_path, nested(MAX_NESTING + 1, payload)))


@pytest.mark.parametrize(("model", "nodes"), [(two_tables(), 3), (with_functions(4, thrice), 81)])
def test_nodes_are_limited_as_they_are_once_inlined(tmp_path, monkeypatch, model, nodes):
    monkeypatch.setattr(limits, "MAX_NODES", nodes)
    assert len(read_model(write(tmp_path, model)).flat_graph.steps) == nodes
    monkeypatch.setattr(limits, "MAX_NODES", nodes - 1)
    with pytest.raises(InputError, match=f"more than {nodes - 1} nodes"):
        read_model(write(tmp_path, model))


MEGABYTE = helper.make_node("Constant", [], ["y"], value=numpy_helper.from_array(np.ones(2**17)))


@pytest.mark.parametrize(
    ("depth", "body", "last", "cause"),
    [
        (40, thrice, None, "500,000 nodes once its functions are inlined"),
        (40, thrice, [], "500,000 nodes"),
        (
            21,
            lambda level: [call(level, given=graph_of(twice_the_given_graph()))],
            [twice_the_given_graph()],
            "500,000 nodes",
        ),
        (8, thrice, [MEGABYTE], "2 GiB of nodes"),
        (1, lambda level: [call(level)], [call(0)], "in a circle"),
        (5000, lambda level: [call(level)], None, "more than 100 deep"),
        (
            30,
            lambda level: [helper.make_node("If", ["x"], ["y"], then_branch=graph_of(call(level)))],
            None,
            "graphs nested more than",
        ),
    ],
    ids=range(7),
)
def test_functions_that_stand_for_too_much_are_refused(tmp_path, depth, body, last, cause):
    with pytest.raises(InputError, match=cause):
        read_model(write(tmp_path, with_functions(depth, body, last)))
