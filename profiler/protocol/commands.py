"""What the user can ask of a source. They are data, so they cross to another host as they are."""

import msgspec

from onnxtop.profiler.protocol.messages import ChangeLoad, MeasureCeilings
from onnxtop.profiler.settings import RunSettings


class Reset(msgspec.Struct, frozen=True, tag=True):
    """Forget the statistics, and go on."""


class Restart(msgspec.Struct, frozen=True, tag=True):
    """Begin again in a new runner, with these settings."""

    settings: RunSettings


class WatchGpus(msgspec.Struct, frozen=True, tag=True):
    """Start or stop polling all the node's GPUs, for `Source.gpus`."""

    wanted: bool


class TakeBurst(msgspec.Struct, frozen=True, tag=True):
    """Trace the next calls that a program makes."""


class CaptureFeeds(msgspec.Struct, frozen=True, tag=True):
    """Save the inputs of the next calls that a program makes."""


RunCommand = Reset | Restart | MeasureCeilings | ChangeLoad | WatchGpus
"""Those for a run of onnxtop's own."""
Command = RunCommand | TakeBurst | CaptureFeeds
