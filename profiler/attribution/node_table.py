"""The nodes that have been seen to execute, each with a number that lasts for the whole run."""

from collections.abc import Container
from pathlib import Path

import msgspec

from onnxtop.profiler.backends.provider import CPU_PROVIDER
from onnxtop.profiler.frame import Node
from onnxtop.profiler.model.cost.executed import describe_nodes
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.ort.node_profile import NodeEvent, ProfiledRun
from onnxtop.profiler.protocol.messages import NO_NODE, Call, TracedNode, TracedRun


class NodeTable:
    def __init__(
        self,
        model: Model | None,
        optimised: Path | None,
        *,
        on_gpu: bool,
        padded: Container[str] = (),
    ) -> None:
        """`padded` are operators that work on only a part of their tensors.

        With no `model`, nodes have only what the profile tells.
        """
        self._padded = padded
        self._model, self._optimised, self._on_gpu = model, optimised, on_gpu
        self._numbers: dict[tuple[int, str, str, str], int] = {}
        self._nodes: list[Node] = []
        self._sizes: list[tuple[str, str]] = []
        self._host_ns: dict[int, int] = {}
        self._varying: set[int] = set()
        self._changed = False

    def __len__(self) -> int:
        return len(self._nodes)

    @property
    def shapes_vary(self) -> bool:
        return bool(self._varying)

    def stays_on_cpu(self, number: int) -> bool:
        return self._on_gpu and self._nodes[number].provider == CPU_PROVIDER

    def launches_nothing(self, number: int) -> bool:
        """Whether the node stays on the CPU, or has no element to compute."""
        outputs = self._nodes[number].outputs
        return self.stays_on_cpu(number) or (bool(outputs) and all(t.is_empty for t in outputs))

    def observe(self, run: ProfiledRun) -> list[int]:
        """The number of each of the run's nodes."""
        numbers: dict[NodeEvent | None, int] = {None: NO_NODE}
        self._host_ns = {}
        for event in run.nodes:
            number = numbers[event] = self._number(event, numbers.get(event.parent, NO_NODE))
            self._host_ns[number] = self._host_ns.get(number, 0) + event.own_ns
        return [numbers[event] for event in run.nodes]

    def host_run(self, run: ProfiledRun) -> TracedRun:
        """A run on the CPU, where the profile has the nodes' real times."""
        calls = [
            Call(number, event.start_ns - run.start_ns, event.own_ns)
            for number, event in zip(self.observe(run), run.nodes, strict=True)
        ]
        return TracedRun(run.start_ns, run.duration_ns, calls)

    def add(self, node: Node) -> int:
        """The number of an instruction of a compiled program, which the profile does not show."""
        assert node.compiled
        key = (NO_NODE, node.name, node.op_type, node.compiled.line.name)
        if key not in self._numbers:
            self._numbers[key] = len(self._nodes)
            self._nodes.append(node)
            self._sizes.append(("", ""))
            self._changed = True
        return self._numbers[key]

    def news(self) -> list[TracedNode] | None:
        """The whole table, if it has changed since the last call."""
        if not self._changed:
            return None
        self._changed = False
        model, nodes = self._model, self._nodes
        described = describe_nodes(nodes, self._optimised, model) if model else nodes
        return [self._traced(number, node) for number, node in enumerate(described)]

    def _number(self, event: NodeEvent, parent: int) -> int:
        arguments = event.arguments
        # A name identifies a node from one session to the next; an index does not. Only nodes
        # with no name share one, and the runtime has put their index into it.
        key = (parent, event.name, arguments.op_name, arguments.provider)
        sizes = (arguments.activation_size, arguments.output_size)
        if (number := self._numbers.get(key)) is None:
            number = self._numbers[key] = len(self._nodes)
            self._nodes.append(event.node())
            self._sizes.append(sizes)
            self._changed = True
        elif sizes != self._sizes[number] and number not in self._varying:
            self._varying.add(number)
            if _has_empty_tensor(self._nodes[number]):  # as the first turn of a Loop may have
                self._nodes[number] = event.node()
            self._changed = True
        return number

    def _traced(self, number: int, node: Node) -> TracedNode:
        # Work that is counted from one call's shapes would not fit the time.
        if number in self._varying or node.op_type in self._padded:
            node = msgspec.structs.replace(node, flops=None, bytes_moved=None)
        if not self.stays_on_cpu(number):
            return TracedNode(node)
        host_ns = self._host_ns.get(number)
        return TracedNode(node, on_cpu=True, host_ms=None if host_ns is None else host_ns / 1e6)


def _has_empty_tensor(node: Node) -> bool:
    return any(tensor.is_empty for tensor in (*node.inputs, *node.outputs))
