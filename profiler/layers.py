"""Names that differ only in the number of their layer, written as one: `past.{0..29}.key`."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import TypeVar

_Facts = TypeVar("_Facts", bound=Hashable)

REMEMBERED_MODULES = 2**15
"""How many paths are parsed only once, though each burst brings them again."""

_LAYER = "(?:0|[1-9][0-9]{0,3})"
_NUMBER = re.compile(rf"(?<![0-9]){_LAYER}(?![0-9])")
_RUN = rf"{_LAYER}(?:\.\.{_LAYER})?"
_FOLDED = re.compile(rf"\{{({_RUN}(?:,{_RUN})*+)\}}")
_IN_PATH = re.compile(r"(?<=[/._-])[0-9]+(?![^/.])")
_LONGEST_NAME = 200


def fold_layers(named: Iterable[tuple[str, _Facts]]) -> list[tuple[str, _Facts]]:
    """Merge the names that have the same facts and differ in one number, where the first stood."""
    readings = [(name, facts, _readings(name)) for name, facts in named]
    sizes = Counter((around, facts) for _, facts, ways in readings for around in ways)
    members: defaultdict[tuple[tuple[str, ...], _Facts], list[int]] = defaultdict(list)
    for name, facts, ways in readings:
        around = max(ways, key=lambda each: sizes[each, facts], default=(name,))
        members[around, facts].append(ways.get(around, 0))
    return [(_written(layers).join(around), facts) for (around, facts), layers in members.items()]


def unfold_layers(name: str) -> Iterator[str]:
    """The names that a folded one stands for."""
    if not (found := _FOLDED.search(name)):
        yield name
        return
    for run in found[1].split(","):
        first, _, last = run.partition("..")
        for layer in range(int(first), int(last or first) + 1):
            yield f"{name[: found.start()]}{layer}{name[found.end() :]}"


@lru_cache(maxsize=REMEMBERED_MODULES)
def in_any_layer(module: str) -> str:
    """A module's path with a star for its layer: `/model/layers.*/mlp/down_proj`."""
    return _IN_PATH.sub("*", module, count=1)


def _readings(name: str) -> dict[tuple[str, ...], int]:
    """Each number that could be the layer's, by the text on either side of it."""
    if "{" in name or len(name) > _LONGEST_NAME:
        return {}
    return {(name[: n.start()], name[n.end() :]): int(n[0]) for n in _NUMBER.finditer(name)}


def _written(layers: Sequence[int]) -> str:
    if len(layers) == 1:
        return str(layers[0])
    runs = []
    for _, consecutive in groupby(enumerate(sorted(layers)), key=lambda each: each[1] - each[0]):
        first, *rest = (layer for _, layer in consecutive)
        runs.append(f"{first}..{rest[-1]}" if rest else str(first))
    return f"{{{','.join(runs)}}}"
