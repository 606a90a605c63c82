"""What every sensor offers. Sensors run in the front process, away from the timed loop."""

from typing import Protocol

from onnxtop.profiler.frame import Reading


class SensorUnavailableError(Exception):
    """A source cannot be used at all. The message gives the cause."""


class Sensor(Protocol):
    """One source of readings for one device. Opening it may raise `SensorUnavailableError`."""

    name: str

    def read(self) -> Reading:
        """Poll once. What cannot be read is None, with a reason in `missing`."""

    def close(self) -> None: ...
