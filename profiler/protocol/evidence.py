"""What a runner adds to a measurement that is to be examined, here or on another machine."""

from collections.abc import Callable
from typing import Annotated, Literal

import msgspec

from onnxtop.profiler.accuracy.verdict import Sketches
from onnxtop.profiler.activity import Activity, Window


class RawBurst(msgspec.Struct, frozen=True, tag=True):
    """All that a tracer handed over for one burst, before any of it was judged."""

    tracer: str
    windows: Annotated[list[Window], msgspec.Meta(min_length=1)]
    activities: list[Activity]


class FilesInUse(msgspec.Struct, frozen=True, tag=True):
    """The files behind the run so far."""

    libraries: list[str]
    """Those in the runner that have a version in their name, without their folder."""
    programs: list[str]
    """The paths of what the provider compiled the model to."""


class Sketched(msgspec.Struct, frozen=True, tag=True):
    """What the model has just computed."""

    sketches: Sketches


Evidence = RawBurst | FilesInUse | Sketched
EvidenceKind = Literal["records", "outputs"]
"""What is wanted: the files and the tracer's records, or sketches of the outputs now and then."""
OnEvidence = Callable[[Evidence], None]
