"""Finding the value that leaves fp16's range, which a provider that computes in fp32 would hide.

The fp32 model runs on the CPU with fp16's range forced on it. So an overflow counts by what it does
to the outputs: a masked score may well become minus infinity.
"""

import bisect
import functools
from collections.abc import Collection, Iterator

import numpy as np
from onnx import GraphProto, TensorProto

from onnxtop.profiler.accuracy.outputs import FP16_MAX, Outputs, check_outputs
from onnxtop.profiler.model.fp16.converter import FP16_SUFFIX
from onnxtop.profiler.model.graph.protos import (
    all_graphs,
    all_nodes,
    constant_of,
    in_dependency_order,
    subgraphs,
)
from onnxtop.profiler.model.graph.weights import read_tensor
from onnxtop.profiler.runner.verifying.edits import limit_to_fp16
from onnxtop.profiler.runner.verifying.side import Side, SideError


def find_overflow(original: Side, converted: GraphProto, tolerance: float) -> str | None:
    """The name of the first node or input whose overflow ruins the outputs."""
    in_fp16 = _values_in_fp16(converted)
    # The conversion clamps constants, and a fused kernel keeps what is inside it in fp32.
    clamped = [name for name in _huge_constants(original) if name in in_fp16]
    inputs = {name: name for name in original.model.inputs}
    makers = inputs | {n: by for n, by in _makers(original.graph) if n in original.surviving_values}
    values = [name for name in makers if name in in_fp16]

    def run(count: int) -> Outputs:
        edit = functools.partial(limit_to_fp16, clamped=clamped, overflowing=values[:count])
        return {str(place): output for place, output in enumerate(original.run(edit).values())}

    def ruins(count: int) -> bool:
        try:
            return not all(check.passed for check in check_outputs(sound, run(count), tolerance))
        except SideError:  # an infinity became a size or an index
            return True

    sound = run(0)
    if not ruins(len(values)):
        return None
    return makers[values[bisect.bisect_left(range(1, len(values)), True, key=ruins)]]


def _values_in_fp16(converted: GraphProto) -> Collection[str]:
    """The values of the original graph that the converted one has in fp16."""
    names = {name for node in all_nodes(converted) for name in (*node.input, *node.output)}
    return {name.removesuffix(FP16_SUFFIX) for name in names if name.endswith(FP16_SUFFIX)}


def _huge_constants(side: Side) -> Iterator[str]:
    for graph in all_graphs(side.graph):
        constants = {tensor.name: tensor for tensor in graph.initializer}
        for node in graph.node:
            if node.op_type.startswith("Constant") and (tensor := constant_of(node)) is not None:
                constants[node.output[0]] = tensor
        for name, tensor in constants.items():
            if tensor.data_type == TensorProto.FLOAT:
                values = read_tensor(tensor, side.model.path.parent)
                if (np.abs(values[np.isfinite(values)]) > FP16_MAX).any():
                    yield name


def _makers(graph: GraphProto) -> Iterator[tuple[str, str]]:
    """Each computed value in order of execution, with its node's name or else its own."""
    for node in in_dependency_order(graph):
        for body in subgraphs(node):
            yield from _makers(body)
        yield from ((name, node.name or name) for name in node.output)
