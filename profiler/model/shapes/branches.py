"""Which branches of a model's Ifs are taken, as far as their conditions are known."""

from collections import defaultdict

from onnx import AttributeProto

from onnxtop.profiler.model.graph.flat_graph import FlatGraph, Step
from onnxtop.profiler.model.graph.protos import all_nodes
from onnxtop.profiler.model.shapes.facts import Facts


class Branches:
    """The conditions under which each step runs."""

    def __init__(self, flat_graph: FlatGraph) -> None:
        # By the id of a node, which its step keeps alive: messages cannot be hashed.
        known = {id(step.node) for step in flat_graph.steps if step.in_branch}
        self._guards: defaultdict[int, list[tuple[str, bool]]] = defaultdict(list)
        self._conditions: dict[int, str] = {}
        for step in flat_graph.steps:
            if step.op != "If":
                continue
            self._conditions[id(step.node)] = step.input(0)
            for branch, when in _branches(step):
                for node in known.intersection(map(id, all_nodes(branch.g))):
                    self._guards[node].append((step.input(0), when))

    def is_certain(self, step: Step, facts: Facts) -> bool:
        """Whether a step is sure to run: it is in no branch, or only in some that are taken."""
        guards = self._guards.get(id(step.node), ())
        return all(_truth(condition, facts) is when for condition, when in guards)

    def taken_result(self, merge: Step, facts: Facts) -> str | None:
        """The value that an If's result is a copy of, or None if its condition is not known."""
        truth = _truth(self._conditions[id(merge.node)], facts)
        results = zip(_branches(merge), merge.inputs, strict=False)
        return next((name for (_, when), name in results if when is truth), None)


def _branches(step: Step) -> list[tuple[AttributeProto, bool]]:
    """Each branch of an If, with the condition's value that takes it."""
    graphs = (each for each in step.node.attribute if each.type == AttributeProto.GRAPH)
    return [(graph, graph.name == "then_branch") for graph in graphs]


def _truth(name: str, facts: Facts) -> bool | None:
    data = facts[name].data
    return None if data is None or data.size != 1 else bool(data.item())
