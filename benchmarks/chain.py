"""A model of any number of nodes."""

from pathlib import Path

import onnx
from onnx import TensorProto, helper


def write_chain(size: int, folder: Path) -> Path:
    """Operators that ONNX Runtime cannot fuse, in modules of 100."""
    nodes = []
    for index in range(size):
        operator = ("Sin", "Cos", "Abs", "Neg")[index % 4]
        name = f"/block.{index // 100}/layer.{index % 100}/{operator}"
        nodes.append(helper.make_node(operator, [f"x{index}"], [f"x{index + 1}"], name))
    ends = [[helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, [64])] for n in (0, size)]
    graph = helper.make_graph(nodes, "chain", *ends)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    path = folder / f"chain-{size}.onnx"
    onnx.save(model, path)
    return path
