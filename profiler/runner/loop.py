"""The runner's main job: clean runs for the rate, and now and then a traced burst."""

import ctypes
import time
from array import array

import numpy as np
import psutil

from onnxtop.profiler.ort.causes import plain_cause
from onnxtop.profiler.protocol.channel import Inbox, Outbox
from onnxtop.profiler.protocol.messages import (
    Burst,
    CeilingsMeasured,
    Finished,
    Measure,
    MeasureCeilings,
    NeedsRenewal,
    Plan,
    Request,
    Runs,
    Suspect,
)
from onnxtop.profiler.runner.session.calibration import measure_ceilings
from onnxtop.profiler.runner.session.loaded_model import LoadedModel
from onnxtop.profiler.runner.session.witness import Witness
from onnxtop.profiler.runner.tracing.bursts import Bursts
from onnxtop.profiler.runner.tracing.device_bursts import DeviceBursts
from onnxtop.profiler.runner.tracing.leak_guard import LeakGuard
from onnxtop.profiler.runner.tracing.node_bursts import NodeBursts
from onnxtop.profiler.runner.tracing.pacing import Pacer, runs_in_burst
from onnxtop.profiler.runner.tracing.placement import check_placement
from onnxtop.profiler.stages import Stage

_SLICE_S = 0.1
_LIVE_SLICE_S = 0.2  # each one wakes the front process
_WARM_UP_S = 0.3
_WARM_UP_RUNS = 1000
_QUICK_RUN_S = 0.0005
_SLOW_RUN_S = 1.0  # one such run is warm-up enough
_BEFORE_ATTACH_S = 2.0
_ENOUGH_TRACED_RUNS = 8
_FINAL_TRACING_S = 1.0


def measure(request: Measure, inbox: Inbox[Request], outbox: Outbox) -> None:
    """Serve a `Measure`."""
    began = time.monotonic()
    loaded = LoadedModel(request.settings, request.given_up, outbox)
    witness = Witness(loaded, outbox if request.wants_evidence else None)
    witness.tell_files()  # in case the compile is what crashes
    with loaded.files.being_loaded():
        loop = _Loop(loaded, witness, inbox, outbox)
    with loaded.explaining_failures():
        loop.warm_up()
        witness.tell_files()
        if request.plan:
            loop.run_to_plan(request.plan)
        else:
            loop.run_until_renewal(Pacer(request.pace), LeakGuard(time.monotonic() - began))
    outbox.send(Finished() if request.plan else NeedsRenewal())
    outbox.drain()
    inbox.receive(None)  # hold the model until dismissed, so that the last reading still shows it


