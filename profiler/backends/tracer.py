"""What every GPU tracer offers."""

import ctypes
import time
from typing import Any, ClassVar, Protocol

from onnxtop.profiler.activity import Activity


class TracerUnavailableError(Exception):
    """A tracer cannot be loaded, or failed. The message gives the cause."""


def function_of(library: ctypes.CDLL, name: str) -> Any:
    """A function of a tracer's library, which another version of it may lack."""
    try:
        return getattr(library, name)
    except AttributeError:
        raise TracerUnavailableError(f"its library has no {name}") from None


class DeviceTracer(Protocol):
    """Records device activity in bursts. Any call may raise `TracerUnavailableError`.

    It is built before anything loads the GPU runtime, as rocprofiler-sdk demands, and first
    started after the model is loaded, as roctracer demands.
    """

    hooks_in_at_once: ClassVar[bool]
    """Whether building it already changes the process, so that it can be why a provider crashes."""

    detach_leak_bytes: ClassVar[int | None]
    """What each `detach` is known to lose. None where `stop` leaves no cost to remove."""

    def __init__(self, *, launches: bool = True) -> None:
        """Without `launches`, no burst will ask for them, so host calls need no hook."""

    def refuse_if_in_use(self) -> None:
        """Raise `TracerUnavailableError` if it would take another profiler's records."""

    def start(self, *, launches: bool = False) -> None:
        """Begin a burst. With `launches`, also record host calls, to map kernels to nodes."""

    def now_ns(self) -> int:
        """The tracer's clock. Valid during a burst."""

    def stop(self) -> list[Activity]:
        """End the burst, whose runs have finished, and return its activities in any order."""

    def detach(self) -> None:
        """Remove whatever cost remains after `stop`. Never called while a captured graph exists."""


def clock_skew_ns(tracer: DeviceTracer) -> int:
    """The system clock minus the tracer's, from the quickest of a few readings."""
    readings = [(time.time_ns(), tracer.now_ns(), time.time_ns()) for _ in range(20)]
    before, tracer_ns, after = min(readings, key=lambda reading: reading[2] - reading[0])
    return (before + after) // 2 - tracer_ns
