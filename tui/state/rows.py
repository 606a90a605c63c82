"""The rows of the kernel table: grouped, filtered, sorted, and matched with the baseline."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, Literal, get_args

from msgspec.structs import replace

from onnxtop.profiler.analysis.grouping import Group, group_in_order, has_kernels_inside_nodes
from onnxtop.profiler.frame import Instruction, Profile
from onnxtop.profiler.layers import REMEMBERED_MODULES
from onnxtop.tui.render.figures import gigabytes_per_s, teraflops

Grouping = Literal["operator", "node", "kernel", "module", "role"]
GROUPINGS: tuple[Grouping, ...] = get_args(Grouping)

_DEEPEST_MODULE = 32


@dataclass(slots=True, eq=False)
class Row:
    """One row of the kernel table.

    It is light enough to make 10,000 at a key press: the full figures wait until they are drawn.
    """

    key: str
    name: str
    time_ms: float
    calls: float
    instructions: Sequence[Instruction]
    """The instructions that it adds up. Empty for a row that only the baseline has."""
    merged: Group | None = None
    depth: int = 0
    unfolded: bool | None = None
    """Whether a module's rows are shown under it. None for all but a module."""

    @property
    def group(self) -> Group:
        """The row's full figures, which are worked out on first use."""
        if self.merged is None:
            self.merged = Group(self.key, self.key, self.instructions)
        return self.merged


@dataclass(frozen=True)
class Query:
    """How the user wants the rows grouped, sorted and filtered."""

    grouping: Grouping = "operator"
    sort: str = "time"
    """What to sort by: `order` of execution, or the name of a column."""
    reverse: bool = False
    filter_text: str = ""
    toggled: frozenset[str] = frozenset()
    """The modules that the user folded or unfolded."""


class Contents:
    """Which kinds of figure a profile has at all."""

    def __init__(self, instructions: Sequence[Instruction]) -> None:
        nodes = [each.node for each in instructions if each.node]
        self.calls = any(each.calls for each in instructions)
        self.samples = any(each.samples_ms for each in instructions)
        self.nodes_on_cpu = any(each.on_cpu for each in instructions)
        self.flops = any(node.flops for node in nodes)
        self.bytes_moved = any(node.bytes_moved for node in nodes)
        self.types = any(node.compute_type for node in nodes)
        self.libraries = {k.library for each in instructions for k in each.kernels if k.library}


class Rows:
    """The rows of one profile. It answers queries, and keeps its groupings for the next."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self._flat: dict[Grouping, list[Row]] = {}
        self._times: dict[Grouping, tuple[str, dict[str, float]]] = {}

    @cached_property
    def contents(self) -> Contents:
        return Contents(self.profile.instructions)

    def has_same_figures(self, profile: Profile) -> bool:
        """Whether `profile` has the same figures, so that nothing need be grouped again."""
        mine = self.profile
        same_burst = (profile.bursts, profile.kernel_ms) == (mine.bursts, mine.kernel_ms)
        return profile is mine or (profile.bursts > 0 and same_burst)

    def comparable(self, baseline: "Rows | None", grouping: Grouping) -> "Rows | None":
        """The baseline, if its rows in this grouping can be matched with these.

        A report's text numbers its instructions, and does not list the kernels of a node.
        """
        measured = [rows.profile for rows in (self, baseline) if rows and rows.profile.bursts]
        if grouping == "operator" or len(measured) != 1:
            return baseline
        return None if grouping != "kernel" or has_kernels_inside_nodes(measured[0]) else baseline

    def select(self, query: Query, baseline: "Rows | None" = None) -> list[Row]:
        """The rows that a query asks for, in order, with those that only the baseline has."""
        pinned = baseline.times(query) if baseline else {}
        if query.grouping == "module":
            tree = _Tree(query, pinned, len(self.profile.instructions))
            before = baseline._nodes_matching(query.filter_text) if baseline else []
            return list(tree.branches(self._nodes_matching(query.filter_text), before))
        rows = self.flat(query.grouping)
        if baseline:
            present = self.times(query)
            gone = (row for row in baseline.flat(query.grouping) if row.key not in present)
            rows = [*rows, *(Row(row.key, row.name, 0.0, 0.0, ()) for row in gone)]
        return _ordered(_matching(rows, query.filter_text), query, pinned)

    def of_operator(self, name: str) -> "Rows":
        """The same profile, with only the instructions of one operator."""
        found = tuple(each for each in self.profile.instructions if each.group == name)
        return Rows(replace(self.profile, instructions=found))

    def flat(self, grouping: Grouping) -> list[Row]:
        """All rows of a grouping, in order of execution. The module tree gives its nodes."""
        by = "node" if grouping == "module" else grouping
        if by not in self._flat:
            instructions = self.profile.instructions
            if by == "node":
                rows = [Row(i.name, i.name, i.time_ms, i.calls, (i,)) for i in instructions]
            else:
                groups = group_in_order(self.profile, by)
                rows = [Row(g.key, g.name, g.time_ms, g.calls, g.instructions, g) for g in groups]
            self._flat[by] = rows
        return self._flat[by]

    def times(self, query: Query) -> dict[str, float]:
        """The time of every row that a query can have, by key. A module's is of what matches."""
        grouping = query.grouping
        filter_text = query.filter_text if grouping == "module" else ""
        if grouping not in self._times or self._times[grouping][0] != filter_text:
            if grouping in ("node", "module"):
                times = {each.name: each.time_ms for each in self.profile.instructions}
            else:
                times = {row.key: row.time_ms for row in self.flat(grouping)}
            if grouping == "module":
                times |= _module_times(self._nodes_matching(filter_text))
            self._times[grouping] = filter_text, times
        return self._times[grouping][1]

    def _nodes_matching(self, filter_text: str) -> Sequence[Instruction]:
        if not filter_text:
            return self.profile.instructions
        return [row.instructions[0] for row in _matching(self.flat("node"), filter_text)]


