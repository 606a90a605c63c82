"""One piece of work on a device, as every tracer reports it. Standard library only."""

from typing import Literal, NamedTuple

ActivityKind = Literal["kernel", "copy", "fill"]

HOST_TO_DEVICE = "copy host to device"
DEVICE_TO_HOST = "copy device to host"
DEVICE_TO_DEVICE = "copy device to device"
OTHER_COPY = "copy"
FILL = "fill"
UNNAMED_KERNEL = "unnamed kernel"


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
