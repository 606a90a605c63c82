"""The time from a key to its effect in the terminal, while a model of 10,000 nodes runs.

Run it alone with `python -m benchmarks.key_latency`.
"""

import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.chain import write_chain
from benchmarks.common import heading, row
from benchmarks.live_view import live_view
from onnxtop.profiler.settings import RunSettings

_ROWS = 10_000
_ROUNDS = 5
_PAUSE_S = 0.09
"""Between keys, so that they meet the screen's own refreshes as a person's do."""


def _measure() -> dict[str, list[float]]:
    """Milliseconds for each key of a session of moving, sorting, filtering and regrouping."""
    times = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        settings = RunSettings(model=str(write_chain(_ROWS, Path(folder))), threads=1)
        with live_view(settings) as view:
            view.wait_for("by operator")
            view.press("g<<")  # by node, and by name, an order that no burst changes
            view.wait_for("Name ↑")
            for _ in range(_ROUNDS):
                for kind, key, effect in _session():
                    view.watch(_PAUSE_S)
                    began = time.monotonic()
                    view.press(key)
                    view.wait_for(effect)
                    times[kind].append((time.monotonic() - began) * 1000)
    return times


def _session() -> Iterator[tuple[str, str, str]]:
    """Each key's kind, its bytes, and the text that shows that it has been drawn."""
    for position in range(2, 42):
        yield "move", "\x1b[B", f"{position} of {_ROWS:,}"
    yield "move", "\x1b[F", f"{_ROWS:,} of {_ROWS:,}"
    for key, heading_text in ((">", "↓ Calls"), (">", "↓ Time"), ("<", "↓ Calls"), ("<", "Name ↑")):
        yield "sort", key, heading_text
    yield "filter", "/", "keep the filter"
    for length in range(1, len("sin") + 1):
        yield "filter", "sin"[length - 1], f"{'sin'[:length]}_"
    yield "filter", "\x15", f"1 of {_ROWS:,}"
    yield "filter", "\r", "snapshot"
    for grouping in ("kernel", "module", "role", "operator", "node"):
        yield "regroup", "g", f"by {grouping}"


def main() -> None:
    times = _measure()
    times["all"] = [ms for kind in times.values() for ms in kind]
    heading(f"Keys, with {_ROWS:,} rows", "Presses", "Median", "p95")
    for kind, values in times.items():
        p95 = statistics.quantiles(values, n=20, method="inclusive")[-1]
        row(kind, len(values), f"{statistics.median(values):.0f} ms", f"{p95:.0f} ms")


if __name__ == "__main__":
    main()
