"""The feeds of a mix, and their grouping into a few phases by shape."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.mix import Shapes, covers, read_mix
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.inputs.making import Inputs, make_inputs
from onnxtop.profiler.model.inputs.real_data import MAX_INPUT_BYTES, all_data_sets
from onnxtop.profiler.settings import RunSettings

MAX_PHASES = 8


@dataclass(frozen=True, eq=False)
class Group:
    """The feeds of one shape, or of a range of rare ones, from the smallest up."""

    name: str
    feeds: Sequence[Inputs]

    @property
    def typical(self) -> Inputs:
        return self.feeds[len(self.feeds) // 2]

    @property
    def largest(self) -> Inputs | None:
        """The feed to whose shapes all the others could be padded, if there is one."""
        last = self.feeds[-1]
        return last if all(covers(shapes_of(last), shapes_of(f)) for f in self.feeds) else None


def shapes_of(feed: Inputs) -> Shapes:
    return tuple(spec.shape for spec in feed.specs)


def make_feeds(
    model: Model, settings: RunSettings, on_percent: Callable[[int], None] = lambda percent: None
) -> list[Inputs]:
    """The feeds that take turns. Without `--mix` there is one."""
    if not settings.mix:
        return [make_inputs(model, settings)]
    variants, size = list(_variants(settings)), 0
    made: dict[str, Inputs] = {}
    for done, (label, own) in enumerate(variants):
        if label in made:
            continue
        on_percent(100 * done // len(variants))
        try:
            made[label] = feed = make_inputs(model, own)
        except InputError as error:
            raise InputError(f"--mix, at {label}: {error}") from None
        size += sum(getattr(value, "nbytes", 0) for value in feed.values.values())
        if size > MAX_INPUT_BYTES:
            raise InputError(f"--mix: its inputs pass the limit of {MAX_INPUT_BYTES >> 30} GiB")
    return [made[label] for label, _ in variants]


def group_by_shape(feeds: Sequence[Inputs]) -> list[Group]:
    """A group for each shape, the smallest first. Past `MAX_PHASES`, rare neighbours share one."""
    alike = defaultdict(list)
    for feed in sorted(feeds, key=_size):
        alike[shapes_of(feed)].append(feed)
    groups = list(alike.values())
    names = dict(zip(alike, _names([group[0] for group in groups]), strict=True))
    while len(groups) > MAX_PHASES:
        at = min(range(len(groups) - 1), key=lambda at: len(groups[at]) + len(groups[at + 1]))
        groups[at : at + 2] = [groups[at] + groups[at + 1]]
    ends = ((names[shapes_of(group[0])], names[shapes_of(group[-1])]) for group in groups)
    return [Group(_range(*pair), group) for pair, group in zip(ends, groups, strict=True)]


def _variants(settings: RunSettings) -> Iterator[tuple[str, RunSettings]]:
    """The settings of each feed, and what to call it in an error."""
    mix, plain = read_mix(settings.mix), settings.without("mix")
    if mix.of_inputs:
        for path in all_data_sets(Path(settings.inputs or "")):
            yield path.name, plain.changed(inputs=str(path))
        return
    for batch, *sizes in itertools.product(mix.batches or [settings.batch], *mix.dims.values()):
        dims = dict(zip(mix.dims, sizes, strict=True))
        words = [f"batch={batch}"] * bool(mix.batches) + [f"@{n}={s}" for n, s in dims.items()]
        yield " ".join(words), plain.changed(batch=batch, dim_params=plain.dim_params | dims)


def _size(feed: Inputs) -> tuple[int, Shapes]:
    return sum(map(math.prod, shapes_of(feed))), shapes_of(feed)


def _names(feeds: Sequence[Inputs]) -> list[str]:
    """A name for each of some feeds that differ in shape: by named sizes, or else by shapes."""
    named = [
        [f"batch={feed.batch}"]
        + [f"{name}={size}" for name, size in feed.dims.items() if name not in feed.batch_dims]
        for feed in feeds
    ]
    names = _by_what_varies(named)
    if len(set(names)) == len(names):
        return names
    return _by_what_varies(
        [["x".join(map(str, shape)) or "scalar" for shape in shapes_of(feed)] for feed in feeds]
    )


def _by_what_varies(facts: Sequence[Sequence[str]]) -> list[str]:
    """Each list's facts, less those that all share and those that repeat another."""
    columns = list(dict.fromkeys(zip(*facts, strict=False)))
    varying = [column for column in columns if len(set(column)) > 1] or columns[:1]
    return [" ".join(row) for row in zip(*varying, strict=True)]


def _range(first: str, last: str) -> str:
    """`seq=12..17`, or `1x12..1x17`."""
    stem = first.rpartition("=")[0] + "="
    return first if first == last else f"{first}..{last.removeprefix(stem)}"
