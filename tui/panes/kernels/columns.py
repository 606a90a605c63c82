"""The columns of the kernel table: which of them fit, and what each cell says."""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from rich.cells import cell_len

from onnxtop.profiler import units
from onnxtop.profiler.analysis.grouping import RECENT_RUNS, Group
from onnxtop.tui.render.abbreviations import abbreviate, tell_apart
from onnxtop.tui.render.charts import bar, trend
from onnxtop.tui.render.drawing import Line, StyledText, fit, fit_name
from onnxtop.tui.render.figures import change, gigabytes_per_s, teraflops, throughput
from onnxtop.tui.state.rows import Query, Row, Rows

_GAP = 2
_SHORTEST_NAME = 14
_AMPLE_NAME = 64
_LONGEST_BAR = 48


@dataclass(frozen=True)
class Column:
    name: str
    heading: str
    width: int
    right: bool = True
    """Whether its cells are aligned to the right."""
    sorts_by: str | None = None


_COLUMNS = (
    Column("calls", "Calls", 6, sorts_by="calls"),
    Column("time", "Time", 8, sorts_by="time"),
    Column("share", "Share", 5, sorts_by="time"),
    Column("bar", "", 10, right=False),
    Column("trend", "Trend", RECENT_RUNS, right=False),
    Column("change", "vs pinned", 10, sorts_by="change"),
    Column("flops", "TFLOP/s", 8, sorts_by="flops"),
    Column("bytes", "GB/s", 6, sorts_by="bytes"),
    Column("type", "Type", 4, right=False),
    Column("library", "Library", 9, right=False),
)
_BY_IMPORTANCE = (
    "time", "share", "change", "bar", "library", "calls", "flops", "type", "trend", "bytes",
)  # fmt: skip


