"""Computing the values of one step with ONNX's reference code, which needs no runtime."""

import warnings
from collections.abc import Sequence

import numpy as np
import onnx

from onnxtop.profiler.model.graph.protos import Array, operators
from onnxtop.profiler.model.shapes.facts import Fact

# Only these take part in arithmetic on shapes. Evaluating others would be wasted time.
EVALUATED = operators(
    """Abs Add And Cast CastLike Ceil Clip Concat ConstantOfShape Div Equal Expand Flatten Floor
    Gather Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul Neg Not Or Pow Range Reciprocal
    ReduceMax ReduceMin ReduceProd ReduceSum Reshape Round ScatterND Slice Split Sqrt Squeeze Sub
    Tile Transpose Unsqueeze Where"""
)


def evaluate(
    node: onnx.NodeProto, opset: int, data: dict[str, Array], inferred: Sequence[Fact]
) -> list[Array]:
    """The node's results, in their inferred types and shapes. Empty if it cannot be computed."""
    from onnx.reference import ReferenceEvaluator  # slow to import, and often not needed

    graph = onnx.helper.make_graph(
        [node],
        "step",
        [onnx.ValueInfoProto(name=name) for name in data],
        [onnx.ValueInfoProto(name=name) for name in node.output],
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            arrays = ReferenceEvaluator(graph, opsets={"": opset}).run(None, data)
        return [
            np.asarray(array, fact.dtype).reshape(fact.shape or ())
            for array, fact in zip(arrays, inferred, strict=True)
        ]
    except Exception:  # the reference code raises anything; only the values are lost
        return []
