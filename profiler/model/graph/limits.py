"""The limits on a graph. They hold for the graph that a runtime sees, with its functions inlined.

A function that calls another twice doubles it, so a small file can stand for a vast graph. That
is counted here without being built.
"""

from collections.abc import Iterable
from typing import NamedTuple

import onnx
from onnx import AttributeProto, NodeProto

from onnxtop.profiler.model.graph.lazy_reader import MAX_NESTING, TooComplexError
from onnxtop.profiler.model.graph.protos import plain_domain, subgraphs

MAX_NODES = 500_000
MAX_CALL_DEPTH = 100
MAX_FILE_BYTES = 2**31
"""The largest model file, by protobuf's own limit.

Larger models keep their weights in other files.
"""

_TOO_DEEP = f"functions that call each other in a circle, or more than {MAX_CALL_DEPTH} deep"


class _Size(NamedTuple):
    """What some nodes amount to, once inlined."""

    nodes: int = 0
    copied_bytes: int = 0
    """The bytes of the functions' bodies, once for each call."""
    graph_uses: int = 0
    """How often they use a graph that was passed to the function around them."""
    nesting: int = 0
    call_depth: int = 0


def refuse_past_limits(model: onnx.ModelProto) -> None:
    """Raise `TooComplexError`, which says what the model has too much of."""
    _Counter(model).size_of(model.graph.node, depth=0)


class _Counter:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._functions = {(plain_domain(f.domain), f.name, f.overload): f for f in model.functions}
        self._bodies: dict[tuple[str, str, str], _Size] = {}
        self._inlined = " once its functions are inlined" if model.functions else ""

    def size_of(self, nodes: Iterable[NodeProto], depth: int) -> _Size:
        """`depth` is the number of calls and subgraphs that lie around the nodes."""
        if depth > MAX_CALL_DEPTH + MAX_NESTING:
            raise TooComplexError(_TOO_DEEP)
        count = copied_bytes = graph_uses = nesting = call_depth = 0
        for node in nodes:
            size = self._node(node, depth)
            count += size.nodes
            copied_bytes += size.copied_bytes
            graph_uses += size.graph_uses
            nesting, call_depth = max(nesting, size.nesting), max(call_depth, size.call_depth)
        return self._checked(_Size(count, copied_bytes, graph_uses, nesting, call_depth))

    def _node(self, node: NodeProto, depth: int) -> _Size:
        key = (plain_domain(node.domain), node.op_type, node.overload)
        function, graphs = self._functions.get(key), subgraphs(node)
        if function is None and not graphs:
            return _Size(nodes=1)
        if function is not None:  # the defaults of its attributes
            graphs += [a.g for a in function.attribute_proto if a.type == AttributeProto.GRAPH]
        inner = self.size_of((each for graph in graphs for each in graph.node), depth + 1)
        passed_on = sum(a.type == a.GRAPH and bool(a.ref_attr_name) for a in node.attribute)
        graph_uses = inner.graph_uses + passed_on
        if function is None:
            return inner._replace(
                nodes=inner.nodes + 1, graph_uses=graph_uses, nesting=inner.nesting + 1
            )
        if key not in self._bodies:
            body = self.size_of(function.node, depth + 1)
            self._bodies[key] = body._replace(copied_bytes=body.copied_bytes + function.ByteSize())
        body = self._bodies[key]
        return _Size(
            max(1, body.nodes + body.graph_uses * inner.nodes),  # even an empty call costs time
            body.copied_bytes + body.graph_uses * inner.copied_bytes,
            body.graph_uses * graph_uses,
            body.nesting + inner.nesting,
            1 + body.call_depth + inner.call_depth,
        )

    def _checked(self, size: _Size) -> _Size:
        if size.nodes > MAX_NODES:
            raise TooComplexError(f"more than {MAX_NODES:,} nodes{self._inlined}")
        if size.copied_bytes > MAX_FILE_BYTES:
            raise TooComplexError(f"more than {MAX_FILE_BYTES >> 30} GiB of nodes{self._inlined}")
        if size.nesting > MAX_NESTING:
            raise TooComplexError(f"graphs nested more than {MAX_NESTING} deep")
        if size.call_depth > MAX_CALL_DEPTH:
            raise TooComplexError(_TOO_DEEP)
        return size
