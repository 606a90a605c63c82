"""The rows of a kernel table: a profile's time by operator, node, kernel or role."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, get_args

import msgspec

from onnxtop.profiler.frame import Instruction, Kernel, Node, Profile
from onnxtop.profiler.layers import in_any_layer

GroupBy = Literal["operator", "node", "kernel", "role"]
GROUPINGS: tuple[GroupBy, ...] = get_args(GroupBy)


class Group(msgspec.Struct, frozen=True):
    """One row of a kernel table. Its figures are for one run of the model, over all the calls."""

    key: str
    """What identifies the row. It is unique in its grouping, and the same from frame to frame."""
    name: str
    calls: float
    """How often it executes in a run. 0 where a report gave no counts."""
    time_ms: float
    samples_ms: tuple[float, ...]
    flops: float | None
    bytes_moved: float | None
    compute_types: tuple[str, ...]
    libraries: tuple[str, ...]
    on_cpu: bool
    """Whether all of its nodes stayed on the CPU."""
    instructions: tuple[Instruction, ...]
    kernels: tuple[Kernel, ...]


def group(profile: Profile, by: GroupBy) -> list[Group]:
    """Group a profile's time, slowest first. In every grouping the times add up to the same."""
    if by == "node":
        groups = [merge(each.name, [each]) for each in profile.instructions]
    elif by == "operator":
        groups = _merged(profile.instructions, _operator)
    elif by == "role":
        groups = _merged(profile.instructions, _role)
    else:
        groups = _by_kernel(profile.instructions)
    return sorted(groups, key=lambda row: (-row.time_ms, row.key))


def merge(key: str, instructions: Sequence[Instruction]) -> Group:
    """One row for any set of instructions, such as those of a module."""
    kernels = [kernel for each in instructions for kernel in each.kernels]
    return _row(key, key, instructions, instructions, kernels, whole_nodes=True)


def has_kernels_inside_nodes(profile: Profile) -> bool:
    """Whether a profile's kernels are anything more than its operators over again."""
    return any(
        each.kernels[0].symbol != each.group for each in profile.instructions if each.kernels
    )


def _operator(instruction: Instruction) -> str:
    return instruction.group


def _role(instruction: Instruction) -> str:
    """An operator in the same module of any layer."""
    module = instruction.node.module.rstrip("/") if instruction.node else ""
    return f"{in_any_layer(module)}/{instruction.group}" if module else instruction.group


def _merged(instructions: Iterable[Instruction], key: Callable[[Instruction], str]) -> list[Group]:
    members = defaultdict(list)
    for each in instructions:
        members[key(each)].append(each)
    return [merge(name, found) for name, found in members.items()]


def _by_kernel(instructions: Sequence[Instruction]) -> list[Group]:
    launches: defaultdict[str, list[Kernel]] = defaultdict(list)
    owners: defaultdict[str, dict[str, Instruction]] = defaultdict(dict)
    for each in instructions:
        for kernel in each.kernels:
            launches[kernel.name].append(kernel)
            owners[kernel.name][each.name] = each
    variants = Counter(kernels[0].symbol for kernels in launches.values())

    # Where no kernel is known, as on the CPU, the operator stands in for it.
    groups = _merged((i for i in instructions if i.time_ms and not i.kernels), _operator)
    for name, kernels in launches.items():
        symbol = kernels[0].symbol
        # Instances of one template differ only in what follows the symbol.
        label = symbol if variants[symbol] == 1 else name[max(0, name.find(symbol)) :]
        nodes = list(owners[name].values())
        whole_nodes = all(len(each.kernels) == 1 for each in nodes)
        groups.append(_row(f"kernel {name}", label, kernels, nodes, kernels, whole_nodes))
    return groups


def _row(
    key: str,
    name: str,
    timed: Sequence[Instruction | Kernel],
    instructions: Sequence[Instruction],
    kernels: Sequence[Kernel],
    whole_nodes: bool,
) -> Group:
    """Add up the times in `timed` as a group.

    A node's work cannot be shared out among its kernels, so only `whole_nodes` have a cost.
    """
    nodes = [(each.node, each.calls) for each in instructions if each.node and not each.on_cpu]
    return Group(
        key=key,
        name=name,
        calls=sum(each.calls for each in timed),
        time_ms=sum(each.time_ms for each in timed),
        samples_ms=_added([each.samples_ms for each in timed if each.samples_ms]),
        flops=_total(nodes, lambda node: node.flops) if whole_nodes else None,
        bytes_moved=_total(nodes, lambda node: node.bytes_moved) if whole_nodes else None,
        compute_types=tuple(sorted({node.compute_type for node, _ in nodes if node.compute_type})),
        libraries=tuple(sorted({kernel.library for kernel in kernels if kernel.library})),
        on_cpu=all(each.on_cpu for each in instructions),
        instructions=tuple(instructions),
        kernels=tuple(kernels),
    )


def _total(
    nodes: Sequence[tuple[Node, float]], cost: Callable[[Node], float | None]
) -> float | None:
    """The cost of nodes over all their calls, or None where a part that matters is not known.

    That is a compiled product, or a compiled instruction whose namesakes have a cost.
    """
    known = [(node, each * calls) for node, calls in nodes if (each := cost(node)) is not None]
    operators = {node.op_type for node, _ in known}
    is_partial = any(
        node.compiled and (node.compiled.is_heavy or node.op_type in operators)
        for node, _ in nodes
        if cost(node) is None
    )
    return sum(amount for _, amount in known) if known and not is_partial else None


def _added(series: Sequence[tuple[float, ...]]) -> tuple[float, ...]:
    """The sum of several series, sample by sample."""
    return series[0] if len(series) == 1 else tuple(map(sum, zip(*series, strict=False)))
