"""The graph as one flat list of steps in dependency order, with subgraphs and functions inlined."""

import contextlib
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import onnx
import onnx.inliner
from onnx import GraphProto, NodeProto, TensorProto

from onnxtop.profiler.model.graph.protos import (
    attributes,
    constant_of,
    in_dependency_order,
    outline,
    sparse_constants,
    subgraphs,
)

# Steps that carry values across the edge of a subgraph. No ONNX operator has such a name.
ENTER = "<enter>"
"""Carries a loop's state into its body, as the first iteration sees it."""
ITERATION = "<iteration>"
"""Leads from a loop's trip count to its counter."""
ELEMENT = "<element>"
"""Leads from a scanned tensor or a mapped sequence to one element of it."""
MERGE = "<merge>"
"""Leads from the results of an If's branches to its own."""

MAX_HOPS = 8
"""How far back a pattern of steps is looked for."""

_Scope = ChainMap[str, str]


@dataclass(frozen=True, eq=False)
class Step:
    """One node of the flat graph, or one passage of a value across the edge of a subgraph."""

    op: str
    inputs: tuple[str, ...]
    """The names of the values that it reads, which are unique in the flat graph.

    An absent optional input is the empty string.
    """
    outputs: tuple[str, ...]
    node: NodeProto
    in_branch: bool
    """Whether it is in a branch of an If, and so may never run."""

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return attributes(self.node)

    @property
    def label(self) -> str:
        """How a message to the user names it."""
        return f"{self.op} {self.node.name!r}" if self.node.name else f"an unnamed {self.op}"

    def input(self, slot: int) -> str:
        """The name of the value in a slot, or the empty string if there is none."""
        return self.inputs[slot] if slot < len(self.inputs) else ""


class FlatGraph:
    """A model's steps in dependency order, and which of them make and read each value.

    A value keeps its name from the model, unless another subgraph has already used it.
    """

    def __init__(self, model: onnx.ModelProto) -> None:
        if model.functions:
            with contextlib.suppress(Exception):  # then they stay as operators of unknown effect
                model = onnx.inliner.inline_local_functions(model)
        self.steps: list[Step] = []
        self.constants: dict[str, TensorProto] = {}
        """A sparse one has its type and shape, and no data."""
        self.declared: dict[str, onnx.TypeProto] = {}
        self.producer: dict[str, Step] = {}
        self._consumers: defaultdict[str, list[tuple[Step, int]]] = defaultdict(list)
        self._names: set[str] = set()
        scope: _Scope = ChainMap()
        self._define((value.name for value in model.graph.input), scope)
        self.outputs = frozenset(self._add_graph(model.graph, scope, in_branch=False))

    def consumers(self, name: str) -> Sequence[tuple[Step, int]]:
        """The steps that read a value, each with the slot that it arrives in."""
        return self._consumers.get(name, ())

    def behind(self, name: str, skipped: Sequence[str]) -> Step | None:
        """The step that makes a value, looking through the first input of the skipped ones."""
        for _ in range(MAX_HOPS):
            step = self.producer.get(name)
            if step is None or step.op not in skipped:
                return step
            name = step.input(0)
        return None

    def sources(self, step: Step) -> list[str]:
        """Every value that a step depends on, the nearest first."""
        found = list(dict.fromkeys(filter(None, step.inputs)))
        seen = set(found)
        for name in found:  # grows as it goes
            for earlier in self.producer[name].inputs if name in self.producer else ():
                if earlier and earlier not in seen:
                    seen.add(earlier)
                    found.append(earlier)
        return found

    def _add_graph(self, graph: GraphProto, scope: _Scope, in_branch: bool) -> list[str]:
        sparse = {name: outline(tensor) for name, tensor in sparse_constants(graph)}
        for name, tensor in ({t.name: t for t in graph.initializer} | sparse).items():
            if name not in scope.maps[0]:
                self._define([name], scope)
            self.constants[scope.get(name, "")] = tensor
        for node in in_dependency_order(graph):
            if sparse.keys().isdisjoint(node.output):
                self._add_node(node, scope, in_branch)
        for value in (*graph.value_info, *graph.output):
            self.declared[scope.get(value.name, value.name)] = value.type
        return [scope.get(value.name, value.name) for value in graph.output]

    def _add_node(self, node: NodeProto, scope: _Scope, in_branch: bool) -> None:
        inputs = tuple(scope.get(name, name) for name in node.input)
        results = [self._add_body(node, body, inputs, scope, in_branch) for body in subgraphs(node)]
        outputs = self._define(node.output, scope)
        if node.op_type == "Constant" and outputs and (tensor := constant_of(node)) is not None:
            self.constants[outputs[0]] = tensor
        elif node.op_type == "If":
            self._add(Step("If", inputs, (), node, in_branch))
            for output, *branches in zip(outputs, *results, strict=False):
                self._add(Step(MERGE, tuple(branches), (output,), node, in_branch))
        else:
            self._add(Step(node.op_type, inputs, outputs, node, in_branch))

    def _add_body(
        self,
        node: NodeProto,
        body: GraphProto,
        given: Sequence[str],
        outer: _Scope,
        in_branch: bool,
    ) -> list[str]:
        scope = outer.new_child()
        names = self._define((value.name for value in body.input), scope)
        for name, value in zip(names, body.input, strict=True):
            self.declared[name] = value.type
        for op, source, name in zip(_entry_ops(node), given, names, strict=False):
            self._add(Step(op, (source,), (name,), node, in_branch))
        return self._add_graph(body, scope, in_branch or node.op_type == "If")

    def _add(self, step: Step) -> None:
        self.steps.append(step)
        self.producer.update((name, step) for name in step.outputs if name)
        for slot, name in enumerate(step.inputs):
            if name:
                self._consumers[name].append((step, slot))

    def _define(self, names: Iterable[str], scope: _Scope) -> tuple[str, ...]:
        defined = []
        for name in names:
            unique = f"{name}#{len(self._names)}" if name in self._names else name
            if name:
                self._names.add(unique)
                scope[name] = unique
            defined.append(unique)
        return tuple(defined)


def _entry_ops(node: NodeProto) -> list[str]:
    """How each input of a node reaches the input of its body that has the same position."""
    count = len(node.input)
    match node.op_type:
        case "Loop":
            return [ITERATION] + [ENTER] * (count - 1)
        case "Scan":
            scanned = min(count, attributes(node).get("num_scan_inputs", 0))
            return [ENTER] * (count - scanned) + [ELEMENT] * scanned
        case "SequenceMap":
            return [ELEMENT] * count
    return []
