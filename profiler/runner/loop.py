"""The runner's main job: clean steps for the rate, and now and then a traced burst."""

import statistics
import time
from collections.abc import Container

import psutil

from onnxtop.profiler.errors import OnnxtopError
from onnxtop.profiler.ort.causes import plain_cause
from onnxtop.profiler.protocol.channel import Inbox, Outbox
from onnxtop.profiler.protocol.messages import (
    CeilingsMeasured,
    ChangeLoad,
    Finished,
    FirstRun,
    Measure,
    MeasureCeilings,
    NeedsRenewal,
    Pace,
    Plan,
    Request,
    Runs,
    Suspect,
)
from onnxtop.profiler.runner.session.bench import Bench
from onnxtop.profiler.runner.session.calibration import measure_ceilings
from onnxtop.profiler.runner.session.witness import Witness
from onnxtop.profiler.runner.tracing.leak_guard import LeakGuard
from onnxtop.profiler.runner.tracing.pacing import Pacer, share_out
from onnxtop.profiler.runner.tracing.phase_tracing import PhaseTracing
from onnxtop.profiler.runner.workloads.choosing import load_workload
from onnxtop.profiler.runner.workloads.weighing import Scales
from onnxtop.profiler.runner.workloads.workload import Phase, Steps, Workload
from onnxtop.profiler.stages import Stage

_SLICE_S = 0.1
_LIVE_SLICE_S = 0.25  # each one wakes the front process, and leaves the device idle meanwhile
_RECENT_STEPS = 31
_WARM_UP_S = 0.3
_WARM_UP_ROUNDS = 1000
_QUICK_RUN_S = 0.0005
_SLOW_RUN_S = 1.0  # one such run is warm-up enough
_BEFORE_ATTACH_S = 2.0


def measure(request: Measure, inbox: Inbox[Request], outbox: Outbox) -> None:
    """Serve a `Measure`."""
    bench = Bench(request.settings, request.given_up, outbox)
    workload = load_workload(bench)
    witness = Witness(bench, request.evidence)
    witness.tell_files(())  # in case the compile is what crashes
    with bench.files.being_loaded():
        tracing = PhaseTracing(bench, workload, witness, is_live=not request.plan)
    loop = _Loop(bench, workload, tracing, inbox)
    loop.warm_up()
    witness.tell_files(workload.graphs)
    if request.plan:
        loop.run_to_plan(request.plan)
    else:
        loop.run_until_renewal(request.pace, witness)
    outbox.send(Finished() if request.plan else NeedsRenewal())
    outbox.drain()
    inbox.receive(None)  # hold the model until dismissed, so that the last reading still shows it


