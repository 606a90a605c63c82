"""What every GPU tracer offers."""

from typing import NamedTuple, Protocol

from onnxtop.profiler.frame import ActivityKind

HOST_TO_DEVICE = "copy host to device"
DEVICE_TO_HOST = "copy device to host"
DEVICE_TO_DEVICE = "copy device to device"
OTHER_COPY = "copy"
FILL = "fill"


class TracerUnavailableError(Exception):
    """A tracer cannot be loaded, or failed. The message gives the cause."""


class Activity(NamedTuple):
    """A kernel, copy or fill, timed on the device. Times are on the tracer's clock."""

    kind: ActivityKind
    name: str
    """A kernel's name as the vendor gives it, mangled or not. Else one of the names above."""
    start_ns: int
    end_ns: int
    launched_ns: int | None = None
    """When the host called for it. Known only after `start(launches=True)`."""
    grid: tuple[int, int, int] | None = None
    """In blocks (workgroups)."""
    block: tuple[int, int, int] | None = None


class DeviceTracer(Protocol):
    """Records device activity in bursts. Any call may raise `TracerUnavailableError`.

    It is built before anything loads the GPU runtime, as rocprofiler-sdk demands, and first
    started after the model is loaded, as roctracer demands.
    """

    def start(self, *, launches: bool = False) -> None:
        """Begin a burst. With `launches`, also record host calls, to map kernels to nodes."""

    def now_ns(self) -> int:
        """The tracer's clock. Valid during a burst."""

    def stop(self) -> list[Activity]:
        """End the burst, whose runs have finished, and return its activities in any order."""

    def detach(self) -> None:
        """Remove whatever cost remains after `stop`. Never called while a captured graph exists."""
