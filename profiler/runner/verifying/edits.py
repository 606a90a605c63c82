"""Changes to a copy of a graph, which show what a plain run of it does not."""

from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np
from onnx import GraphProto, NodeProto, ValueInfoProto, helper, numpy_helper

from onnxtop.profiler.accuracy.outputs import FP16_MAX
from onnxtop.profiler.accuracy.tolerance import quantises
from onnxtop.profiler.model.graph.protos import all_graphs, in_dependency_order

NUDGE = 1e-3
"""As much as fp16 or TF32 rounds a value by."""

# fp32 overflows at 2**128 and fp16 at 2**16. Scaling by a power of two changes no other value.
_LIMITS = {"up": 2.0**112, "down": 2.0**-112, "lowest": -FP16_MAX, "highest": FP16_MAX}
_PREFIX = "onnxtop/"


def expose(graph: GraphProto, names: Iterable[str]) -> None:
    """Make these values outputs."""
    outputs = {output.name for output in graph.output}
    graph.output.extend(ValueInfoProto(name=name) for name in names if name not in outputs)


def limit_to_fp16(
    graph: GraphProto, clamped: Collection[str], overflowing: Collection[str]
) -> None:
    """Give fp32 values the range of fp16, but not its rounding.

    Beyond that range, some become the largest finite number and the others infinite.
    """
    steps = dict.fromkeys(overflowing, (("Mul", "up"), ("Mul", "down")))
    steps |= dict.fromkeys(clamped, (("Max", "lowest"), ("Min", "highest")))

    def limited(name: str) -> str:
        return f"{_PREFIX}limited/{name}" if name in steps else name

    def limiters(names: Iterable[str]) -> list[NodeProto]:
        nodes = []
        for name in filter(steps.__contains__, dict.fromkeys(names)):
            (first, by), (second, then_by), between = *steps[name], f"{_PREFIX}limiting/{name}"
            nodes.append(helper.make_node(first, [name, _PREFIX + by], [between]))
            nodes.append(helper.make_node(second, [between, _PREFIX + then_by], [limited(name)]))
        return nodes

    def with_limiters(node: NodeProto) -> list[NodeProto]:
        node.input[:] = map(limited, list(node.input))
        return [node, *limiters(node.output)]

    for each in reversed(list(all_graphs(graph))):
        given = [*(value.name for value in each.input), *(t.name for t in each.initializer)]
        _rewrite(each, with_limiters, first=limiters(given))
        for output in each.output:
            output.name = limited(output.name)
    graph.initializer.extend(
        numpy_helper.from_array(np.array(value, np.float32), _PREFIX + name)
        for name, value in _LIMITS.items()
    )


def nudge_quantisers(graph: GraphProto) -> None:
    """Move each computed value a little before it is quantised, so that near ties may flip."""
    graphs = list(all_graphs(graph))
    weights = {tensor.name for each in graphs for tensor in each.initializer}

    def with_nudge(node: NodeProto) -> list[NodeProto]:
        if not quantises(node) or (value := node.input[0]) in weights:
            return [node]
        factor, nudged = (f"{_PREFIX}{part}/{node.output[0]}" for part in ("factor", "nudged"))
        node.input[0] = nudged
        return [
            helper.make_node(
                "RandomUniformLike", [value], [factor], low=1 - NUDGE, high=1 + NUDGE, seed=1.0
            ),
            helper.make_node("Mul", [value, factor], [nudged]),
            node,
        ]

    for each in reversed(graphs):
        _rewrite(each, with_nudge)


def _rewrite(
    graph: GraphProto,
    replacement: Callable[[NodeProto], list[NodeProto]],
    first: Sequence[NodeProto] = (),
) -> None:
    """Replace each node. That copies them, so inner graphs must be rewritten before outer ones."""
    nodes = [*first, *(new for node in in_dependency_order(graph) for new in replacement(node))]
    count = len(graph.node)
    graph.node.extend(nodes)
    del graph.node[:count]
