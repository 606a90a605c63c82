"""Keeping measured ceilings from one run to the next."""

from collections.abc import Hashable

import msgspec

from onnxtop.profiler.frame import Ceilings, Frame
from onnxtop.profiler.options import Trait
from onnxtop.profiler.settings import options_with

_TUNING = options_with(Trait.TUNES_DEVICE)


class KnownCeilings:
    """The ceilings measured so far.

    They belong to a device and a provider's settings, whatever the model, batch or precision.
    """

    def __init__(self) -> None:
        self._measured: dict[Hashable, Ceilings] = {}

    def for_frame(self, frame: Frame) -> Ceilings | None:
        """The ceilings for a frame: its own, which are noted, or else those of a run like it."""
        setup, settings = frame.setup, frame.settings
        if not (setup and settings):
            return None
        tuning = msgspec.to_builtins(settings.given(*_TUNING), order="sorted")
        key = (setup.provider, setup.device, repr(tuning))
        if frame.ceilings:
            self._measured[key] = frame.ceilings
        return self._measured.get(key)
