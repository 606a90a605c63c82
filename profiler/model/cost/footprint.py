"""What a model's own graph holds in memory: its weights, and its nodes' tensors."""

from collections.abc import Iterable, Iterator

from onnxtop.profiler.frame import Node, Tensor
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.protos import type_name
from onnxtop.profiler.model.inputs.making import Inputs, infer_shapes
from onnxtop.profiler.model.shapes.branches import Branches
from onnxtop.profiler.units import byte_size


def weight_bytes(model: Model) -> int:
    constants = model.flat_graph.constants.values()
    return sum(byte_size(type_name(each.data_type), each.dims) for each in constants)


def graph_nodes(model: Model, inputs: Inputs) -> Iterator[Node]:
    """The model's own nodes, with those of their tensors whose shapes follow from the inputs."""
    graph, facts = model.flat_graph, infer_shapes(model, inputs)
    branches, stored = Branches(graph), {"", *graph.constants}

    def tensors(names: Iterable[str]) -> tuple[Tensor, ...]:
        known = ((name, facts[name].shape) for name in names if name not in stored)
        return tuple(Tensor(facts[n].dtype, shape, n) for n, shape in known if shape is not None)

    for step in graph.steps:
        if stored.issuperset(step.inputs):  # it is folded into a weight
            stored.update(step.outputs)
        elif step.op == step.node.op_type and branches.is_certain(step, facts):
            yield Node(step.node.name, step.op, "", tensors(step.inputs), tensors(step.outputs))
