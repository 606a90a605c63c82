"""Small figures that several panes write in the same way."""

from onnxtop.profiler import units
from onnxtop.profiler.analysis.grouping import Group
from onnxtop.profiler.frame import Frame
from onnxtop.tui.render.drawing import Line

NEEDS_JSON = "this page needs a snapshot's JSON file"

_NOTABLE_CHANGE = 0.03
_SMALLEST_IN_PERCENT = 0.01  # beyond this, every fall would read as about -100%


def change(now: float | None, pinned: float | None, *, more_is_better: bool = False) -> Line:
    """The change against the baseline. Its mark says, without colour, whether it is a gain.

    A zero has none: it stands for a time that could not be told, such as an overhead that tracing
    hides, or the device time of a node on the CPU.
    """
    if not (now and pinned):
        return []
    ratio = now / pinned
    if ratio < _SMALLEST_IN_PERCENT:
        text = f"1/{1 / ratio:,.0f}"
    else:
        text = units.change(ratio - 1) if ratio < 2 else f"{units.significant(ratio)}×"
    if abs(ratio - 1) < _NOTABLE_CHANGE:
        return [(text, "muted")]
    return [(f"✓ {text}", "good") if (ratio > 1) == more_is_better else (f"✗ {text}", "bad")]


def whole_percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def stopwatch(seconds: float) -> str:
    """A time as `01:05`, or as `1:01:05` from an hour on."""
    minutes, seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes:02}:{seconds:02}"


def teraflops(group: Group) -> float | None:
    return group.flops / group.time_ms / 1e9 if group.flops and group.time_ms else None


def gigabytes_per_s(group: Group) -> float | None:
    return group.bytes_moved / group.time_ms / 1e6 if group.bytes_moved and group.time_ms else None


def intensity(group: Group) -> float | None:
    """A group's arithmetic for each byte moved, in FLOP a byte."""
    return group.flops / group.bytes_moved if group.flops and group.bytes_moved else None


def throughput(value: float | None) -> str:
    """A rate of work as text, with no unit. It is blank where the work cannot be counted."""
    if value is None:
        return ""
    return units.significant(value) if value >= 1 else f"{value:.3f}" if value >= 5e-4 else "<0.001"


def why_missing(frame: Frame, when_saved: str = "not in this report") -> str:
    """Why a figure that takes a running model is missing."""
    reasons = {"failed": "the run failed", "finished": when_saved}
    reason = reasons.get(frame.status.state)
    return f"{units.MISSING}: {reason}" if reason else "waiting for a run"
