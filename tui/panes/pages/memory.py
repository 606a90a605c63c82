"""What fills the memory, beside what is really held."""

from collections.abc import Iterator, Sequence

from onnxtop.profiler import units
from onnxtop.profiler.analysis.memory import activations, fullest, largest_fit
from onnxtop.profiler.formats.report.memory import (
    describe_allocator,
    describe_fit,
    describe_load_time,
)
from onnxtop.profiler.frame import Activations, Frame
from onnxtop.profiler.model.cost.liveness import tensor_bytes
from onnxtop.tui.panes.scrolling import Document
from onnxtop.tui.render.charts import columns, with_scale
from onnxtop.tui.render.drawing import (
    Line,
    fit,
    fit_name,
    hanging,
    phase_title,
    section,
    spread,
    wrap,
)
from onnxtop.tui.render.figures import NEEDS_JSON, change, why_missing
from onnxtop.tui.state.session import Session

_LABEL_WIDTH = 13
_LOWEST_PLOT, _HIGHEST_PLOT = 3, 12
_OTHER_ROWS = 18
_NO_ALLOCATOR = "it takes a tracer or a GPU, ONNX Runtime 1.28 or later, and its arena"


class MemoryPage(Document):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._known_for: object = None
        self._live: Activations | None = None
        self._peak_bytes = 0

    def heading(self) -> Line:
        return phase_title("Memory", self.session.phase)

    def body(self, width: int) -> list[Line]:
        frame, pinned = self.session.frame, self.session.baseline
        if not (frame.setup and frame.timing):
            return wrap(why_missing(frame, NEEDS_JSON), width, "muted")
        self._follow_tensors()
        lines: list[Line] = []
        if live := self._live:
            height = min(max(self.size.height - _OTHER_ROWS, _LOWEST_PLOT), _HIGHEST_PLOT)
            lines += _plot(live, width, height)
        lines += section("Estimated", width)[1:]
        lines += _facts(_estimated(frame, live, self._peak_bytes, pinned), width)
        lines += section("Measured", width)[1:]
        lines += _facts(_measured(frame, pinned), width)
        if live:
            lines += section(f"Alive at the peak: {units.counted(live.tensors, 'tensor')}", width)[
                1:
            ]
            lines += _tensors(live, width)
        return lines

    def _follow_tensors(self) -> None:
        """It is slow for a large graph, and need be done again only for other nodes."""
        frame = self.session.frame
        profiles = (frame.profile, *(phase.profile for phase in frame.phases))
        traced = [len(each.instructions) for each in profiles if each]
        if (
            wanted := (frame.setup, frame.memory is None, self.session.phase, traced)
        ) != self._known_for:
            self._known_for, self._live = wanted, activations(self.session.shown)
            self._peak_bytes = found[1].peak_bytes if (found := fullest(frame)) else 0


_Fact = tuple[str, str, Line]
"""A label, its text, and the change against the pinned run."""


def _facts(facts: Iterator[_Fact], width: int) -> Iterator[Line]:
    for label, text, versus in facts:
        *lines, last = hanging((fit(label, _LABEL_WIDTH), "muted"), text, width)
        yield from lines
        yield [*last, (" ", "text"), *versus]


def _estimated(
    frame: Frame, live: Activations | None, peak_bytes: int, pinned: Frame | None
) -> Iterator[_Fact]:
    if memory := frame.memory:
        before = pinned.memory.weights_bytes if pinned and pinned.memory else None
        yield "Weights", units.size(memory.weights_bytes), change(memory.weights_bytes, before)
    if generation := frame.generation:
        copied = "" if generation.cache_is_shared else ", and twice that while a step copies it"
        yield "Cache", f"{units.size(generation.cache_bytes)} at its fullest{copied}", []
    if live:
        yield "Activations", f"{units.size(live.peak_bytes)} at {live.peak_node}", []
        if memory and memory.from_graph:
            yield "", "of the model's own graph, before any fusion", []
    else:
        yield "Activations", _lacking(frame, "the tensors of the nodes are not known"), []
    if largest := largest_fit(frame, peak_bytes):
        yield "Room", describe_fit(largest), []


def _measured(frame: Frame, pinned: Frame | None) -> Iterator[_Fact]:
    memory, sensors = frame.memory, frame.sensors
    allocator = memory and memory.allocator
    yield (
        "Allocator",
        describe_allocator(allocator) if allocator else _lacking(frame, _NO_ALLOCATOR),
        [],
    )
    if sensors and (held := sensors.run_memory_bytes):
        before = pinned.sensors.run_memory_bytes if pinned and pinned.sensors else None
        yield "This run", f"holds {units.size(held)}, with the runtime's own", change(held, before)
    if sensors and (used := sensors.latest.memory_used_bytes):
        total = sensors.latest.memory_total_bytes
        label = "GPU" if frame.setup and frame.setup.device.is_gpu else "Host"
        yield label, f"{units.size(used)}{f' of {units.size(total)}' if total else ''} in use", []
    if memory:
        yield "Load time", describe_load_time(memory), []


def _lacking(frame: Frame, reason: str) -> str:
    is_coming = frame.status.state == "running" and frame.tracing.tracer and not frame.profile
    return "waiting for a traced run" if is_coming else f"{units.MISSING}: {reason}"


def _plot(live: Activations, width: int, height: int) -> list[Line]:
    """Live activations in order of execution, above a line that marks the peak."""

    def draw(room: int) -> list[Line]:
        shares = [each / (live.peak_bytes or 1) for each in _resampled(live.live_bytes, room)]
        return [[(row, "copy")] for row in columns(shares, height)]

    top = units.size(live.peak_bytes)
    room = width - len(top) - 1
    mark = "▲".rjust(min(int((live.peak_index + 0.5) * room / live.nodes) + 1, room))
    where = (
        f"activations by node, in order · the peak is at {live.peak_index + 1:,} of {live.nodes:,}"
    )
    margin = " " * (len(top) + 1)
    return [
        *with_scale(draw, top, "0", width),
        [(margin + mark, "accent")],
        spread([], [(where, "muted")], width),
    ]


def _resampled(values: Sequence[int], count: int) -> Iterator[int]:
    """The greatest of the values under each of `count` columns."""
    for column in range(count):
        start = column * len(values) // count
        yield max(values[start : max((column + 1) * len(values) // count, start + 1)])


def _tensors(live: Activations, width: int) -> Iterator[Line]:
    shapes = [f"{tensor.dtype} {list(tensor.shape)}" for tensor in live.largest]
    room = max(width - _LABEL_WIDTH - max(map(len, shapes), default=0) - 1, 8)
    for tensor, shape in zip(live.largest, shapes, strict=True):
        size = fit(units.size(tensor_bytes(tensor)), _LABEL_WIDTH)
        yield [(size, "copy"), (fit_name(tensor.name, room), "text"), (f" {shape}", "muted")]
    if left_out := live.tensors - len(live.largest):
        yield [(fit("", _LABEL_WIDTH) + f"and {left_out:,} more", "muted")]
