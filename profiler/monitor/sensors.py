"""Polling sensors in a thread, since opening or reading one can take long.

A vendor's package can raise anything, and none of it may end that thread: the next source is
asked, and where none is left it becomes the reason for a reading that is missing.
"""

import contextlib
import threading
from collections.abc import Callable, Sequence

from onnxtop.profiler.backends.registry import BACKENDS, backend_of
from onnxtop.profiler.backends.sensor import Sensor, SensorUnavailableError
from onnxtop.profiler.frame import Device, Poll, Reading

_ANY_FAULT = (Exception, SystemExit)


def watch_sensors(
    find_devices: Callable[[], Sequence[Device]],
    period_s: float,
    deliver: Callable[[Sequence[Poll]], None],
) -> Callable[[], None]:
    """Give `deliver` a poll of each device every `period_s`. Returns the function that stops it."""
    stopped = threading.Event()

    def watch() -> None:
        devices = [DeviceSensors(device) for device in find_devices()]
        while not stopped.is_set():
            polls = [each.poll() for each in devices]
            if not stopped.is_set():  # or they may show a device that the runner has left
                deliver(polls)
            stopped.wait(period_s)
        for each in devices:
            each.close()

    threading.Thread(target=watch, name="sensors", daemon=True).start()
    return stopped.set


def list_gpus() -> list[Device]:
    """Every GPU of the node, whether or not the visibility variables hide it from a run."""
    gpus: list[Device] = []
    for backend in BACKENDS:
        with contextlib.suppress(*_ANY_FAULT):  # most nodes lack all but one vendor's library
            gpus += backend.list_gpus()
    return gpus


class DeviceSensors:
    """The sources for one device. Each is opened once, when all the better ones have failed."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._sources = backend_of(device.vendor).sensors()
        self._opened: dict[int, Sensor] = {}
        self._refusals: dict[int, str] = {}

    def poll(self) -> Poll:
        """A reading from the best source that gives one, or else every source's cause."""
        causes = []
        for rank in range(len(self._sources)):
            try:
                sensor = self._open(rank)
                return Poll(self._device, sensor.name, sensor.read())
            except _ANY_FAULT as error:
                causes.append(_cause(error))
        return Poll(self._device, "none", Reading.failed("; ".join(causes)))

    def close(self) -> None:
        for sensor in self._opened.values():
            with contextlib.suppress(*_ANY_FAULT):
                sensor.close()

    def _open(self, rank: int) -> Sensor:
        if rank not in self._opened and rank not in self._refusals:
            try:
                self._opened[rank] = self._sources[rank](self._device)
            except _ANY_FAULT as error:
                self._refusals[rank] = _cause(error)
        if rank in self._refusals:
            raise SensorUnavailableError(self._refusals[rank])
        return self._opened[rank]


def _cause(error: BaseException) -> str:
    is_explained = isinstance(error, SensorUnavailableError)
    return str(error) if is_explained else f"the sensor failed: {error!r}"