class _Loop:
    def __init__(
        self, loaded: LoadedModel, witness: Witness, inbox: Inbox[Request], outbox: Outbox
    ) -> None:
        self._loaded, self._inbox, self._outbox = loaded, inbox, outbox
        self._tracers = loaded.tracers
        self._run_s = 0.0
        self._traced_runs = 0
        self._has_noted_change = False
        self._bursts: Bursts | None = None
        if self._tracers.device_tracer:
            self._bursts = DeviceBursts(loaded, self._tracers.device_tracer, witness)
        elif self._tracers.name:
            self._bursts = NodeBursts(loaded)
        if self._bursts:
            self._bursts.open()
        else:
            loaded.open(loaded.options(profiled=loaded.provider.on_gpu))
        if not loaded.provider.on_gpu:  # or what loading has freed would count as the model's
            ctypes.CDLL(None).malloc_trim(0)

    def warm_up(self) -> None:
        loaded, provider = self._loaded, self._loaded.provider
        if provider.starts_slowly:
            loaded.enter_stage(Stage.COMPILING if provider.compiles else Stage.WARMING_UP)
            self._early_run()
        loaded.enter_stage(Stage.WARMING_UP)
        self._early_run()
        if self._bursts:
            with self._tracers.guarded(self._bursts.expected_s(self._run_s)):
                if first_picture := self._bursts.survey(self._run_s):
                    first_picture.provisional = True
                    self._publish(first_picture)
        elif provider.on_gpu:
            check_placement(loaded)
            if provider.compiles and not provider.saved_programs():  # a survey says so itself
                loaded.note("the provider saved no program, so the next start compiles again")
        if provider.captures_graph():
            self._time_runs(0)
        if self._run_s < _SLOW_RUN_S:
            self._time_runs(_WARM_UP_S, _WARM_UP_RUNS)
        self._outbox.send(Suspect(None))
        loaded.enter_stage(Stage.MEASURING)

    def run_until_renewal(self, pacer: Pacer, leaks: LeakGuard) -> None:
        """Time and trace for ever, or until the tracer has leaked and a new runner must follow."""
        # A tracer cannot detach from a captured graph, so the clean figure is taken first.
        captures = self._loaded.provider.captures_graph()
        pacer.due = time.monotonic() + (_BEFORE_ATTACH_S if captures else _SLICE_S)
        while True:
            until_burst_s = pacer.due - time.monotonic()
            self._clean_slice(min(until_burst_s, _LIVE_SLICE_S) if until_burst_s > 0 else _SLICE_S)
            if any(isinstance(request, MeasureCeilings) for request in self._inbox.receive(0)):
                self._send_ceilings()
                leaks.forgive()
            if time.monotonic() < pacer.due or self._outbox.is_congested():
                continue
            traced_on_device = self._trace(pacer) and self._tracers.device_tracer
            if traced_on_device and leaks.has_leaked_after_burst():
                if self._announce_renewal():
                    return
                leaks.forgive()

    def run_to_plan(self, plan: Plan) -> None:
        """Time the plan's runs, and only then trace, so that tracing cannot touch them."""
        runs, deadline = 0, time.monotonic() + plan.seconds
        while runs < plan.runs or time.monotonic() < deadline:
            runs += self._clean_slice(_SLICE_S, None if plan.seconds else plan.runs - runs)
        self._trace()
        deadline = time.monotonic() + _FINAL_TRACING_S
        while self._tracers.name and self._traced_runs < _ENOUGH_TRACED_RUNS:
            if self._traced_runs and time.monotonic() + self._run_s > deadline:
                break
            self._trace()

    def _announce_renewal(self) -> bool:
        """Tell the user of a leak, and return whether the runner can be renewed.

        It cannot once a file has changed, since the next runner must measure the same thing.
        """
        loaded, leaks = self._loaded, f"{self._tracers.name} leaks"
        if changed := loaded.files.first_changed():
            loaded.note(f"{leaks}, and {changed} has changed: memory grows until you restart")
        else:
            loaded.note(f"{leaks}, so the runner is renewed at times")
        return not changed

    def _early_run(self) -> None:
        began = time.monotonic()
        if self._bursts:
            self._bursts.early_run()
        else:
            self._loaded.run_without_capture()
        self._run_s = time.monotonic() - began

    def _clean_slice(self, seconds: float, limit: int | None = None) -> int:
        """Time some runs, and return how many of them the front process is told of."""
        if self._run_s < _QUICK_RUN_S:  # it would feel the work that is done between slices
            self._loaded.bound.time_runs(0)
        started = time.monotonic()
        durations = self._time_runs(seconds, limit)
        message = Runs(started, time.monotonic(), durations.tobytes(), self._resident_bytes())
        self._check_files()
        if self._outbox.is_congested():
            return 0
        self._outbox.send(message)
        return len(durations)

    def _resident_bytes(self) -> int:
        untraced_bytes = self._bursts.untraced_bytes if self._bursts else None
        return untraced_bytes or psutil.Process().memory_info().rss

    def _check_files(self) -> None:
        """Make sure that the runs so far are of the model that was loaded."""
        if changed := self._loaded.files.first_changed():
            self._loaded.files.refuse_overwritten()
            if not self._has_noted_change:
                self._has_noted_change = True
                self._loaded.note(f"{changed} has changed: the figures are of what was loaded")

    def _time_runs(self, seconds: float, limit: int | None = None) -> "array[int]":
        durations = self._loaded.bound.time_runs(seconds, limit)
        self._run_s = float(np.median(durations)) / 1e9
        return durations

    def _trace(self, pacer: Pacer | None = None) -> int:
        """Take one burst, if there is a tracer. Returns the number of runs in it."""
        if not (self._bursts and self._tracers.name):
            return 0
        started, run_s = time.monotonic(), self._run_s
        with self._tracers.guarded(self._bursts.expected_s(run_s)):
            burst = self._bursts.burst(runs_in_burst(run_s), run_s)
            if pacer:
                if run_s < _SLICE_S:  # the run after a burst finds the caches cold
                    burst.completed_runs += len(self._loaded.bound.time_runs(0))
                pacer.record(started, time.monotonic(), burst.completed_runs * run_s)
                burst.cost = pacer.cost
            self._publish(burst)
            self._traced_runs = len(burst.runs) + (0 if burst.retracts else self._traced_runs)
            return len(burst.runs)
        return 0

    def _publish(self, burst: Burst) -> None:
        burst.ended = time.monotonic()
        self._outbox.send(burst)
        self._outbox.drain(timeout=_SLICE_S)  # a large graph's burst overfills the pipe

    def _send_ceilings(self) -> None:
        self._loaded.enter_stage(Stage.MEASURING_CEILINGS)
        try:
            self._outbox.send(CeilingsMeasured(measure_ceilings(self._loaded.provider)))
        except Exception as error:  # such as too little memory; the model's run is still good
            self._loaded.note(f"cannot measure the ceilings: {plain_cause(str(error))}")
        self._loaded.bound.time_runs(0)
        self._loaded.enter_stage(Stage.MEASURING)
