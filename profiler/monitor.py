"""Keeping a model running, and knowing at any moment how it is doing."""

import threading
from typing import Self

import msgspec

from onnxtop.profiler.analysis.findings import find
from onnxtop.profiler.errors import EXIT_RUN_FAILED, RunError
from onnxtop.profiler.frame import Failure, Frame
from onnxtop.profiler.live.record import Record
from onnxtop.profiler.runtime.messages import Measure, MeasureCeilings, Pace, Plan, TracerFailed
from onnxtop.profiler.runtime.process import RunnerProcess
from onnxtop.profiler.settings import RunSettings

_POLL_S = 0.1


class Monitor:
    """The one source of frames. Any thread may call any method, and only `stop` waits."""

    def __init__(
        self, settings: RunSettings, plan: Plan | None = None, pace: Pace | None = None
    ) -> None:
        self._plan, self._pace = plan, pace or Pace()
        self._attempt = _Attempt(Measure(settings, plan, self._pace), after=None)

    def start(self) -> None:
        self._attempt.start()

    def stop(self) -> None:
        """End the run, free the device and remove the runner's files."""
        self._attempt.cancel()
        if self._attempt.is_alive():
            self._attempt.join()

    def restart(self, settings: RunSettings | None = None) -> None:
        """Begin again in a new runner, with the same settings or with others."""
        previous = self._attempt
        previous.cancel()
        request = Measure(settings or previous.record.settings, self._plan, self._pace)
        self._attempt = _Attempt(request, after=previous)
        self._attempt.start()

    def frame(self) -> Frame:
        attempt = self._attempt
        with attempt.lock:
            frame = attempt.record.frame()
        return msgspec.structs.replace(frame, findings=find(frame))

    def reset(self) -> None:
        """Forget the statistics, and go on."""
        with self._attempt.lock:
            self._attempt.record.reset()

    def measure_ceilings(self) -> None:
        """Pause the model to measure the device. The result arrives in a later frame."""
        self._attempt.wants_ceilings.set()

    def wait(self, timeout: float) -> None:
        """Return after `timeout`, or as soon as the run is over."""
        self._attempt.join(timeout)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()


class _Attempt(threading.Thread):
    """One run of one set of settings. It takes a new runner each time that a tracer fails."""

    def __init__(self, request: Measure, after: "_Attempt | None") -> None:
        super().__init__(daemon=True)
        self.lock = threading.Lock()
        self.record = Record(request.settings, live=request.plan is None)
        self.wants_ceilings = threading.Event()
        self._request = request
        self._previous = after
        self._cancelled = threading.Event()

    def cancel(self) -> None:
        self._cancelled.set()

    def run(self) -> None:
        if self._previous and self._previous.is_alive():
            self._previous.join()  # it holds the device's memory
        self._previous = None
        failure = None
        try:
            while not self._cancelled.is_set() and (failed := self._follow_runner()):
                self._request.failed_tracers[failed.name] = failed.cause
                with self.lock:
                    self.record.end()
                    self.record = Record(self._request.settings, live=self._request.plan is None)
        except RunError as error:
            failure = Failure(str(error), EXIT_RUN_FAILED)
        except Exception as error:  # a thread's traceback would land on the screen
            failure = Failure(f"internal error: {error!r}", EXIT_RUN_FAILED)
        with self.lock:
            self.record.end(failure)

    def _follow_runner(self) -> TracerFailed | None:
        record = self.record
        with RunnerProcess(self._request) as runner:
            record.runner_pid = runner.pid
            try:
                while not (self._cancelled.is_set() or record.is_over):
                    if failed := self._listen(runner):
                        return failed
            except EOFError:
                runner.stop()
                record.log = runner.log
                return self._blame(runner)
        return None

    def _listen(self, runner: RunnerProcess) -> TracerFailed | None:
        if self.wants_ceilings.is_set():
            self.wants_ceilings.clear()
            runner.send(MeasureCeilings())
        messages = runner.receive(_POLL_S)
        with self.lock:
            self.record.log = runner.log
            # Counted in polls, since time also passes while this process is suspended.
            self.record.silence_s += _POLL_S if not messages else 0
            for message in messages:
                if isinstance(message, TracerFailed):
                    return message
                self.record.apply(message)
        return None

    def _blame(self, runner: RunnerProcess) -> TracerFailed:
        """A dead runner's tracer gives way to the next, if it may have been the cause."""
        tracer, cause = self.record.tracer, f"the runner {runner.cause_of_death()}"
        # A GPU tracer can hook the runtime from the moment that it is loaded.
        hooked = tracer.name != "nodes" and not self.record.has_measured
        if tracer.name and (tracer.active or hooked) and not runner.was_killed():
            return TracerFailed(tracer.name, cause)
        raise RunError(cause)
