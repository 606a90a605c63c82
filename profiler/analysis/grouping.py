"""The rows of a kernel table: a profile's time by operator, node, kernel or role."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter, itemgetter
from typing import Literal, get_args

from onnxtop.profiler.frame import Instruction, Kernel, Node, Profile
from onnxtop.profiler.layers import in_any_layer

GroupBy = Literal["operator", "node", "kernel", "role"]
GROUPINGS: tuple[GroupBy, ...] = get_args(GroupBy)
RECENT_RUNS = 8

_UNCOUNTED_SHARE = 0.02


@dataclass
class Group:
    """One row of a kernel table. Its figures are for one run of the model, over all the calls.

    They are added up on first use: most rows are out of view, and a baseline needs only times.
    """

    key: str
    """What identifies the row. It is unique in its grouping, and the same from frame to frame."""
    name: str
    instructions: Sequence[Instruction]
    launches: Sequence[Kernel] = ()
    """For the row of one kernel, which is only a part of its instructions."""

    @cached_property
    def calls(self) -> float:
        """How often it executes in a run. 0 where a report gave no counts."""
        return sum([each.calls for each in self._timed])

    @cached_property
    def time_ms(self) -> float:
        return sum([each.time_ms for each in self._timed])

    @cached_property
    def samples_ms(self) -> tuple[float, ...]:
        return self._last_samples(sys.maxsize)

    @cached_property
    def recent_ms(self) -> tuple[float, ...]:
        """The last few of `samples_ms`, for a fraction of the work."""
        return self._last_samples(RECENT_RUNS)

    @cached_property
    def flops(self) -> float | None:
        return self._total(attrgetter("flops"))

    @cached_property
    def bytes_moved(self) -> float | None:
        return self._total(attrgetter("bytes_moved"))

    @cached_property
    def compute_types(self) -> tuple[str, ...]:
        return tuple(sorted({node.compute_type for node, _ in self._nodes if node.compute_type}))

    @cached_property
    def kernels(self) -> Sequence[Kernel]:
        return self.launches or [kernel for each in self.instructions for kernel in each.kernels]

    @cached_property
    def libraries(self) -> tuple[str, ...]:
        return tuple(sorted({kernel.library for kernel in self.kernels if kernel.library}))

    @property
    def on_cpu(self) -> bool:
        """Whether all of its nodes stayed on the CPU."""
        return all(each.on_cpu for each in self.instructions)

    @property
    def _timed(self) -> Sequence[Instruction | Kernel]:
        return self.launches or self.instructions

    @cached_property
    def _nodes(self) -> list[tuple[Node, Instruction]]:
        """Those on the device."""
        return [(i.node, i) for i in self.instructions if i.node and not i.on_cpu]

    def _last_samples(self, most: int) -> tuple[float, ...]:
        series = [each.samples_ms for each in self._timed if each.samples_ms]
        runs = min(most, min(map(len, series), default=0))
        return tuple(sum(map(itemgetter(run), series)) for run in range(-runs, 0))

    def _total(self, cost: Callable[[Node], float | None]) -> float | None:
        """The cost of its nodes, or None where too much of their time has no known cost.

        Nor can a node's work be shared out among its kernels.
        """
        if self.launches and any(len(each.kernels) > 1 for each in self.instructions):
            return None
        amounts, operators, others = [], set(), []
        for node, each in self._nodes:
            if (amount := cost(node)) is None:
                others.append((node, each.time_ms))
            else:
                amounts.append(amount * each.calls)
                operators.add(node.op_type)
        left_ms = sum(ms for node, ms in others if node.op_type in operators or _hides_work(node))
        return sum(amounts) if amounts and left_ms <= _UNCOUNTED_SHARE * self.time_ms else None


def _hides_work(node: Node) -> bool:
    """Whether a node with no cost is uncounted, as where shapes change, and not merely free."""
    return node.compiled.is_heavy if node.compiled else node.bytes_moved is None


def group(profile: Profile, by: GroupBy) -> list[Group]:
    """Group a profile's time, slowest first. In every grouping the times add up to the same."""
    return sorted(group_in_order(profile, by), key=lambda row: (-row.time_ms, row.key))


def group_in_order(profile: Profile, by: GroupBy) -> list[Group]:
    """The same groups, in order of execution."""
    if by == "kernel":
        return _by_kernel(profile.instructions)
    key = _role if by == "role" else attrgetter("name" if by == "node" else "group")
    members = defaultdict(list)
    for each in profile.instructions:
        members[key(each)].append(each)
    return [Group(name, name, found) for name, found in members.items()]


def has_kernels_inside_nodes(profile: Profile) -> bool:
    """Whether a profile's kernels are anything more than its operators over again."""
    return any(
        each.kernels[0].symbol != each.group for each in profile.instructions if each.kernels
    )


def _role(instruction: Instruction) -> str:
    """An operator in the same module of any layer."""
    module = instruction.node.module.rstrip("/") if instruction.node else ""
    return f"{in_any_layer(module)}/{instruction.group}" if module else instruction.group


def _by_kernel(instructions: Sequence[Instruction]) -> list[Group]:
    owners: defaultdict[str, list[Instruction]] = defaultdict(list)
    launches: defaultdict[str, list[Kernel]] = defaultdict(list)
    for each in instructions:
        for kernel in each.kernels:
            key = f"kernel {kernel.name}"
            launches[key].append(kernel)
            if not (found := owners[key]) or found[-1] is not each:
                found.append(each)
        if each.time_ms and not each.kernels:  # as on the CPU: the operator stands in
            owners[each.group].append(each)
    variants = Counter(kernels[0].symbol for kernels in launches.values())

    def label(kernel: Kernel) -> str:
        """Instances of one template differ only in what follows the symbol."""
        name, symbol = kernel.name, kernel.symbol
        return symbol if variants[symbol] == 1 else name[max(0, name.find(symbol)) :]

    return [
        Group(key, label(kernels[0]), nodes, kernels)
        if (kernels := launches.get(key))
        else Group(key, key, nodes)
        for key, nodes in owners.items()
    ]
