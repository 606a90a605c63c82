"""Keeping a model running, and knowing at any moment how it is doing."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import get_args

import msgspec

from onnxtop.profiler.analysis.findings import find
from onnxtop.profiler.backends.registry import PROVIDER_NAMES, TRACER_NAMES
from onnxtop.profiler.errors import OnnxtopError, RunError
from onnxtop.profiler.frame import Failure, Frame, Poll, Profile
from onnxtop.profiler.monitor import sensors
from onnxtop.profiler.monitor.ceilings import KnownCeilings
from onnxtop.profiler.monitor.record import Record
from onnxtop.profiler.monitor.runner_process import RunnerProcess
from onnxtop.profiler.monitor.source import SOLE, Source
from onnxtop.profiler.protocol import failures
from onnxtop.profiler.protocol.commands import Command, Reset, Restart, RunCommand, WatchGpus
from onnxtop.profiler.protocol.evidence import Evidence, EvidenceKind, OnEvidence
from onnxtop.profiler.protocol.messages import (
    ChangeLoad,
    GaveUp,
    InStage,
    Measure,
    MeasureCeilings,
    NeedsRenewal,
    Pace,
    Plan,
)
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.stages import Stage
from onnxtop.profiler.text import printable

_POLL_S = 0.25
_GPU_POLL_S = 1.0
_HANG_S, _HANG_FACTOR = 20.0, 20


class Monitor(Source):
    """The source of a model that runs on this machine: until it is stopped, or to a `plan`."""

    commands = get_args(RunCommand)

    def __init__(
        self,
        settings: RunSettings,
        plan: Plan | None = None,
        pace: Pace | None = None,
        on_evidence: OnEvidence | None = None,
        evidence: EvidenceKind = "records",
    ) -> None:
        self._evidence = evidence if on_evidence else None
        self._plan, self._pace, self._on_evidence = plan, pace or Pace(), on_evidence
        self._attempt = self._new_attempt(settings, after=None)
        self._ceilings = KnownCeilings()
        self._stop_watching: Callable[[], None] = lambda: None

    def start(self) -> None:
        self._attempt.start()

    def stop(self) -> None:
        self._stop_watching()
        self._attempt.cancel()
        if self._attempt.is_alive():
            self._attempt.join()

    def send(self, command: Command, name: str | None = None) -> None:
        match command:
            case Reset():
                self._attempt.record.reset()
            case Restart():
                self._restart(command.settings)
            case MeasureCeilings():
                self._attempt.wants_ceilings.set()
            case ChangeLoad():
                self._attempt.wanted_load = command
            case WatchGpus():
                self._watch_gpus(command.wanted)

    def frames(self) -> Mapping[str, Frame]:
        return {SOLE: self._attempt.frame()}  # findings search the whole graph

    def frame(self, name: str = SOLE) -> Frame:
        frame = self._attempt.frame()
        ceilings = self._ceilings.for_frame(frame)
        return msgspec.structs.replace(frame, ceilings=ceilings, findings=find(frame))

    def profile(self, name: str = SOLE) -> Profile | None:
        return self._attempt.record.profile

    def wait(self, timeout: float) -> None:
        """Return after `timeout`, or as soon as the run is over."""
        self._attempt.join(timeout)

    def _restart(self, settings: RunSettings) -> None:
        self._attempt.cancel()
        attempt = self._new_attempt(settings, after=self._attempt)
        attempt.start()  # first, since another thread's `wait` may join it at once
        self._attempt = attempt

    def _watch_gpus(self, wanted: bool) -> None:
        def deliver(polls: Sequence[Poll]) -> None:
            self.gpus = polls

        self._stop_watching()
        self.gpus = None
        if wanted:
            self._stop_watching = sensors.watch_sensors(sensors.list_gpus, _GPU_POLL_S, deliver)

    def _new_attempt(self, settings: RunSettings, after: "_Attempt | None") -> "_Attempt":
        request = Measure(settings, self._plan, self._pace, evidence=self._evidence)
        return _Attempt(request, after, self._on_evidence)


class _Attempt(threading.Thread):
    """One run of one set of settings. It may take several runners, one after another."""

    def __init__(
        self, request: Measure, after: "_Attempt | None", on_evidence: OnEvidence | None
    ) -> None:
        super().__init__(daemon=True)
        self.record = Record(request.settings, live=request.plan is None)
        self.wants_ceilings = threading.Event()
        self.wanted_load: ChangeLoad | None = None
        self._asked_for_load: tuple[RunnerProcess, ChangeLoad] | None = None
        self._asked_for_ceilings: RunnerProcess | None = None
        self._request = request
        self._previous = after
        self._on_evidence = on_evidence
        self._cancelled = threading.Event()
        self._last_data: Frame | None = None
        # Keeps a frame from being taken of a record that is being replaced.
        self._handover = threading.RLock()

    def cancel(self) -> None:
        self._cancelled.set()

    def frame(self) -> Frame:
        with self._handover:
            frame = self.record.frame()
            if frame.timing:
                self._last_data = None
            elif self._last_data:
                return msgspec.structs.replace(self._last_data, status=frame.status)
            return frame

    def run(self) -> None:
        if self._previous and self._previous.is_alive():
            self._previous.join()  # it holds the device's memory
        self._previous = None
        failure, request = None, self._request
        try:
            while not self._cancelled.is_set() and (last_word := self._follow_runner(request)):
                if changed := self.record.changed_file():
                    raise RunError(f"the run needs a new runner, but {changed} has changed")
                if isinstance(last_word, GaveUp):
                    self._go_on_without(last_word)
                    request = msgspec.structs.replace(self._request, settings=self.record.settings)
                else:
                    request = self._renewal()
        except OnnxtopError as error:
            failure = Failure(str(error), error.exit_status)
        except Exception as error:  # a thread's traceback would land on the screen
            failure, traceback = failures.internal(error)
            self.record.log += tuple(map(printable, traceback))
        self.record.end(failure)

    def _follow_runner(self, request: Measure) -> GaveUp | NeedsRenewal | None:
        """Start a runner, and record what it says until it ends.

        Returns why another runner must follow this one, if one must.
        """
        record = self.record
        with RunnerProcess(request) as runner:
            record.follow(runner.pid)
            try:
                while not (self._cancelled.is_set() or record.is_over):
                    if last_word := self._listen(runner) or self._hung_suspect():
                        return last_word
            except EOFError:
                runner.stop()
                record.log = runner.log
                return self._after_death(runner)
        return None

    def _after_death(self, runner: RunnerProcess) -> GaveUp | None:
        """Blame a runner's end on the suspect if there is one, or else end the run."""
        record, cause = self.record, runner.cause_of_death()
        if changed := record.changed_file():  # a file that is cut short crashes whoever maps it
            cause += f" after {changed} changed"
        elif record.suspect.name and not runner.was_killed():
            return GaveUp(record.suspect.name, failures.unexplained(cause).message)
        record.end(failures.unexplained(cause))
        return None

    def _listen(self, runner: RunnerProcess) -> GaveUp | NeedsRenewal | None:
        self._pass_on_wish_for_ceilings(runner)
        self._pass_on_wish_for_load(runner)
        messages = runner.receive(_POLL_S)
        self.record.log = runner.log
        # Counted in polls, since time also passes while this process is suspended.
        if not messages:
            self.record.note_silence(_POLL_S)
        for message in messages:
            self.record.apply(message)
            if self._on_evidence and isinstance(message, Evidence):
                self._on_evidence(message)
            if message == InStage(Stage.MEASURING_CEILINGS):
                self.wants_ceilings.clear()
                self._asked_for_ceilings = None
            if isinstance(message, GaveUp | NeedsRenewal):
                return message
        return None

    def _pass_on_wish_for_ceilings(self, runner: RunnerProcess) -> None:
        """Ask for the ceilings if the user has: once of each runner, until one sets about it."""
        is_due = self.wants_ceilings.is_set() and self.record.is_measuring
        if is_due and runner is not self._asked_for_ceilings:
            self._asked_for_ceilings = runner
            runner.send(MeasureCeilings())

    def _pass_on_wish_for_load(self, runner: RunnerProcess) -> None:
        """Ask once of each runner that has another load: one may end before it reads this."""
        if not (wanted := self.wanted_load) or not self.record.is_measuring:
            return
        is_met = wanted.applied_to(self.record.settings) == self.record.settings
        if not is_met and self._asked_for_load != (runner, wanted):
            self._asked_for_load = runner, wanted
            runner.send(wanted)

    def _hung_suspect(self) -> GaveUp | None:
        suspect, silence_s = self.record.suspect, self.record.silence_s
        if not suspect.name or suspect.expected_s is None:
            return None
        if silence_s < _HANG_S + _HANG_FACTOR * suspect.expected_s or self.record.is_stopped:
            return None
        return GaveUp(suspect.name, f"it did not return in {silence_s:.0f} s")

    def _renewal(self) -> Measure:
        """The request for a runner that takes over.

        The run goes on under its old labels, so `auto` and a hub must not choose again.
        """
        frame = self.record.frame()
        assert frame.setup
        settings = self.record.settings.changed(
            model=frame.setup.model_path,
            provider=frame.setup.provider,
            generate=frame.generation is not None,
        )
        return msgspec.structs.replace(self._request, settings=settings)

    def _go_on_without(self, gave_up: GaveUp) -> None:
        given_up, earlier = self._request.given_up, self.record
        if gave_up.name in PROVIDER_NAMES:  # so the tracers that were blamed first are innocent
            for name in set(given_up) & set(TRACER_NAMES):
                del given_up[name]
        given_up[gave_up.name] = gave_up.cause
        with self._handover:
            if (frame := self.frame()).timing:
                self._last_data = frame
            self.record = Record(
                earlier.settings, live=self._request.plan is None, files=earlier.files
            )
            self.record.placement = earlier.placement  # it may be why the CPU takes over
        earlier.end()
