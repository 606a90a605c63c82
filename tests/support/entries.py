"""Entries of a long run, made from frames as the logbook makes them."""

from msgspec.structs import replace

from onnxtop.profiler.monitor.long_runs.ledger import Ledger
from tests.support.frames import gpu_frame

_FRAME = gpu_frame()


def after(completed, frame=_FRAME, **fields):
    """A frame that has counted so many runs."""
    return replace(frame, timing=replace(frame.timing, completed=completed), **fields)


def reading(frame=_FRAME, **figures):
    """A frame whose sensor has just read these figures."""
    latest = replace(frame.sensors.latest, **figures)
    return replace(frame, sensors=replace(frame.sensors, latest=latest))


def entry_of(*frames, name=""):
    ledger = Ledger(name)
    for frame in frames:
        ledger.take(frame)
    return ledger.entry()
