"""The profile of the mean request of a mix."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from onnxtop.profiler.frame import Instruction, Kernel, Phase, Profile

_Part = TypeVar("_Part", Instruction, Kernel)


def mean_profile(phases: Sequence[Phase]) -> Profile | None:
    """The phases' profiles, each by its share. None until all have one.

    Shapes and the timeline are those of the commonest phase.
    """
    weighed = [(phase.share or 0, phase.profile) for phase in phases if phase.profile]
    if not weighed or len(weighed) < len(phases):
        return None
    weighed.sort(key=lambda each: -each[0])  # so the timeline's indices still hold
    runs = min(profile.traced_runs for _, profile in weighed)
    commonest = weighed[0][1]
    alike = _by_name((share, profile.instructions) for share, profile in weighed)
    launches = sum(share * (profile.launches or 0) for share, profile in weighed)
    return replace(
        commonest,
        instructions=tuple(_mean_instruction(parts, runs) for parts in alike),
        kernel_ms=sum(share * profile.kernel_ms for share, profile in weighed),
        copy_ms=sum(share * profile.copy_ms for share, profile in weighed),
        launches=commonest.launches and launches,
        unattributed_ms=sum(share * profile.unattributed_ms for share, profile in weighed),
        traced_runs=sum(profile.traced_runs for _, profile in weighed),
        bursts=sum(profile.bursts for _, profile in weighed),
    )


def _by_name(lists: Iterable[tuple[float, Sequence[_Part]]]) -> Iterable[list[tuple[float, _Part]]]:
    """The parts of each name, with their shares, in the order of the first list."""
    alike = defaultdict(list)
    for share, parts in lists:
        for part in parts:
            alike[part.name].append((share, part))
    return alike.values()


def _mean(parts: Sequence[tuple[float, _Part]], runs: int) -> _Part:
    recent = ([share * ms for ms in part.samples_ms[-runs:]] for share, part in parts)
    return replace(
        parts[0][1],
        time_ms=sum(share * part.time_ms for share, part in parts),
        calls=round(sum(share * part.calls for share, part in parts), 9),
        samples_ms=tuple(map(sum, zip(*recent, strict=False))),
    )


def _mean_instruction(parts: Sequence[tuple[float, Instruction]], runs: int) -> Instruction:
    mean = _mean(parts, runs)
    kernels = _by_name((share, part.kernels) for share, part in parts)
    if node := mean.node:
        calls = [
            (share * part.calls / mean.calls, part.node) for share, part in parts if mean.calls
        ]
        flops = _work((weight, each.flops if each else None) for weight, each in calls)
        moved = _work((weight, each.bytes_moved if each else None) for weight, each in calls)
        node = replace(node, flops=flops, bytes_moved=None if moved is None else round(moved))
    return replace(mean, node=node, kernels=tuple(_mean(each, runs) for each in kernels))


def _work(weighed: Iterable[tuple[float, float | None]]) -> float | None:
    """The work of the mean call, if that of every call was counted."""
    terms = [None if work is None else weight * work for weight, work in weighed]
    return None if None in terms or not terms else sum(filter(None, terms))
