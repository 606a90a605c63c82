"""A run of the sample on one provider, with all the evidence that it leaves."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from onnxtop.profiler.backends.registry import backend_of, provider_named
from onnxtop.profiler.errors import OnnxtopError
from onnxtop.profiler.frame import Frame, Reading
from onnxtop.profiler.monitor.measure import measure
from onnxtop.profiler.protocol.evidence import Evidence, FilesInUse, RawBurst
from onnxtop.profiler.settings import RunSettings

_SAMPLE_S = 2.0


class TimedReading(msgspec.Struct, frozen=True):
    """A reading, with the time of the first frame that had it."""

    taken_at: float | None
    source: str
    reading: Reading


class Trial(msgspec.Struct):
    """It fills as the run goes on, so that one which fails or is interrupted keeps what it had."""

    provider: str
    failure: str | None = "it was interrupted"
    frame: Frame | None = None
    """The last one, however far the run came."""
    libraries: list[str] = []
    programs: list[bytes] = []
    """What the provider compiled the sample to, less weights and GPU code."""
    bursts: list[RawBurst] = []
    readings: list[TimedReading] = []

    def __post_init__(self) -> None:
        if self.failure is None and not (self.frame and self.frame.setup and self.frame.timing):
            raise ValueError("a run that succeeded has no figures")

    def run(self, settings: RunSettings, on_progress: Callable[[Frame], None]) -> None:
        def follow(frame: Frame) -> None:
            self._take_frame(frame)
            on_progress(frame)

        try:
            frame = measure(
                settings.changed(provider=self.provider),
                duration=_SAMPLE_S,
                on_progress=follow,
                on_evidence=self._take_evidence,
            )
        except OnnxtopError as error:
            self.failure = str(error)
        else:
            self._take_frame(frame)
            self.failure = None

    def _take_frame(self, frame: Frame) -> None:
        self.frame = frame
        last = self.readings[-1].reading if self.readings else None
        if frame.sensors and frame.sensors.latest is not last:
            sensors = frame.sensors
            self.readings.append(TimedReading(frame.taken_at, sensors.source, sensors.latest))

    def _take_evidence(self, evidence: Evidence) -> None:
        match evidence:
            case RawBurst():
                self.bursts.append(evidence)
            case FilesInUse():
                backend = backend_of(provider_named(self.provider).vendor)
                self.libraries = evidence.libraries
                self.programs = [backend.strip_program(Path(file)) for file in evidence.programs]
