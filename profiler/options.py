"""What a run option is made of: how it is spelt, and its traits. `settings.py` declares them."""

import enum
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from onnxtop.profiler.errors import InputError

_MOST_DIGITS = 10


class Trait(enum.Flag):
    """What the rest of onnxtop must know of an option. Whoever acts on one asks for it by trait."""

    NONE = 0
    OF_MODEL = enum.auto()
    """It belongs to one model, so the next model that the user picks starts without it."""
    PATH = enum.auto()
    """Its values name files. A suite reads them from its own folder, and changes are noticed."""
    CHANGES_PROGRAM = enum.auto()
    """It changes the compiled program in a way that the inputs' shapes and files do not show."""
    TUNES_DEVICE = enum.auto()
    """It changes the best that the device can do, so measured ceilings do not outlive it."""
    PRECISION = enum.auto()
    """It is a switch that asks for the lower precision of its name."""
    GENERATES = enum.auto()
    """Giving it asks for token generation."""
    SERVES = enum.auto()
    """Giving it asks for a service's traffic, whose rate is counted."""
    PROVIDER_FEATURE = enum.auto()
    """Only a provider that lists it in its `features` honours it, and the others refuse it."""
    HEADLINE = enum.auto()
    """The header and the options dialog have words of their own for it, and not just its flag."""


class Syntax:
    """How a value stands on a command line. This base is one word after the flag."""

    takes_the_rest = False
    """Whether the flag takes every word up to the next one."""

    def __init__(self, **argparse_keywords: Any) -> None:
        self.argparse_keywords: Mapping[str, Any] = argparse_keywords

    def read(self, flag: str, parsed: Any) -> Any:
        """The value, from what argparse has collected. Raises `InputError`."""
        return parsed

    def write(self, flag: str, value: Any) -> Iterator[str]:
        """The words that give `value`."""
        word = str(value)
        yield from [f"{flag}={word}"] if word.startswith("-") else (flag, word)


class Switch(Syntax):
    """A flag with no value: `--fp16`."""

    def __init__(self) -> None:
        super().__init__(action="store_true")

    def write(self, flag: str, value: bool) -> Iterator[str]:
        yield flag


class Repeated(Syntax):
    """A flag for each item: `--custom-op-library a.so --custom-op-library b.so`."""

    def __init__(self, metavar: str) -> None:
        super().__init__(action="append", metavar=metavar)

    def write(self, flag: str, value: Any) -> Iterator[str]:
        for item in value:
            yield from (flag, item)


class Assignments(Repeated):
    """A flag for each key: `--provider-option a=1 --provider-option b=2`."""

    def __init__(self) -> None:
        super().__init__("KEY=VALUE")

    def read(self, flag: str, parsed: Sequence[str]) -> dict[str, str]:
        assigned = {}
        for pair in parsed:
            key, equals, value = pair.partition("=")
            if not (key and equals):
                raise InputError(f"{flag} takes KEY=VALUE, not {pair!r}")
            assigned[key] = value
        return assigned

    def write(self, flag: str, value: Mapping[str, str]) -> Iterator[str]:
        return super().write(flag, map("=".join, value.items()))


class Words(Repeated):
    """A list after one flag: `--fill1 mask ids`."""

    takes_the_rest = True

    def __init__(self, metavar: str | tuple[str, str]) -> None:
        self.argparse_keywords = {"nargs": "+", "action": "extend", "metavar": metavar}


class Named(Words):
    """A word for each name: `--load-arg @x x.npy @y y.npy`."""

    def __init__(self, metavar: str) -> None:
        super().__init__(("@NAME", metavar))

    def read(self, flag: str, parsed: Sequence[str]) -> dict[str, Any]:
        lists: list[tuple[str, list[str]]] = []
        for word in parsed:
            if word.startswith("@"):
                lists.append((word[1:], []))
            elif lists:
                lists[-1][1].append(word)
            else:
                raise InputError(f"{flag} starts with @NAME, not {word!r}")
        return {name: self._read_one(flag, name, words) for name, words in lists}

    def write(self, flag: str, value: Mapping[str, Any]) -> Iterator[str]:
        for name, item in value.items():
            yield from (flag, f"@{name}", *map(str, item if isinstance(item, tuple) else [item]))

    def _read_one(self, flag: str, name: str, words: Sequence[str]) -> Any:
        if len(words) != 1:
            raise InputError(f"{flag} @{name} takes one value, not {len(words)}")
        return words[0]


class NamedSizes(Named):
    """A size for each name: `--dim-param @seq 384 @heads 12`."""

    def _read_one(self, flag: str, name: str, words: Sequence[str]) -> int:
        return _size(flag, super()._read_one(flag, name, words))


class NamedShapes(Named):
    """A shape for each name: `--input-dim @x 1 3 224 224 @y 1 8`."""

    def _read_one(self, flag: str, name: str, words: Sequence[str]) -> tuple[int, ...]:
        return tuple(_size(flag, word) for word in words)


class Option(NamedTuple):
    """The declaration of one run option. Its field gives its name, type and default."""

    section: str
    """Its heading in `--help`."""
    flag: str
    syntax: Syntax
    summary: str
    traits: Trait
    """There is no default, so that none is left out by oversight."""
    compared_as: str = ""
    """Two runs that differ in it are unlike, and `compare` warns of that under this name."""


def _size(flag: str, word: str) -> int:
    if word.startswith(("{", "[")):  # migraphx-driver's range of sizes
        raise InputError(f"{flag}: a run has one shape, so give one size in place of {word!r}")
    if not word.isdecimal() or len(word) > _MOST_DIGITS:
        raise InputError(f"{flag}: {word!r} is not a size")
    return int(word)