@dataclass(frozen=True)
class _Tree:
    """Builds the rows of the grouping by module."""

    query: Query
    pinned: dict[str, float]
    node_count: int

    def branches(
        self,
        instructions: Sequence[Instruction],
        pinned_instructions: Sequence[Instruction],
        parent: str = "",
        depth: int = 0,
    ) -> Iterator[Row]:
        """The rows under a module. One with most of the model's nodes starts unfolded."""
        now, before = _children(instructions, depth), _children(pinned_instructions, depth)
        rows = []
        for key in now | before:
            inside, unfolded = now.get(key, []), None
            names = {each.name for each in inside[:2] + before.get(key, [])[:2]}
            if len(names) == 1:
                (key,) = names
            elif inside:
                is_trunk = len(inside) * 2 > self.node_count or len(now) == 1
                unfolded = is_trunk != (key in self.query.toggled)
            name = key.removeprefix("/").removeprefix(parent).removesuffix("/")
            time_ms, calls = sum([i.time_ms for i in inside]), sum([i.calls for i in inside])
            rows.append(Row(key, name, time_ms, calls, inside, None, depth, unfolded))
        for row in _ordered(rows, self.query, self.pinned):
            yield row
            if row.unfolded:
                key = row.key
                yield from self.branches(now[key], before.get(key, ()), key, depth + 1)


def _children(instructions: Sequence[Instruction], depth: int) -> dict[str, list[Instruction]]:
    """The instructions of each module and node at `depth`, among those of one parent."""
    members = defaultdict(list)
    for each in instructions:
        modules = _enclosing_modules(each.node.module) if each.node else ()
        members[modules[depth] if depth < len(modules) else each.name].append(each)
    return members


def _module_times(instructions: Sequence[Instruction]) -> dict[str, float]:
    """The time of each module, with those inside it."""
    own: defaultdict[str, float] = defaultdict(float)
    for each in instructions:
        own[each.node.module if each.node else ""] += each.time_ms
    times: defaultdict[str, float] = defaultdict(float)
    for module, time_ms in own.items():
        for key in _enclosing_modules(module):
            times[key] += time_ms
    return times


@lru_cache(maxsize=REMEMBERED_MODULES)
def _enclosing_modules(module: str) -> tuple[str, ...]:
    """The keys of a module and of those around it, outermost first: `a/`, `a/b/`."""
    parts = module.strip("/").split("/", _DEEPEST_MODULE) if module.strip("/") else ()
    return tuple(accumulate([f"{part}/" for part in parts]))


def _matching(rows: list[Row], filter_text: str) -> list[Row]:
    """The rows that the filter finds.

    A node is also found by its operator, and a kernel by that of any node which launches it.
    """
    if not (filter_text := filter_text.lower()):
        return rows
    operators = {each.group for row in rows for each in row.instructions}
    found = {operator for operator in operators if filter_text in operator.lower()}
    return [
        row
        for row in rows
        if filter_text in row.name.lower()
        or (found and any(i.group in found for i in row.instructions))
    ]


def _ordered(rows: list[Row], query: Query, pinned: dict[str, float]) -> list[Row]:
    """Sort rows as the query asks.

    Names go from A, and figures from the largest. A change counts by its size in time.
    """
    keys: dict[str, Callable[[Row], Any]] = {
        "order": lambda row: 0,
        "name": lambda row: row.name.lower(),
        "calls": lambda row: -row.calls,
        "time": lambda row: -row.time_ms,
        "change": lambda row: -abs(row.time_ms - pinned.get(row.key, 0.0)),
        "flops": lambda row: -(teraflops(row.group) or 0.0),
        "bytes": lambda row: -(gigabytes_per_s(row.group) or 0.0),
    }
    ordered = sorted(rows, key=keys[query.sort])
    return ordered[::-1] if query.reverse else ordered
