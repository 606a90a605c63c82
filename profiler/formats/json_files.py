"""What a JSON file holds, and whether it is safe to parse. Both are told without parsing it."""

import re
from collections.abc import Callable

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats.other_profilers import refuse_if_known
from onnxtop.profiler.formats.snapshot.reading import Stored, decode_snapshots

JSON_START = re.compile(r'\s*+(?:\[\s*+)*+(?:\{\s*+["}]|\])')

MAX_GROWTH = 18
"""How many times its size JSON may take once parsed. The densest snapshot reckons at about 16."""

_ALWAYS_AFFORDABLE = 128 << 20
# Roughly what the thing that each of these marks costs Python, in bytes. Keys are shared.
_COSTS = {"{": 190, "[": 90, ",": 32, '"': 28, '":': -56, '"format_version"': 1000}


def decode_json(text: str, name: str, note: Callable[[str], None]) -> list[Stored]:
    """The reports in some JSON, which its keys show to be snapshots or ONNX Runtime's profile."""
    if _has_key(text, "format_version"):
        _refuse_dense(text, name)
        return decode_snapshots(text, name, note)
    if re.search(r'"cat"\s*+:\s*+"(?:Session|Node)"', text) and not _has_key(text, "traceEvents"):
        from onnxtop.profiler.formats.runtime_profile import decode_profile  # it needs numpy

        _refuse_dense(text, name)
        return [decode_profile(text, name, note)]
    refuse_if_known(text, name)
    raise InputError(
        f"{name} holds no report: it is JSON, but neither a snapshot, which has a format_version, "
        "nor a profile of ONNX Runtime"
    )


def _has_key(text: str, key: str) -> bool:
    return re.search(rf'"{key}"\s*+:', text) is not None


def _refuse_dense(text: str, name: str) -> None:
    needed = sum(text.count(mark) * cost for mark, cost in _COSTS.items())
    if needed > max(_ALWAYS_AFFORDABLE, MAX_GROWTH * len(text)):
        raise InputError(
            f"{name} would take over {MAX_GROWTH} times its size in memory, which is the limit"
        )
