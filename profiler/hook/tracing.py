"""Node and kernel times from inside the program.

ONNX Runtime profiles the first calls of a model, which is the survey. On the CPU that gives the
node times. On a GPU it goes on through the first burst, and tells which node launched each kernel.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from onnxtop.profiler.activity import Activity
from onnxtop.profiler.backends.tracer import TracerUnavailableError
from onnxtop.profiler.hook import wire
from onnxtop.profiler.hook.gate import PATIENCE_S, Gate
from onnxtop.profiler.hook.tracers import GuestTracer
from onnxtop.profiler.hook.watched import WatchedModel

_WARM_UP_CALLS, _WARM_UP_S = 8, 2.0
_BURST_CALLS, _BURST_S = 8, 1.0
_LONGEST_ATTACHMENT_S = 2.0
_MOST_CROWDED_CALLS = 3


@dataclass
class Call:
    """One call of a model, as far as it has got."""

    model: WatchedModel
    shape: int
    is_surveyed: bool
    is_async: bool = False
    has_result: bool = False
    is_slowed: bool = False
    tracer: str = ""
    skew_ns: int = 0
    activities: list[Activity] = field(default_factory=list)


class Tracing:
    """The surveys and bursts of one process."""

    def __init__(
        self, models: Collection[WatchedModel], gate: Gate, send: Callable[[wire.Message], None]
    ) -> None:
        self.is_attached = False
        """A tracer is slowing every call, and waits for one to detach it."""
        self.works_outside_calls = False
        """The program moves data to or from a GPU by itself."""
        self._models, self._gate, self._send = models, gate, send
        self._tracers: dict[str, GuestTracer | str] = {}
        self._lock = threading.RLock()
        self._failed_detachments = 0

    def load_tracer(self, vendor: str, asked: str) -> None:
        """Do this before the vendor's runtime loads, if possible: one tracer demands that."""
        with self._lock:
            try:
                self._tracers[vendor] = self._tracers.get(vendor) or GuestTracer(vendor, asked)
            except TracerUnavailableError as error:
                self._tracers[vendor] = str(error)

    def inherit(self, parent: "Tracing") -> None:
        """Take over after a fork, which no tracer's threads survive."""
        self.works_outside_calls = parent.works_outside_calls
        self._tracers = dict.fromkeys(parent._tracers, "the process was forked after using a GPU")

    def ask_for_burst(self, model: WatchedModel) -> None:
        if model.vendor and model.is_warm and not model.no_tracing:
            model.calls_to_trace, model.crowded_calls = _BURST_CALLS, 0

    def is_busy_with(self, model: WatchedModel) -> bool:
        return bool(model.survey or model.calls_to_trace or not (model.is_warm or model.no_tracing))

    def give_up(self, model: WatchedModel, cause: str) -> None:
        model.no_tracing, model.calls_to_trace = cause, 0
        self.end_survey(model)
        self._send(wire.NoTracing(model.facts.number, cause))

    def end_survey(self, model: WatchedModel) -> None:
        survey, model.survey = model.survey, None
        if survey:
            survey.end()

    @contextlib.contextmanager
    def around(self, call: Call) -> Iterator[None]:
        """Let a call go ahead, alone and under the tracer if a burst wants it."""
        if call.is_async and call.model.calls_to_trace:
            self.give_up(call.model, "calls of run_async cannot be traced on a GPU")
        thread = 0 if call.is_async else threading.get_native_id()
        with contextlib.ExitStack() as stack:
            if not (call.model.calls_to_trace and self._enter_alone(call, stack)):
                stack.close()
                stack.enter_context(self._gate.passing())
            call.is_slowed = call.is_slowed or call.is_surveyed or self.is_attached
            began_ns = time.time_ns()
            yield
            span_ns = began_ns, time.time_ns()
        if call.has_result and (call.is_surveyed or call.tracer):
            traced = call.tracer, call.skew_ns, call.activities
            self._send(wire.Traced(call.shape, thread, span_ns, call.is_surveyed, *traced))

    def advance(self, model: WatchedModel) -> None:
        """Between two calls: begin the first burst, end the survey, and detach, when it is time."""
        with self._lock:
            if model.calls and not model.is_warm:
                model.first_ended_s = model.first_ended_s or time.monotonic()
                is_late = time.monotonic() - model.first_ended_s >= _WARM_UP_S
                model.is_warm = is_late or model.calls >= _WARM_UP_CALLS
                self.ask_for_burst(model)
        if model.is_warm and not model.calls_to_trace:
            self.end_survey(model)
        is_wanted = any(each.calls_to_trace for each in list(self._models))
        for tracer in self._attached():
            if (
                not is_wanted
                or time.monotonic() - (tracer.attached_at or 0) > _LONGEST_ATTACHMENT_S
            ):
                self._detach(tracer)

    def withdraw(self) -> None:
        """End all that is under way."""
        for model in list(self._models):
            model.calls_to_trace = 0
            self.end_survey(model)
        for tracer in self._attached():
            self._detach(tracer)

    def _enter_alone(self, call: Call, stack: contextlib.ExitStack) -> bool:
        model = call.model
        tracer = self._tracers[model.vendor or ""]
        if isinstance(tracer, str):
            self.give_up(model, tracer)
            return False
        if not stack.enter_context(self._gate.shut()):
            self._note_crowding(model)
            return False
        if not model.calls_to_trace:  # other threads have finished the burst meanwhile
            return False
        try:
            with self._gate.bolt:
                call.skew_ns = tracer.start(launches=call.is_surveyed)
        except TracerUnavailableError as error:
            self.give_up(model, f"{tracer.name}: {error}")
            return False
        finally:
            self.is_attached = bool(self._attached())
        call.is_slowed = True
        stack.callback(self._stop, call, tracer, time.monotonic())
        return True

    def _stop(self, call: Call, tracer: GuestTracer, began_s: float) -> None:
        model, took_s = call.model, time.monotonic() - began_s
        counts_for = 1 + int(_BURST_CALLS * took_s / _BURST_S)
        try:
            with self._gate.bolt:
                activities = tracer.stop()
        except TracerUnavailableError as error:
            self.give_up(model, f"{tracer.name}: {error}")
            return
        if self._gate.was_forced:
            self._note_crowding(model)
        else:
            call.tracer, call.activities = tracer.name, activities
            model.calls_to_trace = max(0, model.calls_to_trace - counts_for)

    def _note_crowding(self, model: WatchedModel) -> None:
        model.crowded_calls += 1
        if model.crowded_calls == _MOST_CROWDED_CALLS:
            self.give_up(
                model, f"no call could run alone without holding others for {PATIENCE_S:g} s"
            )

    def _attached(self) -> list[GuestTracer]:
        tracers = (each for each in list(self._tracers.values()) if isinstance(each, GuestTracer))
        return [each for each in tracers if each.attached_at is not None]

    def _detach(self, tracer: GuestTracer) -> None:
        has_graph = any(each.facts.captures_graph for each in list(self._models))
        with self._gate.shut() as is_alone, self._gate.bolt:
            if tracer.attached_at is None:
                return
            if is_alone and not self._gate.inside:
                with contextlib.suppress(TracerUnavailableError):
                    tracer.detach(has_graph=has_graph, works_outside_calls=self.works_outside_calls)
            else:
                self._failed_detachments += 1
                if self._failed_detachments >= _MOST_CROWDED_CALLS:
                    tracer.stay("calls are always under way")
            self.is_attached = bool(self._attached())
        if tracer.must_stay:
            stays = f"{tracer.name} stays attached, since {tracer.must_stay}"
            self._send(wire.Note(None, f"{stays}. That slows launches; --tracer none avoids it"))
