"""Working out every tensor's shape from those of the inputs, without running the model.

ONNX's own inference loses track at the first shape that the graph computes. Here it is applied a
step at a time, and small tensors are evaluated on the way, so computed shapes are known too.
So is the branch that an If takes, where its condition comes of shapes and of small inputs.
"""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence

import onnx
from onnx import TensorProto, numpy_helper, shape_inference

from onnxtop.profiler.model.graph.flat_graph import MERGE, Step
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.protos import opsets, subgraphs
from onnxtop.profiler.model.graph.weights import read_tensor
from onnxtop.profiler.model.shapes import rules
from onnxtop.profiler.model.shapes.branches import Branches
from onnxtop.profiler.model.shapes.evaluation import EVALUATED, evaluate
from onnxtop.profiler.model.shapes.facts import MAX_TRACKED, UNKNOWN, Fact, Facts
from onnxtop.profiler.model.shapes.needs import mismatches

_MAX_STORED: dict[int, int] = {
    TensorProto.FLOAT: 8,  # scales: larger tensors are weights, whose values decide no shape
    TensorProto.INT64: 1024,  # offsets, which bound the indices that they are added to
}

_Outcome = Sequence[Fact] | None
"""The facts of a step's outputs, or None where its inputs do not fit together."""


class ShapeInference:
    """Works out the facts of a model's values from those of its inputs.

    It remembers what it has worked out, so repeated layers and repeated calls cost little.
    """

    def __init__(self, model: Model) -> None:
        self.branches = Branches(model.flat_graph)
        self._model = model
        self._opsets = opsets(model.proto)
        self._constants = {
            name: self._constant(t) for name, t in model.flat_graph.constants.items()
        }
        self._outcomes: dict[object, _Outcome] = {}

    def facts(self, inputs: Mapping[str, Fact], dims: Mapping[str, int]) -> Facts:
        """Work out all that follows from the inputs.

        `dims` sizes the shapes that the model declares.
        """
        facts = Facts()
        for _ in self.conflicts(inputs, dims, facts):
            pass
        return facts

    def conflicts(
        self, inputs: Mapping[str, Fact], dims: Mapping[str, int], facts: Facts
    ) -> Iterator[int]:
        """Fill in `facts`, yielding on the way the index of each step whose inputs do not fit.

        A step that may never run need not fit.
        """
        flat_graph = self._model.flat_graph
        facts.update(self._constants)
        facts.update(inputs)
        for index, step in enumerate(flat_graph.steps):
            outcome = self._outcome(step, facts)
            fits = outcome is not None and not rules.counts_past_table(step, flat_graph, facts)
            if not fits and self.branches.is_certain(step, facts):
                yield index
            facts.update(pair for pair in zip(step.outputs, outcome or (), strict=False) if pair[0])
            for name in step.outputs:
                if facts[name].dims is None and name in flat_graph.declared:
                    facts[name] = _from_declaration(facts[name], flat_graph.declared[name], dims)

    def _constant(self, tensor: TensorProto) -> Fact:
        limit = _MAX_STORED.get(tensor.data_type, MAX_TRACKED)
        if math.prod(tensor.dims) <= limit:
            with contextlib.suppress(ValueError, TypeError, KeyError):  # the runtime will object
                return Fact.of(read_tensor(tensor, self._model.path.parent), limit)
        return Fact.tensor(tensor.data_type, tensor.dims)

    def _outcome(self, step: Step, facts: Facts) -> _Outcome:
        if step.op == MERGE and (taken := self.branches.taken_result(step, facts)):
            return [facts[taken]]
        if mismatches(step, given := [facts[name] for name in step.inputs]):
            return None
        if (known := rules.known_outputs(step, given)) is not None:
            return known
        if subgraphs(step.node) or not all(
            fact.is_typed for name, fact in zip(step.inputs, given, strict=True) if name
        ):
            return ()
        key = (
            step.op,
            step.node.domain,
            tuple(attribute.SerializeToString() for attribute in step.node.attribute),
            tuple(fact.key for fact in given),
            len(step.outputs),
        )
        if key not in self._outcomes:
            self._outcomes[key] = self._infer(step, rules.standard_inputs(step, given))
        return self._outcomes[key]

    def _infer(self, step: Step, given: list[Fact]) -> _Outcome:
        node, opset = rules.standard_node(step, self._opsets)
        facts = {name: fact for name, fact in zip(node.input, given, strict=False) if name}
        try:
            schema = onnx.defs.get_schema(node.op_type, opset, node.domain)
            types = shape_inference.infer_node_outputs(
                schema,
                node,
                {name: fact.type for name, fact in facts.items()},
                {
                    n: numpy_helper.from_array(f.data)
                    for n, f in facts.items()
                    if f.data is not None
                },
                opset_imports=[onnx.helper.make_opsetid(node.domain, opset)],
            )
        except shape_inference.InferenceError:
            return None
        except Exception:  # an unknown or invalid operator, which is the runtime's to report
            return ()
        results = [Fact(types[name]) if name in types else UNKNOWN for name in node.output]
        if not rules.fits(step, given, results):
            return None
        data = {name: fact.data for name, fact in facts.items() if fact.data is not None}
        small = all(fact.size is not None and fact.size <= MAX_TRACKED for fact in results)
        if node.op_type in EVALUATED and small and len(data) == len(facts):
            return [Fact.of(array) for array in evaluate(node, opset, data, results)] or results
        return results


def _from_declaration(inferred: Fact, declared: onnx.TypeProto, sizes: Mapping[str, int]) -> Fact:
    tensor = declared.tensor_type
    if not tensor.HasField("shape"):
        return inferred if inferred.is_typed else Fact(declared)
    dims = [
        dim.dim_value if dim.dim_value > 0 else sizes.get(dim.dim_param) for dim in tensor.shape.dim
    ]
    return Fact.tensor(tensor.elem_type, dims)
