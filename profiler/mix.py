"""What `--mix` says: which sizes vary from request to request, or that the data sets do."""

import itertools
import math
import operator
import re
from collections.abc import Sequence
from typing import NamedTuple

from onnxtop.profiler.errors import InputError

MAX_FEEDS = 1024
"""The most combinations of sizes, or data sets, in a mix."""

Shapes = tuple[tuple[int, ...], ...]
"""Those of all the inputs of a request."""

_OF_INPUTS, _BATCH = "inputs", "batch"
_SIZE = re.compile(r"\s*0*([1-9][0-9]{0,8})\s*")


class Mix(NamedTuple):
    """The sizes as they were listed: one that is listed twice runs twice as often."""

    of_inputs: bool
    batches: tuple[int, ...]
    dims: dict[str, tuple[int, ...]]


def read_mix(texts: Sequence[str]) -> Mix:
    """Read the values of all `--mix` flags. Raises `InputError`."""
    if _OF_INPUTS in texts:
        if len(texts) > 1:
            raise InputError("--mix inputs stands alone: the data sets bring their own sizes")
        return Mix(True, (), {})
    listed: dict[str, tuple[int, ...]] = {}
    for text in texts:
        name, _, words = text.rpartition("=")
        if name != _BATCH and not (name.startswith("@") and name[1:]):
            raise InputError(f"--mix takes batch=1,8 or @NAME=16,64 or inputs, not {text!r}")
        if name in listed:
            raise InputError(f"--mix {name} is given twice: list all its sizes in one")
        listed[name] = tuple(_size(name, word) for word in words.split(","))
    if (feeds := math.prod(map(len, listed.values()))) > MAX_FEEDS:
        raise InputError(f"--mix: that makes {feeds:,} requests, and the limit is {MAX_FEEDS:,}")
    batches = listed.pop(_BATCH, ())
    return Mix(False, batches, {name[1:]: sizes for name, sizes in listed.items()})


def covers(larger: Shapes, smaller: Shapes) -> bool:
    """Whether a request could be padded to the shapes of another."""
    return list(map(len, larger)) == list(map(len, smaller)) and all(
        map(operator.ge, itertools.chain(*larger), itertools.chain(*smaller))
    )


def _size(name: str, word: str) -> int:
    if not (found := _SIZE.fullmatch(word)):
        raise InputError(f"--mix {name}: {word!r} is not a size from 1")
    return int(found[1])
