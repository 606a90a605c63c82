"""Small models for runs over the stand-ins."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def save_model(path, shape=("batch", 8), weight=1.0, operators=("MatMul", "Relu", "Tanh")):
    """A chain of nodes, named `matmul_0`, `relu_1` and so on."""
    nodes, tensor = [], "x"
    for index, op_type in enumerate(operators):
        inputs = [tensor, "w"] if op_type == "MatMul" else [tensor]
        tensor = f"tensor_{index}"
        nodes.append(helper.make_node(op_type, inputs, [tensor], f"{op_type.lower()}_{index}"))
    graph = helper.make_graph(
        nodes,
        "model",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(tensor, TensorProto.FLOAT, shape)],
        [numpy_helper.from_array(np.full((8, 8), weight, np.float32), "w")],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
