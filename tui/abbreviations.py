"""Shortening kernel names, which run to hundreds of characters and differ somewhere inside."""

import re
from collections import defaultdict
from collections.abc import Iterable

_HEAD = re.compile(r".{12}[A-Za-z0-9]*")
_WORD = re.compile(r"[A-Za-z0-9]+")


def abbreviate(names: Iterable[str]) -> dict[str, str]:
    """For names that start alike: that start, then only the words that not all of them have."""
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


def _without(shared: set[str], name: str, start: int) -> str:
    text, kept_until = name[:start], start
    for word in _WORD.finditer(name, start):
        if word[0] not in shared:
            between = name[kept_until : word.start()]
            text += ("…" if _WORD.search(between) else between) + word[0]
            kept_until = word.end()
    return text + "…" * (kept_until < len(name))
