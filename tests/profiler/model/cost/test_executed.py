# ruff: noqa: E501 (a table of cases reads best with one to a line)
import json

import msgspec
import numpy as np
import onnxruntime
import pytest

from onnxtop.profiler.frame import Node, Tensor
from onnxtop.profiler.model.cost.executed import describe_nodes
from onnxtop.profiler.model.graph.model_file import read_model
from onnxtop.profiler.model.source.resolving import resolve
from tests.support.graphs import inputs_for, parse, session, with_sparse_weights, write


def observe(path, folder):
    """The nodes of one run as ONNX Runtime's profile has them, and the graph that it ran."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
    options.optimized_model_filepath = str(folder / "optimised.onnx")
    running = session(path, options)
    running.run(None, inputs_for(path).values)

    def tensors(entries):
        pairs = (pair for entry in entries for pair in entry.items())
        return tuple(Tensor("float32" if t == "float" else t, tuple(s)) for t, s in pairs)

    nodes = {}
    for event in json.loads((folder / running.end_profiling()).read_text()):
        if event["cat"] == "Node":
            name, a = event["name"].removesuffix("_kernel_time"), event["args"]
            given, made = tensors(a["input_type_shape"]), tensors(a["output_type_shape"])
            nodes[name] = Node(name, a["op_name"], a["provider"], given, made)
    return list(nodes.values()), folder / "optimised.onnx"


def describe(path, folder):
    return describe_nodes(*observe(path, folder), read_model(path))


def int8(*shape):
    return np.ones(shape, np.int8)


QUANTISED = {"s": np.float32(0.1), "z": np.uint8(0), "zw": np.int8(0)}


@pytest.mark.parametrize(
    ("x", "body", "weights", "flops", "compute_type", "config"),
    [
        ("float[2, 5, 8]", "y = MatMul(x, w)", {"w": (8, 3)}, 480, "f32", "false -g 1 -m 10 -n 3 -k 8"),
        ("float[2, 5, 8]", "y = MatMul(x, w)", {"w": (2, 8, 3)}, 480, "f32", "-g 2 -m 5 -n 3 -k 8"),
        ("float[5, 8]", "y = MatMul(x, w)", {"w": (8,)}, 80, "f32", "-g 1 -m 5 -n 1 -k 8"),
        ("float[8, 5]", "g = Gemm<transA = 1, transB = 1>(x, w, b) y = Relu(g)", {"w": (3, 8), "b": (3,)}, 240, "f32", "-transA true -transB true -g 1 -m 5 -n 3 -k 8"),
        ("float[1, 3, 9, 9]", "c = Conv<strides = [2, 2]>(x, w) y = Relu(c)", {"w": (5, 3, 3, 3)}, 4320, "f32", "-c 3 -H 9 -W 9 -k 5 -y 3 -x 3 -p 0 -q 0 -u 2"),
        ("float[1, 20, 9, 9]", "y = Conv<group = 20>(x, w)", {"w": (20, 1, 3, 3)}, 17640, "f32", "-c 20 -H 9 -W 9 -k 20"),
        ("float[1, 4, 5, 5]", "y = ConvTranspose(x, w)", {"w": (4, 2, 3, 3)}, 3600, "f32", None),
        ("float[1, 4, 9, 9]", "q = QuantizeLinear(x, s, z) c = QLinearConv(q, s, z, w, s, zw, s, z) y = DequantizeLinear(c, s, z)", {"w": int8(6, 4, 3, 3)} | QUANTISED, 21168, "i8", "-c 4 -H 9 -W 9 -k 6"),
        ("float[5, 8]", "y = com.microsoft.DynamicQuantizeMatMul(x, w, s)", {"w": int8(8, 3)} | QUANTISED, 240, "i8", "-t i8 -out_datatype i32"),
        ("float[5, 8]", "q = QuantizeLinear(x, s, z) y = com.microsoft.QGemm(q, s, z, w, s, zw)", {"w": int8(8, 3)} | QUANTISED, 240, "i8", "-m 5 -n 3 -k 8"),
        ("float[5, 32]", "y = com.microsoft.MatMulNBits<K = 32, N = 3, bits = 4, block_size = 32>(x, w, scales)", {"w": np.ones((3, 1, 16), np.uint8), "scales": (3,)}, 960, "f32", "-m 5 -n 3 -k 32"),
        ("float[2, 5, 8]", "y = com.microsoft.Attention<num_heads = 2>(x, w, b)", {"w": (8, 24), "b": (24,)}, 3840 + 1600, "f32", "-g 4 -seq_len_q 5 -seq_len_k 5 -head_dim_qk 4"),
        ("float[2, 5, 8]", "y = com.microsoft.MultiHeadAttention<num_heads = 2>(x, k, k)", {"k": (2, 7, 8)}, 2240, "f32", "-g 4 -seq_len_q 5 -seq_len_k 7"),
        ("float[2, 5, 8]", 'y = Einsum<equation = "...ik,...jk->...ij">(x, x)', {}, 800, "f32", "-g 2 -m 5 -n 5 -k 8"),
        ("float[6, 2, 3]", "y = LSTM<hidden_size = 4>(x, w, r)", {"w": (1, 16, 3), "r": (1, 16, 4)}, 2688, "f32", None),
    ],
)  # fmt: skip
def test_products_are_counted(tmp_path, x, body, weights, flops, compute_type, config):
    path = write(tmp_path, f"({x} x) => (float[] y) {{ {body} }}", **weights)
    node = max(describe(path, tmp_path), key=lambda node: node.flops or 0)
    assert (node.flops, node.compute_type) == (flops, compute_type)
    assert config in node.config if config else node.config is None


def test_bytes_are_those_that_must_move(tmp_path):
    text = """(int64[5] ids) => (float[] y) {
        [rows] a = Gather(table, ids)
        [product] b = Gemm(a, w, bias)
        [view] y = Flatten<axis = 0>(b) }"""
    path = write(tmp_path, text, table=(1000, 8), w=(8, 3), bias=(3,))
    rows, product, view = describe(path, tmp_path)
    assert (rows.bytes_moved, rows.flops) == (5 * 8 + 2 * 5 * 8 * 4, None)
    assert product.bytes_moved == 4 * (5 * 8 + 8 * 3 + 3 + 5 * 3)
    assert [tensor.name for tensor in product.inputs] == ["a", "w", "bias"]
    assert (view.bytes_moved, view.attributes) == (0, {"axis": "0"})


def test_unnamed_nodes_get_their_own_attributes(tmp_path):
    text = """(float[1, 2, 9] x) => (float[] y) {
        a = Conv<pads = [1, 1]>(x, w) y = Conv<strides = [2]>(a, w) }"""
    first, second = describe(write(tmp_path, text, w=(2, 2, 3)), tmp_path)
    assert "-p 1 -q 0 -u 1" in first.config
    assert "-p 0 -q 0 -u 2" in second.config


def test_unnamed_nodes_are_told_apart_by_what_has_run_before_them(tmp_path):
    text = """(float[4] x, float[4] z) => (float[] a, float[] b) {
        p = Sin(x) a = Elu<alpha = 2.0>(p) q = Cos(z) b = Elu<alpha = 3.0>(q) }"""
    values = (Tensor("float32", (4,)),)
    ran = [
        Node(f"n{n}", op, "CPU", values, values)
        for n, op in enumerate(["Cos", "Elu", "Sin", "Elu"])
    ]
    nodes = describe_nodes(ran, None, read_model(write(tmp_path, text)))
    assert [(n.inputs[0].name, n.attributes["alpha"]) for n in nodes[1::2]] == [
        ("q", "3"),
        ("p", "2"),
    ]


def test_unnamed_nodes_are_told_apart_by_the_shapes_that_have_been_seen(tmp_path):
    text = """(float[n] x) => (float[] a, float[] b) { a = Neg(x) p = Concat<axis = 0>(x, x) b = Neg(p) }"""
    short, long = Tensor("float32", (4,)), Tensor("float32", (8,))
    ran = [
        ("Concat", (short, short), (long,)),
        ("Neg", (long,), (long,)),
        ("Neg", (short,), (short,)),
    ]
    ran = [Node(f"n{n}", op, "CPU", *tensors) for n, (op, *tensors) in enumerate(ran)]
    nodes = describe_nodes(ran, None, read_model(write(tmp_path, text)))
    assert [node.inputs[0].name for node in nodes] == ["x", "p", "x"]


def test_a_loops_work_is_in_its_body(tmp_path):
    text = """(float[4, 4] x, int64 n) => (float[] y) {
        y = Loop(n, , x) <body = b (int64 i, bool c, float[4, 4] a) => (bool d, float[4, 4] e) {
            d = Identity(c) e = MatMul(a, w) }> }"""
    nodes = {n.op_type: n for n in describe(write(tmp_path, text, w=(4, 4)), tmp_path)}
    assert (nodes["MatMul"].flops, nodes["MatMul"].bytes_moved) == (128, 3 * 64)
    assert (nodes["Loop"].flops, nodes["Loop"].bytes_moved) == (None, None)


def test_fused_nodes_keep_their_module(tmp_path):
    nodes = describe(resolve("sample:tiny", print), tmp_path)
    convolutions = [node.module for node in nodes if "Conv" in node.op_type]
    assert convolutions == ["/stem/conv", "/block/conv1", "/block/conv2"]


@pytest.mark.parametrize(
    ("name", "weight", "scopes", "module"),
    [
        ("/encoder/layer.0/fc/MatMul", "w", None, "/encoder/layer.0/fc"),
        ("model/dense/MatMul", "w", None, "/model/dense"),
        ("MatMul_7", "encoder.layer.0.fc.weight", None, "/encoder/layer.0/fc"),
        ("node_MatMul_7", "w", "['', 'blocks.1', 'blocks.1.fc', 'linear']", "/blocks.1/fc"),
        ("MatMul_7", "w", None, ""),
        ("/MatMul", "head.weight", None, ""),
    ],
)
def test_each_exporters_module_paths_are_read(tmp_path, name, weight, scopes, module):
    model = parse("(float[4, 4] x) => (float[] y) { y = MatMul(x, w) }", **{weight: (4, 4)})
    node = model.graph.node[0]
    node.name, node.input[1] = name, weight
    if scopes:
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=scopes)
    assert describe(write(tmp_path, model), tmp_path)[0].module == module


def test_a_channels_last_convolution_is_counted(tmp_path):
    # The node is as the CUDA provider runs it with `prefer_nhwc`, its weights packed.
    model = parse("(float[1, 9, 9, 4] x) => (float[] y) { [c] y = Conv(x, w) }", w=(6, 4, 3, 3))
    model.graph.node[0].domain = "com.ms.internal.nhwc"
    path = write(tmp_path, model)
    seen = Node(
        "c", "Conv", "", (Tensor("float32", (1, 9, 9, 4)),), (Tensor("float32", (1, 7, 7, 6)),)
    )
    (node,) = describe_nodes([seen], path, read_model(path))
    assert node.flops == 21168
    assert "-I N01GC -O N01GC -n 1 -c 4 -H 9 -W 9 -k 6 -y 3 -x 3" in node.config


@pytest.mark.parametrize("graph", [None, "absent.onnx"])
def test_nothing_fails_without_a_graph_or_shapes(tmp_path, graph):
    path = resolve("sample:tiny", print)
    observed, _ = observe(path, tmp_path)
    observed += [msgspec.structs.replace(node, inputs=(), outputs=()) for node in observed]
    nodes = describe_nodes(observed, graph and tmp_path / graph, read_model(path))
    assert [node.name for node in nodes] == [node.name for node in observed]
    assert [node.flops for node in nodes if node.op_type == "Gemm"] == [320, None]


@pytest.mark.parametrize("in_node", [False, True])
def test_a_sparse_weight_is_an_operand_of_its_dense_shape(tmp_path, in_node):
    (node,) = describe(write(tmp_path, with_sparse_weights(in_node=in_node)), tmp_path)
    assert node.inputs == (Tensor("float32", (1, 64), "x"), Tensor("float32", (64, 64), "w"))
    assert node.flops == 2 * 64 * 64
