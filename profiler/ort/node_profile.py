"""Reading the profile that ONNX Runtime writes: which nodes each run executed, and when."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated

import msgspec

from onnxtop.profiler.frame import Allocator, Node, Tensor

_EVENT_START = b'\n{"cat" :'
_NAME = re.compile(rb'"name" :"(.*)","args" :', re.DOTALL)
_NODE_SUFFIX = "_kernel_time"
_GRAPH_EVENT = "SequentialExecutor::Execute"
_RUN_EVENT = "model_run"
_DTYPES = {"float": "float32", "double": "float64"}
_DAMAGE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]


class _Arguments(msgspec.Struct, gc=False):
    op_name: str = ""
    provider: str = ""
    activation_size: str = ""
    output_size: str = ""
    input_type_shape: msgspec.Raw = msgspec.Raw(b"[]")
    output_type_shape: msgspec.Raw = msgspec.Raw(b"[]")
    # Of the node's arena once it has run, from ONNX Runtime 1.28.
    mem_bytes_in_use: str = ""
    mem_bytes_requested_in_use: str = ""
    mem_requested_in_use_delta: str = ""
    mem_in_use_peak: str = ""
    mem_arena_held: str = ""


class _Event(msgspec.Struct, gc=False):
    name: str
    ts: _Count = 0
    dur: _Count = 0
    tid: int = 0
    args: _Arguments = msgspec.field(default_factory=_Arguments)


_decode_events = msgspec.json.Decoder(list[_Event], strict=False).decode
_decode_event = msgspec.json.Decoder(_Event).decode
_decode_shapes = msgspec.json.Decoder(list[dict[str, tuple[_Count, ...]]]).decode


@dataclass(slots=True, eq=False)
class NodeEvent:
    """One execution of a node. Times are host times, in nanoseconds since the epoch."""

    name: str
    start_ns: int
    end_ns: int
    own_ns: int
    """Without the subgraphs that it ran."""
    arguments: _Arguments
    parent: "NodeEvent | None" = None
    """The Loop, If or Scan that ran it."""

    def tensors(self) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
        """Its inputs and its outputs."""
        return _tensors(self.arguments.input_type_shape), _tensors(self.arguments.output_type_shape)

    def node(self) -> Node:
        return Node(self.name, self.arguments.op_name, self.arguments.provider, *self.tensors())


@dataclass(frozen=True)
class ProfiledRun:
    """One run, as ONNX Runtime's profile has it."""

    start_ns: int
    duration_ns: int
    nodes: list[NodeEvent]
    """In the order in which they started."""
    thread: int = 0


@dataclass
class _Unfinished:
    """The events that a thread has written since its last run ended."""

    nodes: list[NodeEvent] = field(default_factory=list)
    orphans: list[NodeEvent] = field(default_factory=list)
    graphs: list[tuple[int, int]] = field(default_factory=list)


def parse_profile(text: bytes, origin_ns: int = 0) -> list[ProfiledRun]:
    """The runs in a profile.

    Events are written as they end, so each comes after all that it contains. Runs that overlap are
    on different threads. A thread that ends no run is one of a pool, which serves the next to end.
    """
    events = list(_events(text))
    callers = {event.tid for event in events if event.name == _RUN_EVENT}
    runs: list[ProfiledRun] = []
    threads: defaultdict[int | None, _Unfinished] = defaultdict(_Unfinished)
    for event in events:
        start_ns, duration_ns = origin_ns + event.ts * 1000, event.dur * 1000
        own = threads[event.tid if event.tid in callers else None]
        if event.args.op_name and event.name.endswith(_NODE_SUFFIX):
            name = event.name.removesuffix(_NODE_SUFFIX)
            node = NodeEvent(name, start_ns, start_ns + duration_ns, duration_ns, event.args)
            _adopt(node, own.graphs, own.orphans)
            own.orphans.append(node)
            own.nodes.append(node)
        elif event.name == _GRAPH_EVENT:
            own.graphs.append((start_ns, duration_ns))
        elif event.name == _RUN_EVENT:
            nodes = threads.pop(event.tid).nodes + threads.pop(None, _Unfinished()).nodes
            nodes.sort(key=lambda node: (node.start_ns, -node.end_ns))
            runs.append(ProfiledRun(start_ns, duration_ns, nodes, event.tid))
    return runs


def allocator_in(runs: Iterable[ProfiledRun], provider: str) -> Allocator | None:
    """The arena of a provider's nodes, in runs that start with the session's first."""
    events = (node.arguments for run in runs for node in run.nodes)
    told = [each for each in events if each.provider == provider and each.mem_arena_held]
    if not told:
        return None
    fullest = max(told, key=lambda each: int(each.mem_bytes_requested_in_use))
    # The arena's own peak has the workspaces, but also counts each block as it rounded it up.
    workspace = int(told[-1].mem_in_use_peak) - max(int(each.mem_bytes_in_use) for each in told)
    return Allocator(
        loaded_bytes=int(told[0].mem_bytes_requested_in_use)
        - int(told[0].mem_requested_in_use_delta),
        peak_bytes=int(fullest.mem_bytes_requested_in_use) + max(workspace, 0),
        held_bytes=int(told[-1].mem_arena_held),
    )


def _adopt(node: NodeEvent, graphs: list[tuple[int, int]], orphans: list[NodeEvent]) -> None:
    """If `node` ran subgraphs, make it the parent of their nodes and take out their time."""
    while graphs and graphs[-1][0] >= node.start_ns:
        start_ns, duration_ns = graphs.pop()
        node.own_ns = max(0, node.own_ns - duration_ns)
        while orphans and orphans[-1].start_ns >= start_ns:
            orphans.pop().parent = node


def _events(text: bytes) -> Iterable[_Event]:
    """All the events or, where the JSON is broken, those that can be read from their own lines."""
    try:
        return _decode_events(text)
    except _DAMAGE:
        pieces = (b'{"cat" :' + piece.rstrip(b"],\n") for piece in text.split(_EVENT_START)[1:])
        return filter(None, map(_parse_event, pieces))


def _parse_event(text: bytes) -> _Event | None:
    try:
        return _decode_event(text)
    except _DAMAGE:
        pass
    # Older runtimes do not escape names, and none checks that they are UTF-8.
    if not (found := _NAME.search(text)):
        return None
    name = msgspec.json.encode(found[1].decode(errors="backslashreplace"))
    try:
        return _decode_event(text[: found.start(1) - 1] + name + text[found.end(1) + 1 :])
    except _DAMAGE:
        return None


def _tensors(shapes: msgspec.Raw) -> tuple[Tensor, ...]:
    return tuple(
        Tensor(_DTYPES.get(dtype, dtype.lower()), shape)
        for entry in _decode_shapes(shapes)
        for dtype, shape in entry.items()
    )
