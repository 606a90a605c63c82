"""One way to write figures for people, shared by the screen and the text."""

import functools
import math
from collections import Counter
from collections.abc import Mapping, Sequence

MISSING = "n/a"
_MOST_TALLIED = 5


def duration(ms: float) -> str:
    """A time with its unit: `820 µs`, `11.07 ms`, `30.00 s`."""
    if ms == 0:
        return "0 ms"
    if abs(ms) < 0.9995:
        return f"{significant(ms * 1000)} µs"
    return _scaled(ms, ("ms", "s"), step=1000, digits=4)


def size(count: float) -> str:
    """Bytes, in powers of 1024 as the GPU vendors' tools count them: `3.10 GiB`."""
    if abs(count) < 1000:
        return f"{count:.0f} B"
    return _scaled(count / 1024, ("KiB", "MiB", "GiB", "TiB"), step=1024)


@functools.lru_cache(maxsize=64)
def bits(dtype: str) -> int:
    """The width of one element of a type that is named as in a `Tensor`."""
    digits = "".join(c for c in dtype.partition("_")[0] if c.isdigit())
    return int(digits) if digits else 8


def byte_size(dtype: str, shape: Sequence[int]) -> int:
    return (math.prod(shape) * bits(dtype) + 7) // 8


def energy(joules: float) -> str:
    """An energy with its unit: `98.4 mJ`."""
    return _scaled(joules * 1e6, ("µJ", "mJ", "J", "kJ"), step=1000)


def percent(share: float) -> str:
    """A share: `70%`, `1.9%`. Only nothing reads as 0%, and only everything as 100%."""
    if 0 < share < 0.0005:
        return "<0.1%"
    if 0.995 <= share < 1:
        return f"{min(share, 0.999):.1%}"
    return f"{share:z.1%}" if 0 < abs(share) < 0.0995 else f"{share:z.0%}"


def change(share: float) -> str:
    """A relative difference, with its sign: `+0.2%`."""
    return "0.0%" if abs(share) < 0.0005 else f"{share:+.1%}"


def rate(per_second: float) -> str:
    """A rate without its unit: `5,781`, `23.32`."""
    return significant(per_second, digits=4)


def count(value: float) -> str:
    """A count: `1,024`, or `4.5` for a mean over runs that differ."""
    return f"{value:,.1f}".removesuffix(".0")


def counted(value: float, noun: str, plural: str = "") -> str:
    """A count with its noun: `1 node`, `219 launches`."""
    number = count(value)
    return f"{number} {noun if number == '1' else plural or noun + 's'}"


def significant(value: float, digits: int = 3) -> str:
    """That many significant digits, but never an exponent and never less than the whole part."""
    if value == 0:
        return "0"
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2] or 0)
    return f"{value:,.{max(0, digits - 1 - exponent)}f}"


def _scaled(value: float, units: Sequence[str], step: int, digits: int = 3) -> str:
    rounds_to_1000 = 1000 - 0.5 * 10 ** (3 - digits)
    for unit in units[:-1]:
        if abs(value) < rounds_to_1000:
            return f"{significant(value, digits)} {unit}"
        value /= step
    return f"{significant(value, digits)} {units[-1]}"


def tally(counts: Mapping[str, int]) -> str:
    """The commonest things in words, such as `12 Gather, 3 Concat, 2 others`."""
    commonest = Counter(counts).most_common(_MOST_TALLIED)
    rest = sum(counts.values()) - sum(count for _, count in commonest)
    named = [f"{count} {name}" for name, count in commonest]
    return ", ".join([*named, counted(rest, "other")] if rest else named)
