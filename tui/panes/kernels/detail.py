"""All that is known about one row of the table."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from onnxtop.profiler import units
from onnxtop.profiler.frame import Instruction, Kernel, Node, Tensor
from onnxtop.tui.panes.kernels.table import KernelTable
from onnxtop.tui.panes.scrolling import Document
from onnxtop.tui.render.abbreviations import tell_apart
from onnxtop.tui.render.charts import histogram
from onnxtop.tui.render.drawing import (
    Line,
    fit,
    fit_name,
    hanging,
    joined,
    phase_title,
    section,
    spread,
    width_of,
    wrap,
)
from onnxtop.tui.render.figures import change, gigabytes_per_s, intensity, teraflops, throughput
from onnxtop.tui.state.rows import Row

_LABEL_WIDTH = 12
_MOST_LISTED = 30
_WIDEST_HISTOGRAM = 64


class Detail(Document):
    """The pane that describes one row. It follows the row that `find` returns, burst by burst."""

    def __init__(self, table: KernelTable, find: Callable[[], Row | None]) -> None:
        super().__init__(table.session)
        self._table = table
        self._find = find
        self._body_for: tuple[object, ...] = ()
        self._body: list[Line] = []

    def heading(self) -> Line:
        row = self._find()
        room = self.size.width - 6 - width_of(phase_title("", self.session.phase))
        name = fit_name(row.name, max(room, 0)).rstrip() if row else "Detail"
        return phase_title(name, self.session.phase)

    def body(self, width: int) -> list[Line]:
        if not (row := self._find()):
            return [[("No row is selected.", "muted")]]
        if (wanted := (row, width, self.session.baseline_rows())) != self._body_for:
            self._body_for, self._body = wanted, list(self._write(row, width))
        return self._body

    def _write(self, row: Row, width: int) -> Iterator[Line]:
        if not row.instructions:
            yield [("Only the pinned run has this row.", "muted")]
            return
        yield from self._summary(row, width)
        if len(row.instructions) == 1 and (node := row.instructions[0].node):
            yield from _node(node, width)
        if len(samples := row.group.samples_ms) > 1 and max(samples) > 0:
            yield from section(f"Time in the last {len(samples)} traced runs", width)
            yield from histogram(samples, min(width, _WIDEST_HISTOGRAM), 3, "kernel")
        if row.group.kernels:
            yield from _kernels(row.group.kernels, self._pinned_kernels(row), width)
        if len(row.instructions) > 1:
            yield from section(self._members_heading(row), width)
            yield from _members(row.instructions, width)
        yield from _configs(row.instructions, width)

    def _summary(self, row: Row, width: int) -> Iterator[Line]:
        group, profile = row.group, self.session.shown.profile
        assert profile
        if len(row.name) > width - 2:
            yield from _fact("Name", row.name, width)
        if not group.on_cpu:
            share = units.percent(row.time_ms / (profile.total_ms or 1.0))
            time = [(units.duration(row.time_ms), "accent bold"), (" a run", "text")]
            yield [_label("Time"), *joined([time, [(f"{share} of {profile.clock} time", "text")]])]
        if on_cpu := [each for each in row.instructions if each.on_cpu]:
            host = units.duration(sum(each.host_ms or 0.0 for each in on_cpu))
            nodes = units.counted(len(on_cpu), "node")
            yield from _fact("On the CPU", f"{nodes}: {host} of host time at start-up", width)
        baseline = self._table.baseline
        if baseline and (pinned := baseline.times(self._table.view).get(row.key)):
            versus = joined([[(units.duration(pinned), "text")], change(row.time_ms, pinned)])
            yield [_label("Pinned"), *versus]
        if row.calls:
            each = f", {units.duration(row.time_ms / row.calls)} each" if row.time_ms else ""
            yield from _fact("Calls", units.count(row.calls) + each, width)
        rates = {
            "TFLOP/s": teraflops(group),
            "GB/s": gigabytes_per_s(group),
            "FLOP/B": intensity(group),
        }
        achieved = " · ".join(f"{throughput(rate)} {unit}" for unit, rate in rates.items() if rate)
        yield from _fact("Achieved", achieved, width)
        yield from _fact("Type", ", ".join(group.compute_types), width)
        providers = {each.node.provider for each in row.instructions if each.node}
        yield from _fact("Provider", ", ".join(sorted(filter(None, providers))), width)

    def _members_heading(self, row: Row) -> str:
        if not row.instructions[0].node:
            return "Launches"
        return (
            "Its nodes, with all their kernels"
            if self._table.view.grouping == "kernel"
            else "Nodes"
        )

    def _pinned_kernels(self, row: Row) -> dict[str, float] | None:
        """The baseline's time in each kernel of the same nodes, if it has any of them."""
        baseline = self.session.shown_baseline
        names = {each.name for each in row.instructions}
        times: defaultdict[str, float] = defaultdict(float)
        for each in baseline.profile.instructions if baseline and baseline.profile else ():
            for kernel in each.kernels if each.name in names else ():
                times[kernel.name] += kernel.time_ms
        return dict(times) or None


