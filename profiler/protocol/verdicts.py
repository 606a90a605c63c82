"""The messages with which `verify` asks a runner for a verdict, and gets it."""

import msgspec

from onnxtop.profiler.accuracy.verdict import Verdict
from onnxtop.profiler.settings import RunSettings


class Verify(msgspec.Struct, tag=True):
    """A request to judge a model's outputs."""

    settings: RunSettings
    tolerance: float | None = None
    against: str | None = None
    """The model to take as the reference, in place of the same one."""
    layers: bool = False


class Verified(msgspec.Struct, tag=True):
    verdict: Verdict


class NoReference(msgspec.Struct, tag=True):
    """The model runs on the chosen provider, but the reference does not on the CPU."""

    cause: str
