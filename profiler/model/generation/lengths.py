"""Choosing how long a generation is, within whatever limits it."""

import bisect
from collections.abc import Callable, Sequence
from typing import NamedTuple

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.units import counted

DEFAULT_TOKENS = 128


class Lengths(NamedTuple):
    prompt: int
    new: int


class Limit(NamedTuple):
    """Something that lengths may exceed."""

    allows: Callable[[Lengths], bool]
    name: str
    """Ends the sentence "They do not fit ..."."""


def choose_lengths(prompt: int | None, new: int | None, limits: Sequence[Limit]) -> Lengths:
    """The lengths that were given, with defaults for the rest that are cut to fit."""

    def with_default(tokens: int) -> Lengths:
        return Lengths(prompt or tokens, new or tokens)

    def fits(lengths: Lengths) -> bool:
        return all(limit.allows(lengths) for limit in limits)

    lengths = with_default(_largest(DEFAULT_TOKENS, lambda size: fits(with_default(size))) or 1)
    exceeded = next((limit for limit in limits if not limit.allows(lengths)), None)
    if not exceeded:
        return lengths
    most_new = _largest(lengths.new, lambda size: fits(Lengths(lengths.prompt, size)))
    most_prompt = _largest(lengths.prompt, lambda size: fits(Lengths(size, lengths.new)))
    remedies = [f"--new-tokens {most_new}"] if most_new else []
    remedies += [f"--prompt-tokens {most_prompt}"] if most_prompt else []
    if not remedies and (most := _largest(min(lengths), lambda size: fits(Lengths(size, size)))):
        remedies = [f"--prompt-tokens {most} --new-tokens {most}"]
    raise InputError(
        f"a prompt of {counted(lengths.prompt, 'token')} and {lengths.new:,} new do not fit "
        + exceeded.name
        + (f": the most that fits is {', or '.join(remedies)}" if remedies else "")
    )


def _largest(most: int, fits: Callable[[int], bool]) -> int:
    """The largest size from 1 to `most` that fits, or 0."""
    return bisect.bisect_left(range(1, most + 1), True, key=lambda size: not fits(size))
