import random

import numpy as np
import onnx
import pytest

from onnxtop.profiler.frame import Node, Tensor
from onnxtop.profiler.model.cost.footprint import graph_nodes
from onnxtop.profiler.model.cost.liveness import live_activations
from onnxtop.profiler.model.graph.model_file import read_model
from onnxtop.profiler.model.inputs.making import make_inputs
from onnxtop.profiler.settings import RunSettings


def graph(*steps, sizes):
    """Each step is `operator inputs outputs`, with a letter for each tensor."""

    def tensors(names):
        return tuple(Tensor("uint8", (sizes[name],), name) for name in names)

    parts = [step.split() for step in steps]
    return [Node(f"n{n}", op, "", tensors(i), tensors(o)) for n, (op, i, o) in enumerate(parts)]


SIZES = {"x": 1, "a": 10, "b": 100, "c": 1000, "y": 10_000, "w": 10**6}


@pytest.mark.parametrize(
    ("steps", "live"),
    [
        (["Conv xw a", "Relu a b", "Relu b c", "Relu c y"], (11, 111, 1101, 11_001)),
        (["Conv xw a", "Relu a b", "Relu b c", "Add ca y"], (11, 111, 1111, 11_011)),
        (["Relu x y", "Relu y a", "Relu a b"], (10_001, 10_011, 10_111)),
        (["Relu x a", "Reshape a b", "Relu x c", "Add bc y"], (11, 11, 1011, 11_011)),
        (["Reshape w a", "Add xa y"], (1, 10_001)),
        (["Split x ac", "Relu a y"], (1011, 10_011)),
    ],
    ids=["chain", "skip", "output", "view", "view of a weight", "unread"],
)
def test_a_tensor_lives_from_its_maker_to_its_last_reader(steps, live):
    assert live_activations(graph(*steps, sizes=SIZES), {"x", "y"}).live_bytes == live


def test_the_peak_has_its_node_and_tensors_and_may_leave_out_the_edge():
    nodes = graph("Relu x a", "Relu a c", "Relu c b", "Add ab y", sizes=SIZES)
    whole, inner = (live_activations(nodes, {"x", "y"}, counts_edge=each) for each in (True, False))
    assert (whole.peak_node, [each.name for each in whole.largest]) == ("n3", list("ybax"))
    assert (inner.peak_node, inner.peak_bytes, inner.tensors) == ("n2", 1110, 3)


@pytest.mark.parametrize("seed", range(5))
def test_a_large_graph_is_thinned_and_keeps_its_peak(seed):
    generator = random.Random(seed)
    made = [Tensor("uint8", (generator.randrange(1000),), f"t{n}") for n in range(700)]
    reads = [generator.randrange(max(n - 9, 0), n) for n in range(1, 700)]
    nodes = [
        Node(f"n{n}", "Relu", "", (made[read],), (made[n + 1],)) for n, read in enumerate(reads)
    ]
    slow = [
        sum(made[t].shape[0] for t in {n + 1, *reads[n : n + 10]} if 0 < t <= n + 1)
        for n in range(len(nodes))
    ]
    found = live_activations(nodes, ())
    assert (found.peak_bytes, found.peak_index) == (max(slow), slow.index(max(slow)))
    assert len(found.live_bytes) <= 512


def test_what_the_graph_computes_from_weights_alone_is_no_activation(tmp_path):
    proto = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 17]>
        tied (float[2, 4] x) => (float[2, 100] y) { t = Transpose(w)  y = MatMul(x, t) }
    """)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((100, 4), "f"), "w"))
    onnx.save(proto, tmp_path / "tied.onnx")
    model = read_model(tmp_path / "tied.onnx")
    nodes = list(graph_nodes(model, make_inputs(model, RunSettings(model="m"))))
    assert live_activations(nodes, {"x", "y"}).live_bytes == (4 * (8 + 200),)
