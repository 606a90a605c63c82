"""One line of `doctor`."""

import re
from dataclasses import dataclass
from typing import Literal

from onnxtop.profiler.backends.registry import BACKENDS


@dataclass(frozen=True)
class Check:
    """What was checked, and how it came out. `n/a` is for what this machine has no use for."""

    state: Literal["ok", "FAIL", "n/a", "note"]
    subject: str
    detail: str
    fix: str = ""


def failure(subject: str, cause: str) -> Check:
    """A failed check, with the fix that a backend knows for its cause, if any does."""
    fixes = (
        fix
        for backend in BACKENDS
        for pattern, fix in backend.fixes.items()
        if re.search(pattern, cause)
    )
    return Check("FAIL", subject, cause, next(fixes, ""))