def _label(text: str) -> tuple[str, str]:
    return fit(text, _LABEL_WIDTH), "muted"


def _fact(label: str, text: str, width: int) -> list[Line]:
    return hanging(_label(label), text.replace("\n", "\\n"), width) if text else []


def _typed_shape(tensor: Tensor) -> str:
    return f"{tensor.dtype} {list(tensor.shape)}"


def _node(node: Node, width: int) -> Iterator[Line]:
    yield from _fact("Operator", node.op_type, width)
    if compiled := node.compiled:
        yield from _fact("Line", compiled.line.name, width)
        sources = ", ".join(f"{each.op_type} {each.name}".strip() for each in compiled.sources)
        doubt = " (inferred)" if compiled.is_inferred else ""
        yield from _fact("Nodes", sources + doubt or f"{units.MISSING}: they cannot be told", width)
    yield from _fact("Module", node.module, width)
    listed = {
        "Inputs": [f"{_typed_shape(tensor)}  {tensor.name}" for tensor in node.inputs],
        "Outputs": [f"{_typed_shape(tensor)}  {tensor.name}" for tensor in node.outputs],
        "Attributes": [f"{name} = {value}" for name, value in node.attributes.items()],
    }
    for label, items in listed.items():
        for index, item in enumerate(items[:_MOST_LISTED]):
            yield from _fact("" if index else label, item, width)
        yield from _more(len(items))


def _kernels(
    kernels: Sequence[Kernel], pinned: dict[str, float] | None, width: int
) -> Iterator[Line]:
    by_name: defaultdict[str, list[Kernel]] = defaultdict(list)
    for kernel in kernels:
        by_name[kernel.name].append(kernel)
    times = {name: sum(each.time_ms for each in same) for name, same in by_name.items()}
    yield from section("Kernels", width)
    for name in heapq.nlargest(_MOST_LISTED, times, key=times.__getitem__):
        same = by_name[name]
        facts = [units.counted(sum(each.calls for each in same), "call"), same[0].library]
        sizes = {(each.grid, each.block) for each in same}
        if len(sizes) > 1:
            facts.append(f"{len(sizes)} launch sizes")
        elif same[0].grid and same[0].block:
            grid, block = ("×".join(map(str, size)) for size in (same[0].grid, same[0].block))
            facts.append(f"grid {grid}, block {block}")
        versus = [] if pinned is None else change(times[name], pinned.get(name))
        versus = [("new", "warning")] if pinned and name not in pinned else versus
        role = "kernel" if same[0].kind == "kernel" else "copy"
        yield from hanging((fit(units.duration(times[name]), _LABEL_WIDTH), role), name, width)
        about = (" · ".join(filter(None, facts)), "muted")
        yield [_label(""), *joined([versus, [about]])]
    yield from _more(len(times))


def _members(instructions: Sequence[Instruction], width: int) -> Iterator[Line]:
    slowest = heapq.nlargest(_MOST_LISTED, instructions, key=lambda each: each.time_ms)
    shapes = [
        _typed_shape(each.node.outputs[0]) if each.node and each.node.outputs and width > 60 else ""
        for each in slowest
    ]
    room = width - _LABEL_WIDTH - max(map(len, shapes)) - 1
    short = tell_apart((each.name for each in slowest), room)
    for each, shape in zip(slowest, shapes, strict=True):
        time = ("on CPU", "warning") if each.on_cpu else (units.duration(each.time_ms), "kernel")
        name = fit(short[each.name], room) if each.name in short else fit_name(each.name, room)
        yield spread(
            [(fit(time[0], _LABEL_WIDTH), time[1]), (name, "text")], [(shape, "muted")], width
        )
    yield from _more(len(instructions))


def _configs(instructions: Sequence[Instruction], width: int) -> Iterator[Line]:
    times: defaultdict[str, float] = defaultdict(float)
    for each in instructions:
        if each.node and each.node.config:
            times[each.node.config] += each.time_ms
    if times:
        yield from section("rocMLIR config" if len(times) == 1 else "rocMLIR configs", width)
    for config in heapq.nlargest(_MOST_LISTED, times, key=times.__getitem__):
        if len(times) == 1:
            yield from wrap(config, width)
        else:
            time = fit(units.duration(times[config]), _LABEL_WIDTH)
            yield from hanging((time, "kernel"), config, width)
    yield from _more(len(times))


def _more(total: int) -> list[Line]:
    left_out = total - _MOST_LISTED
    return [[_label(""), (f"and {left_out:,} more", "muted")]] if left_out > 0 else []