class _Loop:
    def __init__(
        self, bench: Bench, workload: Workload, tracing: PhaseTracing, inbox: Inbox[Request]
    ) -> None:
        self._bench, self._workload, self._tracing = bench, workload, tracing
        self._inbox, self._outbox = inbox, bench.outbox
        self._run_s: dict[Phase, float] = {}
        self._has_noted_change = False
        self._scales = Scales(bench, workload)
        self._first_s = 0.0
        self._process = psutil.Process()

    def warm_up(self) -> None:
        bench, provider = self._bench, self._bench.provider
        if provider.starts_slowly:
            bench.enter_stage(Stage.COMPILING if provider.compiles else Stage.WARMING_UP)
            for phase, run_s in self._workload.rehearse():
                self._note_rehearsal(phase, run_s)
        bench.enter_stage(Stage.WARMING_UP)
        for phase, run_s in self._workload.rehearse():
            self._note_rehearsal(phase, run_s)
            self._tracing.survey(phase, run_s)
        self._tracing.end_survey(self._run_s)
        if provider.captures_graph():
            while self._workload.phases[-1] not in self._time_steps(0):
                pass
        if sum(self._run_s.values()) < _SLOW_RUN_S:
            self._time_steps(_WARM_UP_S, _WARM_UP_ROUNDS)
        self._outbox.send(self._scales.after_warm_up(self._first_s))
        self._outbox.send(Suspect(None))
        self._workload.begin()
        bench.enter_stage(Stage.MEASURING)

    def run_until_renewal(self, pace: Pace, witness: Witness) -> None:
        """Time and trace for ever, or until the tracer has leaked and a new runner must follow."""
        # A tracer cannot detach from a captured graph, so the clean figure is taken first.
        wait_s = _BEFORE_ATTACH_S if self._bench.provider.captures_graph() else _SLICE_S
        phases, leaks = self._workload.phases, LeakGuard(pace)
        on_gpu = bool(self._bench.tracers.device_tracer)
        budgets = share_out(pace, len(phases), on_gpu=on_gpu, evenly=self._workload.is_traffic)
        pacers = {
            phase: Pacer(budget, pace.shortest_period_s, time.monotonic() + wait_s)
            for phase, budget in zip(phases, budgets, strict=True)
        }
        while True:
            witness.tell_outputs(self._workload.outputs)
            waits_s = {phase: pacer.due - time.monotonic() for phase, pacer in pacers.items()}
            until_burst_s = min((s for s in waits_s.values() if s > 0), default=_SLICE_S)
            self._clean_slice(min(until_burst_s, _LIVE_SLICE_S), until=self._due(pacers))
            for request in self._inbox.receive(0):
                self._serve(request)
                leaks.forgive()
            if not (phase := self._workload.stage_next(self._due(pacers))):
                continue
            has_traced = self._tracing.burst(phase, self._run_s[phase], pacers[phase])
            if has_traced and self._bench.tracers.device_tracer and leaks.has_leaked_after_burst():
                if self._announce_renewal():
                    return
                leaks.forgive()

    def run_to_plan(self, plan: Plan) -> None:
        """Time the plan's rounds, and only then trace, so that tracing cannot touch them."""
        workload = self._workload
        rounds, deadline = 0, time.monotonic() + plan.seconds
        while rounds < plan.runs or time.monotonic() < deadline:
            rounds += self._clean_slice(_SLICE_S, None if plan.seconds else plan.runs - rounds)
        workload.wind_up()
        while not workload.is_between_rounds:  # so that every depth and request counts alike
            self._clean_slice(_SLICE_S, 1)
        for phase in workload.stage_rehearsed() if self._bench.tracers.name else ():
            self._tracing.trace_enough(phase, self._run_s[phase])

    def _due(self, pacers: dict[Phase, Pacer]) -> list[Phase]:
        if self._outbox.is_congested() or not self._bench.tracers.name:
            return []
        return [phase for phase, pacer in pacers.items() if pacer.due <= time.monotonic()]

    def _announce_renewal(self) -> bool:
        """Tell the user of a leak, and return whether the runner can be renewed.

        It cannot once a file has changed, since the next runner must measure the same thing.
        """
        bench, leaks = self._bench, f"{self._bench.tracers.name} leaks"
        if changed := bench.files.first_changed():
            bench.note(f"{leaks}, and {changed} has changed: memory grows until you restart")
        else:
            bench.note(f"{leaks}, so the runner is renewed at times")
        return not changed

    def _note_rehearsal(self, phase: Phase, run_s: float) -> None:
        if phase not in self._run_s:
            self._outbox.send(FirstRun(phase.name, run_s * 1000))
            self._first_s += run_s
        self._run_s[phase] = run_s

    def _clean_slice(
        self, seconds: float, rounds: int | None = None, until: Container[Phase] = ()
    ) -> int:
        """Time some steps, and return how many rounds the front process is told of."""
        workload = self._workload
        is_one_feed = len(workload.phases) == 1 and not workload.is_traffic
        if is_one_feed and sum(self._run_s.values()) < _QUICK_RUN_S:
            workload.time_steps(0)  # it would feel the work that is done between slices
        before, started = workload.rounds, time.monotonic()
        timed = self._time_steps(seconds, rounds, until)
        ended, resident_bytes = time.monotonic(), self._resident_bytes()
        self._check_files()
        if self._outbox.is_congested():
            return 0
        for phase, steps in timed.items():
            times, depths = steps.durations_ns.tobytes(), steps.depths.tobytes()
            self._outbox.send(Runs(started, ended, times, resident_bytes, phase.name, depths))
        if news := workload.news():
            self._outbox.send(news)
        return workload.rounds - before

    def _resident_bytes(self) -> int:
        return self._tracing.untraced_bytes or self._process.memory_info().rss

    def _check_files(self) -> None:
        """Make sure that the runs so far are of the model that was loaded."""
        if changed := self._bench.files.first_changed():
            self._bench.files.refuse_overwritten()
            if not self._has_noted_change:
                self._has_noted_change = True
                self._bench.note(f"{changed} has changed: the figures are of what was loaded")

    def _time_steps(
        self, seconds: float, rounds: int | None = None, until: Container[Phase] = ()
    ) -> dict[Phase, Steps]:
        timed = self._workload.time_steps(seconds, rounds, until)
        for phase, steps in timed.items():
            self._run_s[phase] = statistics.median(steps.durations_ns[-_RECENT_STEPS:]) / 1e9
        return timed

    def _serve(self, request: Request) -> None:
        match request:
            case MeasureCeilings():
                self._send_ceilings()
            case ChangeLoad():
                self._change_load(request)
        self._bench.enter_stage(Stage.MEASURING)

    def _change_load(self, change: ChangeLoad) -> None:
        self._bench.enter_stage(Stage.CHANGING_LOAD)
        try:
            self._workload.change_load(change)
        except OnnxtopError as error:  # such as too little memory
            self._bench.note(f"the load stays as it is: {error}")

    def _send_ceilings(self) -> None:
        self._workload.pause()
        self._bench.enter_stage(Stage.MEASURING_CEILINGS)
        try:
            self._outbox.send(CeilingsMeasured(measure_ceilings(self._bench.provider)))
        except Exception as error:  # such as too little memory; the model's run is still good
            self._bench.note(f"cannot measure the ceilings: {plain_cause(str(error))}")
        if not self._workload.is_traffic:  # whose every request counts
            self._workload.time_steps(0)
