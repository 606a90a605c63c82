"""Shortening names that differ somewhere inside. Those of kernels run to hundreds of characters."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile

from onnxtop.tui.render.drawing import fit_name

_HEAD = re.compile(r".{12}[A-Za-z0-9]*")
_WORD = re.compile(r"[A-Za-z0-9]+")


def abbreviate(names: Iterable[str]) -> dict[str, str]:
    """Short forms of names that start alike: that start, then the words that not all have."""
    families: defaultdict[str, list[str]] = defaultdict(list)
    for name in names:
        if head := _HEAD.match(name):
            families[head[0]].append(name)
    short = {}
    for start, family in families.items():
        shared = set.intersection(*(set(_WORD.findall(name)) for name in family))
        for name in family:
            if (text := _without(shared, name, len(start))) != f"{start}…":
                short[name] = text
    return short


def tell_apart(names: Iterable[str], width: int) -> dict[str, str]:
    """Short forms of names that `fit_name` would make the same.

    Each is the part from shortly before it differs from the one that is most like it.
    """
    alike: defaultdict[str, set[str]] = defaultdict(set)
    for name in names:
        alike[fit_name(name, width)].add(name)
    short: dict[str, str] = {}
    for family in alike.values():
        for name in family if len(family) > 1 else ():
            start = max(_shared_start(name, other) for other in family - {name}) - width // 2
            short[name] = f"…{name[start:]}" if start > 1 else name
    return short


def _shared_start(name: str, other: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, name, other)))


def _without(shared: set[str], name: str, start: int) -> str:
    text, kept_until = name[:start], start
    for word in _WORD.finditer(name, start):
        if word[0] not in shared:
            between = name[kept_until : word.start()]
            text += ("…" if _WORD.search(between) else between) + word[0]
            kept_until = word.end()
    return text + "…" * (kept_until < len(name))