class Columns:
    """Selects rows, lays them out and writes them. Columns that would be empty are left out."""

    def __init__(
        self, source: Rows, baseline: Rows | None, query: Query, full_bar_ms: float | None = None
    ) -> None:
        baseline = source.comparable(baseline, query.grouping)
        self.rows = rows = source.select(query, baseline)
        self.full_bar_ms = full_bar_ms or max((row.time_ms for row in rows), default=0.0) or 1.0
        self._query = query
        self._pinned = baseline.times(query) if baseline else None
        self._total_ms = source.profile.total_ms or 1.0
        names_kernels = query.grouping in ("operator", "kernel")
        self._short_names = abbreviate(row.name for row in rows) if names_kernels else {}
        self._name_width = max((len(row.name) + 2 * row.depth for row in rows), default=0) + 2
        contents = source.contents
        self._has_nodes_on_cpu = contents.nodes_on_cpu
        self._name_width += len(" 99 on CPU") * contents.nodes_on_cpu
        self._widths = {column.name: column.width for column in _COLUMNS}
        self._widths["library"] = max(map(len, ["Library", *contents.libraries])) + 1
        has_data = {
            "calls": contents.calls,
            "trend": contents.samples,
            "change": baseline is not None,
            "flops": contents.flops,
            "bytes": contents.bytes_moved,
            "type": contents.types,
            "library": bool(contents.libraries),
        }
        self._available = [name for name in _BY_IMPORTANCE if has_data.get(name, True)]
        # Few kernels have work of their own that can be counted, and most nodes mix libraries.
        of_kernels = query.grouping == "kernel" or not has_data["type"]
        last = ["flops", "type", "bytes"] if of_kernels else ["library"]
        last += [] if any(row.calls > 1 for row in rows) else ["calls"]
        self._available.sort(key=lambda name: name in last)

    def sort_orders(self) -> list[str]:
        by_column = (column.sorts_by for column in _COLUMNS if column.name in self._available)
        return ["order", "name", *dict.fromkeys(filter(None, by_column))]

    def layout(self, width: int, least_name: int = 0) -> list[Column]:
        """The columns for this width: the name first, then those that fit beside enough of it.

        A name gives way to the times, shares the width with other figures, and comes before what
        only draws them again.
        """
        widths, fair_share = self._widths, width * 2 // 5
        name_width = max(self._name_width, min(least_name, fair_share - 5))
        enough = dict.fromkeys(widths, width * 3 // 5)
        enough |= dict.fromkeys(("time", "share", "change", self._query.sort), fair_share - 5)
        enough |= dict.fromkeys(("bar", "trend"), _AMPLE_NAME)
        chosen: dict[str, int] = {}
        for name in sorted(self._available, key=lambda name: name != self._query.sort):
            wanted = max(min(name_width, enough[name]), _SHORTEST_NAME) if chosen else 0
            if width - widths[name] - _GAP >= wanted:
                chosen[name] = widths[name]
                width -= widths[name] + _GAP
        if "bar" in chosen:
            spare = width - max(name_width, fair_share)
            growth = min(max(spare, 0), _LONGEST_BAR - chosen["bar"])
            chosen["bar"] += growth
            width -= growth
        return [
            Column("name", "Name", max(width, 0), right=False, sorts_by="name"),
            *(replace(c, width=chosen[c.name]) for c in _COLUMNS if c.name in chosen),
        ]

    def headings(self, layout: Sequence[Column]) -> Line:
        line: Line = []
        for column in layout:
            words, style = [column.heading], "muted"
            if column.name == self._query.sort:
                arrow = "↑" if self._query.reverse != (column.name == "name") else "↓"
                words, style = [arrow, *words] if column.right else [*words, arrow], "accent bold"
            text = " ".join(words) if column.right else " " * _GAP + " ".join(words)
            line.append((fit(text, _GAP + column.width, right=column.right), style))
        return line

    def sort_at(self, layout: Sequence[Column], x: int) -> str | None:
        """The order that a click on the headings asks for."""
        for column in layout:
            if (x := x - column.width - _GAP) < 0:
                return column.sorts_by
        return None

    def lines(self, rows: Sequence[Row], layout: Sequence[Column]) -> list[Line]:
        """Write the rows that are in view together, so that their names can be told apart."""
        width = layout[0].width
        short_names = ChainMap(self._short_names, tell_apart((row.name for row in rows), width))
        lines = [self._name(row, width, short_names.get(row.name)) for row in rows]
        for row, line in zip(rows, lines, strict=True):
            for column in layout[1:]:
                text, style = self._cell(row, column)
                line.append((" " * _GAP + fit(text, column.width, right=column.right), style))
        return lines

    def _name(self, row: Row, width: int, short_name: str | None) -> Line:
        indent = ""
        if self._query.grouping == "module":
            fold = {True: "▾ ", False: "▸ ", None: "  "}[row.unfolded]
            indent = ("  " * row.depth + fold)[-max(width // 2, 2) :]
        on_cpu = self._has_nodes_on_cpu and sum(each.on_cpu for each in row.instructions)
        tag = "" if not on_cpu else " on CPU" if row.group.on_cpu else f" {on_cpu} on CPU"
        room = width - len(indent) - len(tag)
        if len(row.name) > room and self._query.grouping == "role":
            name = _fit_role(row.name, room)
        elif len(row.name) > room and short_name:
            name = indent + fit(short_name, room).replace("……", "…")
        else:
            name = indent + fit_name(row.name, room).rstrip()
        padded_tag = fit(tag, width - cell_len(name))
        return [(name, "text" if row.instructions else "muted"), (padded_tag, "warning")]

    def _cell(self, row: Row, column: Column) -> StyledText:
        if column.name == "change":
            return self._change(row)
        if not row.instructions:
            return "", "text"
        group, types = row.group, row.group.compute_types
        if group.on_cpu and column.name in ("time", "share"):
            host_ms = sum(each.host_ms or 0.0 for each in row.instructions)
            on_host = {"time": units.duration(host_ms), "share": "host"}
            return (on_host if host_ms else {"time": units.MISSING}).get(column.name, ""), "warning"
        cells: dict[str, Callable[[], StyledText]] = {
            "calls": lambda: (units.count(row.calls) if row.calls else "", "text"),
            "time": lambda: (units.duration(row.time_ms), "text"),
            "bar": lambda: (bar(row.time_ms / self.full_bar_ms, column.width), _role(row)),
            "share": lambda: (units.percent(row.time_ms / self._total_ms), "text"),
            "trend": lambda: (trend(group.recent_ms, row.time_ms, column.width), "muted 70%"),
            "flops": lambda: (throughput(teraflops(group)), "text"),
            "bytes": lambda: (throughput(gigabytes_per_s(group)), "text"),
            "type": lambda: ("mix" if len(types) > 1 else "".join(types), "muted"),
            "library": lambda: (_main_library(group), "muted"),
        }
        return cells[column.name]()

    def _change(self, row: Row) -> StyledText:
        if self._pinned is None:  # the parts of a row, in the layout of its table
            return "", "text"
        if not row.instructions:
            return "gone", "good"
        if row.key not in self._pinned:
            return "new", "warning"
        return (change(row.time_ms, self._pinned[row.key]) or [("", "text")])[0]


def _fit_role(name: str, width: int) -> str:
    """Cut a role's name. All start alike, and its innermost module tells more than its operator."""
    innermost = name.rfind("/", 0, max(name.rfind("/"), 0))
    start = min(len(name) - width + 1, innermost)
    return fit(f"…{name[start:]}" if start > 0 else name, width)


def _role(row: Row) -> str:
    kernels = row.group.kernels
    return "copy" if kernels and all(each.kind != "kernel" for each in kernels) else "kernel"


def _main_library(group: Group) -> str:
    """The library with most of a group's time, and a plus if there are others."""
    times: defaultdict[str, float] = defaultdict(float)
    for kernel in group.kernels:
        if kernel.library:
            times[kernel.library] += kernel.time_ms
    return max(times, key=times.__getitem__, default="") + "+" * (len(times) > 1)
