"""The failures that come with no cause of their own, for which the runner's log must speak."""

import traceback

from onnxtop.profiler.errors import EXIT_RUN_FAILED
from onnxtop.profiler.frame import Failure

_LAST_WORDS = 5


def unexplained(what_happened: str) -> Failure:
    """The failure of a runner that could not explain itself, such as one that `crashed`."""
    return Failure(f"the runner {what_happened}", EXIT_RUN_FAILED, _LAST_WORDS)


def internal(error: Exception) -> tuple[Failure, list[str]]:
    """The failure for a bug in onnxtop, and the lines of its traceback, which go in the log."""
    lines = [line for line in "".join(traceback.format_exception(error)).splitlines() if line]
    return Failure(f"internal error: {error!r}", EXIT_RUN_FAILED, len(lines)), lines
