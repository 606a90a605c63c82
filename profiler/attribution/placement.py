"""What a GPU provider has left to the CPU, by ONNX Runtime's profile."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence

from onnxtop.profiler.backends.provider import CPU_PROVIDER
from onnxtop.profiler.frame import Node, Placement
from onnxtop.profiler.ort.node_profile import NodeEvent, ProfiledRun

_LONGEST_SHAPE = 64


def placement_of(label: str, runs: Sequence[ProfiledRun]) -> tuple[Placement, list[Node]]:
    """The placement under the provider of that label, and the nodes that it counts."""
    events = {_identity(event): event for run in runs for event in run.nodes}
    on_cpu = {key: e.node() for key, e in events.items() if e.arguments.provider == CPU_PROVIDER}
    is_idle = bool(events) and all(
        key in on_cpu or event.arguments.op_name.startswith("Memcpy")
        for key, event in events.items()
    )
    working = {key: node for key, node in on_cpu.items() if is_idle or not _computes_shapes(node)}
    placement = Placement(
        label,
        dict(Counter(node.op_type for node in working.values()).most_common()),
        statistics.median_low(
            sum(event.own_ns for event in run.nodes if _identity(event) in working) / 1e6
            for run in runs
        ),
        took_nothing=is_idle,
    )
    return placement, list(working.values())


def _identity(event: NodeEvent) -> tuple[str, str, str]:
    return event.name, event.arguments.op_name, event.arguments.provider


def _computes_shapes(node: Node) -> bool:
    """Whether it handles only scalars and short lists, which stay on the CPU on purpose."""
    shapes = [tensor.shape for tensor in (*node.inputs, *node.outputs)]
    is_small = all(len(shape) <= 1 and math.prod(shape) <= _LONGEST_SHAPE for shape in shapes)
    return bool(node.outputs) and is_small
