"""Keeping measured ceilings from one run to the next."""

from collections.abc import Hashable

from onnxtop.profiler.frame import Ceilings, Frame


class KnownCeilings:
    """They belong to a device and a provider's settings, whatever the model, batch or precision."""

    def __init__(self) -> None:
        self._measured: dict[Hashable, Ceilings] = {}

    def for_frame(self, frame: Frame) -> Ceilings | None:
        """The frame's own, which are noted, or else those of an earlier run like it."""
        setup, settings = frame.setup, frame.settings
        if not (setup and settings):
            return None
        tuning = (settings.threads, settings.gemm, settings.exhaustive_tune)
        key = (setup.provider, setup.device, frozenset(settings.provider_options.items()), tuning)
        if frame.ceilings:
            self._measured[key] = frame.ceilings
        return self._measured.get(key)
