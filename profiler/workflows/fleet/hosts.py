"""Lists of hosts as people and Slurm write them: `gpu[01-16],login`, or a file of such."""

import itertools
import math
import os
import re
from pathlib import Path

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.files import read_within
from onnxtop.profiler.monitor.remote.launchers import checked_host
from onnxtop.profiler.text import decode_text, is_binary

MAX_HOSTS = 1024
MAX_FILE_BYTES = 256 << 10

_ITEM = re.compile(r"(?:\[[^][]*\]|[^\s,])+")
_BRACKETS = re.compile(r"\[([^][]*)\]")
_SPAN = re.compile(r"\s*(\d{1,9})\s*(?:-\s*(\d{1,9})\s*)?", re.ASCII)
_TOO_MANY = f"a fleet has at most {MAX_HOSTS:,} hosts"


def read_hosts(word: str) -> list[str]:
    """The hosts that `--hosts` names. Raises `InputError`."""
    is_file = os.path.exists(word) and not os.path.isdir(word)  # noqa: PTH110, PTH112 (any length)
    if not (is_file or word.startswith(("/", "."))):
        return expand_hosts(word)
    try:
        data = read_within(Path(word), MAX_FILE_BYTES)
    except OSError as error:
        raise InputError(f"cannot read the hosts in {word}: {error.strerror}") from None
    if is_binary(text := decode_text(data)):
        raise InputError(f"{word} is not text, so it lists no hosts")
    try:
        return expand_hosts(re.sub("#.*", "", text))
    except InputError as error:
        raise InputError(f"{word}: {error}") from None


def expand_hosts(text: str) -> list[str]:
    """Each host once, in order. Words such as `slots=8`, from MPI's files, are passed over."""
    hosts: dict[str, None] = {}
    for item in dict.fromkeys(_ITEM.findall(text)):
        if not re.fullmatch(r"[a-z_-]+=\d+", item):
            hosts |= dict.fromkeys(map(checked_host, _expanded(item)))
        if len(hosts) > MAX_HOSTS:
            raise InputError(_TOO_MANY)
    if not hosts:
        raise InputError("no host is named")
    return list(hosts)


def _expanded(item: str) -> list[str]:
    pieces = enumerate(_BRACKETS.split(item))
    choices = [_numbers(piece) if at % 2 else [piece] for at, piece in pieces]
    if math.prod(map(len, choices)) > MAX_HOSTS:
        raise InputError(_TOO_MANY)
    return list(map("".join, itertools.product(*choices)))


def _numbers(spans: str) -> list[str]:
    """Those between brackets, each as wide as the first of its span."""
    numbers: list[str] = []
    for span in spans.split(","):
        match = _SPAN.fullmatch(span)
        if not (match and (values := range(int(match[1]), int(match[2] or match[1]) + 1))):
            raise InputError(f"{span[:40]!r} is not a number or a rising range, such as 01-16")
        if len(numbers) + len(values) > MAX_HOSTS:
            raise InputError(_TOO_MANY)
        numbers += (f"{value:0{len(match[1])}}" for value in values)
    return numbers
