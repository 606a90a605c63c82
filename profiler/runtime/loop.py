"""The runner's main job: clean runs for the rate, and now and then a traced burst."""

import time
from array import array

import numpy as np

from onnxtop.profiler.runtime.calibration import measure_ceilings
from onnxtop.profiler.runtime.channel import Inbox, Outbox
from onnxtop.profiler.runtime.messages import (
    Burst,
    CeilingsMeasured,
    Finished,
    Measure,
    MeasureCeilings,
    Notice,
    Plan,
    Request,
    Runs,
)
from onnxtop.profiler.runtime.pacing import Pacer, runs_in_burst
from onnxtop.profiler.runtime.subject import Subject
from onnxtop.profiler.tracing.bursts import Bursts
from onnxtop.profiler.tracing.choice import TracerChoice
from onnxtop.profiler.tracing.device_bursts import DeviceBursts
from onnxtop.profiler.tracing.node_bursts import NodeBursts

_SLICE_S = 0.1
_WARM_UP_S = 0.3
_WARM_UP_RUNS = 1000
_SLOW_RUN_S = 1.0  # one such run is warm-up enough
_BEFORE_ATTACH_S = 2.0
_ENOUGH_TRACED_RUNS = 8
_FINAL_TRACING_S = 1.0


def measure(request: Measure, inbox: Inbox[Request], outbox: Outbox) -> None:
    tracers = TracerChoice(request.settings, request.failed_tracers, outbox)
    subject = Subject(request.settings, tracers, outbox)
    loop = _Loop(subject, tracers, Pacer(request.pace), inbox, outbox)
    loop.load()
    with subject.explaining_failures():
        loop.warm_up()
        loop.run(request.plan)
    outbox.send(Finished())
    outbox.drain()
    inbox.receive(None)  # hold the model until dismissed, so that the last reading still shows it


class _Loop:
    def __init__(
        self,
        subject: Subject,
        tracers: TracerChoice,
        pacer: Pacer,
        inbox: Inbox[Request],
        outbox: Outbox,
    ) -> None:
        self._subject, self._tracers, self._inbox, self._outbox = subject, tracers, inbox, outbox
        self._pacer = pacer
        self._run_s = 0.0
        self._traced_runs = 0
        self._bursts: Bursts | None = None
        if tracers.device_tracer:
            self._bursts = DeviceBursts(subject, tracers.device_tracer)
        elif tracers.name:
            self._bursts = NodeBursts(subject)

    def load(self) -> None:
        if self._bursts:
            self._bursts.open()
        else:
            self._subject.open(self._subject.options())

    def warm_up(self) -> None:
        subject = self._subject
        # Providers compile, or search for algorithms, in the first run of each shape.
        fused = subject.provider.fuses_graph
        subject.enter_phase("compiling" if fused else "warming up")
        if self._bursts:
            self._run_s = self._bursts.first_run()
            subject.enter_phase("warming up")
            with self._tracers.guarded():
                self._publish(self._bursts.survey(self._run_s))
        else:
            self._time_runs(0)
        if self._run_s < _SLOW_RUN_S or subject.provider.vendor != "cpu":
            self._time_runs(0)
        if self._run_s < _SLOW_RUN_S:
            self._time_runs(_WARM_UP_S, _WARM_UP_RUNS)
        subject.enter_phase("")

    def run(self, plan: Plan | None) -> None:
        started, runs = time.monotonic(), 0
        # A tracer cannot detach from a captured graph, so the clean figure is taken first.
        if self._subject.provider.captures_graph():
            self._pacer.due = float("inf") if plan else started + _BEFORE_ATTACH_S
        else:
            self._pacer.due = started + _SLICE_S
        while not (plan and runs >= plan.runs and time.monotonic() - started >= plan.seconds):
            if runs and time.monotonic() >= self._pacer.due and not self._outbox.is_congested():
                self._trace()
            runs += self._clean_slice(plan.runs - runs if plan and not plan.seconds else None)
            for request in self._inbox.receive(0):
                if isinstance(request, MeasureCeilings):
                    self._send_ceilings()
        self._trace_until_enough()

    def _clean_slice(self, limit: int | None) -> int:
        started = time.monotonic()
        until_burst_s = self._pacer.due - started
        durations = self._time_runs(
            until_burst_s if 0 < until_burst_s < _SLICE_S else _SLICE_S, limit
        )
        message = Runs(started, time.monotonic(), durations.tobytes())
        if self._outbox.is_congested():
            return 0
        self._outbox.send(message)
        return len(durations)

    def _time_runs(self, seconds: float, limit: int | None = None) -> "array[int]":
        durations = self._subject.bound.time_runs(seconds, limit)
        self._run_s = float(np.median(durations)) / 1e9
        return durations

    def _trace_until_enough(self) -> None:
        deadline = time.monotonic() + _FINAL_TRACING_S
        while self._tracers.name and self._traced_runs < _ENOUGH_TRACED_RUNS:
            if self._traced_runs and time.monotonic() + self._run_s > deadline:
                break
            self._trace()

    def _trace(self) -> None:
        if not (self._bursts and self._tracers.name):
            return
        started, run_s = time.monotonic(), self._run_s
        with self._tracers.guarded():
            burst = self._bursts.burst(runs_in_burst(run_s), run_s)
            if run_s < _SLICE_S:  # the run after a burst finds the caches cold
                burst.completed_runs += len(self._subject.bound.time_runs(0))
            self._pacer.record(started, time.monotonic(), burst.completed_runs * run_s)
            burst.cost = self._pacer.cost
            self._publish(burst)

    def _publish(self, burst: Burst | None) -> None:
        if burst:
            burst.ended = time.monotonic()
            self._traced_runs += len(burst.runs)
            self._outbox.send(burst)
            self._outbox.drain(timeout=_SLICE_S)  # a large graph's burst overfills the pipe

    def _send_ceilings(self) -> None:
        self._subject.enter_phase("measuring ceilings")
        try:
            self._outbox.send(CeilingsMeasured(measure_ceilings(self._subject.provider)))
        except Exception as error:  # such as too little memory; the model's run is still good
            self._outbox.send(Notice(f"cannot measure the ceilings: {error}"))
        self._subject.bound.time_runs(0)
        self._subject.enter_phase("")
