"""All that is known of one run, and the frame that it makes."""

import threading
import time
from pathlib import Path

import msgspec

from onnxtop.profiler.analysis.blending import mean_profile
from onnxtop.profiler.errors import EXIT_RUN_FAILED
from onnxtop.profiler.frame import (
    Ceilings,
    Failure,
    Frame,
    Load,
    Phase,
    Placement,
    Profile,
    Sensors,
    State,
    Status,
    Timing,
    Tracing,
)
from onnxtop.profiler.monitor.load_log import LoadLog
from onnxtop.profiler.monitor.memory_log import MemoryLog
from onnxtop.profiler.monitor.phase_record import PhaseRecord
from onnxtop.profiler.monitor.run_window import RunWindow
from onnxtop.profiler.monitor.scheduling import CpuMeter, CpuTime, Pulse
from onnxtop.profiler.monitor.sensor_log import SensorPoller
from onnxtop.profiler.monitor.token_log import TokenLog
from onnxtop.profiler.protocol import failures, messages
from onnxtop.profiler.protocol.file_stamps import FileStamps
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.stages import Stage

LIVE_WINDOW_S = 10.0

_LIVE_POLL_S, _BATCH_POLL_S = 1.0, 0.2  # a poll of NVML takes 4 to 8 ms of a core
_LEAST_PATIENCE_S = 5.0
_BLOCKED_PATIENCE_S = 30.0  # it may be waiting for a network or a disk


class Record:
    """What the runners of one run have said.

    One thread applies messages, while any may reset it or take a frame.
    """

    def __init__(
        self, settings: RunSettings, *, live: bool, files: FileStamps | None = None
    ) -> None:
        self.settings = settings
        self.files = files
        """What every runner of the run must load."""
        self.log: tuple[str, ...] = ()
        self.silence_s = 0.0
        self.placement: Placement | None = None
        self.suspect = messages.Suspect(None)
        self._lock = threading.RLock()
        self._pulse: Pulse | None = None
        self._meter: CpuMeter | None = None
        self._tracer = messages.TracerState(None)
        self._live = live
        self._state: State = "starting"
        self._failure: Failure | None = None
        self._began = self._stage_began = time.monotonic()
        self._stage = Stage.STARTING
        self._stage_percent: int | None = None
        self._measuring_since: float | None = None
        self._ended: float | None = None
        self._resumed = self._start_up_s = 0.0
        self._slowest_slice_s = 0.0
        self._loaded: messages.Loaded | None = None
        self._phases: dict[str, PhaseRecord] = {}
        self._main: PhaseRecord | None = None  # the last, which a frame's own figures are of
        self._tokens: TokenLog | None = None
        self._traffic: LoadLog | None = None
        self._blend: Profile | None = None
        self._lost_runs = 0
        self._untouched_run_ms: float | None = None
        self._poller: SensorPoller | None = None
        self._resident_bytes: int | None = None
        self._ceilings: Ceilings | None = None
        self._memory = MemoryLog()

    @property
    def profile(self) -> Profile | None:
        if self._is_mix:
            return self._blend
        return self._main.profile if self._main else None

    @property
    def is_over(self) -> bool:
        return self._ended is not None

    @property
    def is_measuring(self) -> bool:
        return self._state == "running" and self._stage is Stage.MEASURING

    @property
    def is_stopped(self) -> bool:
        return self._pulse is not None and self._pulse.is_stopped()

    @property
    def _is_mix(self) -> bool:
        return bool(self.settings.mix)

    def follow(self, pid: int) -> None:
        """Take the messages from here on to be that runner's."""
        self._pulse, self._meter = Pulse(pid), CpuMeter(pid)

    def note_silence(self, seconds: float) -> None:
        self.silence_s += seconds
        if self._pulse and not self.is_measuring:
            self._pulse.check(seconds)

    def apply(self, message: messages.Message) -> None:
        if self.is_over:
            return
        self.silence_s = 0.0
        if isinstance(message, messages.Finished) and self._poller:
            self._poller.wait_for_reading()
        if isinstance(message, messages.Burst):
            self._add_burst(message)
        else:
            with self._lock:
                self._apply(message)

    def changed_file(self) -> Path | None:
        """A file that is no longer what the runner loaded."""
        return next(iter(self.files.changed()), None) if self.files else None

    def end(self, failure: Failure | None = None) -> None:
        with self._lock:
            if self.is_over:
                return
            self._state, self._failure = ("failed" if failure else "finished"), failure
            self._ended = time.monotonic()
            if self._poller:
                self._poller.stop()

    def reset(self) -> None:
        """Start the statistics again.

        The figures stay until others arrive, which in a stall or a pause may be never.
        """
        with self._lock:
            if self._state != "running":
                return
            self._measuring_since = time.monotonic()
            for phase in self._phases.values():
                phase.reset()
            if self._tokens:
                self._tokens.forget_steps()
            if self._traffic:
                self._traffic.reset()

    def frame(self) -> Frame:
        with self._lock:
            return self._frame()

    def _apply(self, message: messages.Message) -> None:
        match message:
            case messages.InStage():
                self._enter_stage(message.stage, message.percent)
            case messages.NeedsRenewal():
                self._enter_stage(Stage.RENEWING)
            case messages.Loaded():
                self._take_setup(message)
            case messages.TracerState():
                self._tracer = message
            case messages.Suspect():
                self.suspect = message
            case messages.Notice():
                self._add_note(message.text)
            case messages.Failed():
                self.end(message.failure)
            case messages.Finished():
                self.end()
            case _:
                self._take_figures(message)

    def _take_figures(self, message: messages.Message) -> None:
        match message:
            case messages.Placed():
                self._take_placement(message)
            case messages.Runs():
                self._add_runs(message)
            case messages.Served():
                self._add_served(message)
            case messages.LoadChanged():
                self._change_load(message)
            case messages.Switched():
                for name, switching in message.phases.items():
                    self._phases[name].take_switching(switching)
            case messages.FirstRun():
                self._phases[message.phase].take_first_run(message.duration_ms)
            case messages.Generated() if self._tokens:
                self._tokens.add_tokens(message)
            case messages.Weighed() | messages.Allocated():
                self._memory.take(message)
            case messages.CeilingsMeasured():
                self._ceilings = message.ceilings

    def _frame(self) -> Frame:
        now, loaded = self._ended or time.monotonic(), self._loaded
        timing, load = self._figures()
        history_ms = tuple(runs.latency_history_ms) if (runs := self._runs) else ()
        rates = (loaded.batch * 1000 / ms for ms in history_ms) if loaded else ()
        phases = tuple(each.phase() for name, each in self._phases.items() if name)
        return Frame(
            taken_at=time.time() - (time.monotonic() - now),
            status=self._status(now),
            settings=self.settings,
            setup=loaded.setup if loaded else None,
            batch=loaded.batch if loaded else None,
            timing=timing,
            rate_history=tuple(self._traffic.rate_history if self._traffic else rates),
            latency_history_ms=history_ms,
            profile=self.profile,
            tracing=self._tracing(now),
            sensors=self._sensors(phases, timing),
            ceilings=self._ceilings,
            placement=self.placement,
            phases=phases,
            generation=self._tokens.generation(phases) if self._tokens else None,
            load=load,
            memory=self._memory.memory(self._resident_bytes),
        )

    @property
    def _runs(self) -> RunWindow | None:
        """Those that the frame's own figures are of."""
        if self._traffic:
            return self._traffic.latencies
        return self._main.runs if self._main else None

    def _figures(self) -> tuple[Timing | None, Load | None]:
        if not (self._main and self._loaded):
            return None, None
        if self._traffic:
            shapes = [timing for each in self._phases.values() if (timing := each.timing())]
            return self._traffic.figures(shapes, self._loaded.empty_run_ms)
        load = Load(within_budget=self._main.runs.within_budget)
        return self._main.timing(), load if self.settings.latency_budget else None

    def _change_load(self, changed: messages.LoadChanged) -> None:
        settings = changed.change.applied_to(self.settings)
        if self._traffic and settings == self.settings:  # a renewed runner goes on as before
            return
        _, before = self._figures()
        self.settings, self._measuring_since = settings, None
        self._traffic = self._traffic or LoadLog(self._new_window)
        level = Load(settings.workers, settings.request_rate, sessions=changed.sessions)
        self._traffic.change_level(level, before)
        for phase in self._phases.values():
            phase.reset()

    def _new_window(self) -> RunWindow:
        return RunWindow(LIVE_WINDOW_S if self._live else None, self.settings.latency_budget)

    def _enter_stage(self, stage: Stage, percent: int | None = None) -> None:
        now = time.monotonic()
        if stage is not self._stage:
            self._stage_began = now
        self._stage, self._stage_percent = stage, percent
        if stage is Stage.MEASURING:
            self._resumed = now
            if self._meter:
                self._meter.take()  # what came before is not of the runs
            if self._state == "starting":
                self._state, self._start_up_s = "running", now - self._began

    def _take_setup(self, loaded: messages.Loaded) -> None:
        self.files = self.files or loaded.file_stamps
        if loaded.file_stamps != self.files:
            message = "the model or its data changed on disk while the runner was being renewed"
            self.end(Failure(message, EXIT_RUN_FAILED))
            return
        if self._loaded:  # a renewed runner goes on with the same run, but numbers nodes anew
            for phase in self._phases.values():
                phase.traces.forget_runs()
            return
        setup = loaded.setup
        self._loaded = loaded
        for outline in loaded.phases or [Phase("")]:
            self._main = PhaseRecord(outline, loaded, self._new_window)
            self._phases[outline.name] = self._main
        if loaded.generation:
            self._tokens = TokenLog(loaded.generation, loaded.batch)
        self._poller = SensorPoller(setup.device, _LIVE_POLL_S if self._live else _BATCH_POLL_S)

    def _take_placement(self, placed: messages.Placed) -> None:
        assert self._loaded
        self.placement = placed.placement
        if (flops := placed.flops_by_type) is not None:
            self._loaded.setup = msgspec.structs.replace(self._loaded.setup, flops_by_type=flops)

    def _add_note(self, text: str) -> None:
        assert self._loaded
        setup = self._loaded.setup
        notes = tuple(dict.fromkeys((*setup.notes, text)))
        self._loaded.setup = msgspec.structs.replace(setup, notes=notes)

    def _add_runs(self, runs: messages.Runs) -> None:
        self._measuring_since = self._measuring_since or runs.started
        self._slowest_slice_s = max(self._slowest_slice_s, runs.ended - runs.started)
        if self._stage is Stage.MEASURING:
            self._stage_began = runs.ended
        if runs.ended > self._measuring_since:
            phase = self._phases[runs.phase]
            is_own = phase is self._main and not self._traffic
            phase.add_runs(runs, self._cpu_time() if is_own else None)
            self._resident_bytes = runs.resident_bytes
            if self._tokens:
                self._tokens.add_steps(runs)

    def _add_served(self, served: messages.Served) -> None:
        assert self._traffic
        if self._stage is Stage.MEASURING:  # waiting for a request is no long run
            self._stage_began = time.monotonic()
        if served.ended > (self._measuring_since or 0):
            self._traffic.add(served, self._cpu_time() if served.latencies_ns else None)

    def _cpu_time(self) -> CpuTime | None:
        return self._meter.take(_LIVE_POLL_S if self._live else 0) if self._meter else None

    def _add_burst(self, burst: messages.Burst) -> None:
        phase = self._phases[burst.phase]
        if burst.retracts:
            phase.traces.forget_runs()
        profile = phase.traces.add(burst)  # slow for a large graph, so done outside the lock
        with self._lock:
            self._lost_runs += burst.lost_runs
            if burst.retracts and phase.profile:
                self._lost_runs += phase.profile.traced_runs
                phase.profile = None
            if profile:
                self._note_attachment()
                phase.profile, phase.burst = profile, burst
            shapes = [each.phase() for each in self._phases.values() if self._is_mix]
        self._blend = mean_profile(shapes)

    def _note_attachment(self) -> None:
        """Under capture the tracer stays from its first burst on, so earlier runs are set apart."""
        assert self._loaded
        assert self._main
        if self._live and self._loaded.setup.graph_capture and not self._last_bursts():
            untouched = self._main.timing()
            self._untouched_run_ms = untouched.total_ms if untouched else None
            for phase in self._phases.values():
                phase.runs.forget_runs()
            if self._traffic:
                self._traffic.reset()

    def _last_bursts(self) -> list[messages.Burst]:
        return [phase.burst for phase in self._phases.values() if phase.burst]

    def _status(self, now: float) -> Status:
        state, failure = self._state, self._failure
        if self._has_stalled():
            state = "stalled"
            failure = failures.unexplained(f"has not answered for {self.silence_s:.0f} s")
        elapsed_s = now - self._measuring_since if self._measuring_since else 0.0
        stage, stage_s = self._stage.value, now - self._stage_began
        return Status(state, stage, stage_s, elapsed_s, failure, self.log, self._stage_percent)

    def _has_stalled(self) -> bool:
        if self.is_measuring:
            return self.silence_s > self._patience_s()
        # Loading may take any time, so there only a runner that does not run has stalled.
        if self.is_over or not self._pulse:
            return False
        patience_s = _LEAST_PATIENCE_S if self.is_stopped else _BLOCKED_PATIENCE_S
        return min(self.silence_s, self._pulse.still_s) > patience_s

    def _patience_s(self) -> float:
        # Until a run has been timed, start-up stands in: it holds at least one.
        expected_s = (self._slowest_slice_s or self._start_up_s) + (self.suspect.expected_s or 0)
        return max(_LEAST_PATIENCE_S, 4 * expected_s)

    def _tracing(self, now: float) -> Tracing:
        if not (self._main and (bursts := self._last_bursts())):
            return Tracing(self._tracer.name, self._tracer.unavailable, lost_runs=self._lost_runs)
        untouched_ms, timing = self._untouched_run_ms, self._main.timing()
        costs = [burst.cost for burst in bursts if burst.cost is not None]
        return Tracing(
            self._tracer.name,
            self._tracer.unavailable,
            age_s=max(0.0, now - bursts[-1].ended),
            cost=sum(costs) if costs else None,
            residual=timing.total_ms / untouched_ms - 1 if timing and untouched_ms else None,
            untouched_run_ms=untouched_ms,
            lost_runs=self._lost_runs,
        )

    def _sensors(self, phases: tuple[Phase, ...], timing: Timing | None) -> Sensors | None:
        if not (self._poller and self._loaded and self._runs):
            return None
        span = per_inference_s = None
        if timing and (runs := self._runs.span):
            span = (max(runs[0], self._resumed), runs[1])  # power in a pause is not the model's
            if self._tokens:
                per_inference_s = self._tokens.seconds_per_token(phases)
            elif self._traffic:
                per_inference_s = 1 / timing.rate
            else:
                per_inference_s = self._runs.wall_s_per_run / self._loaded.batch
        sensors = self._poller.log.summary(span, per_inference_s)
        if not sensors or self._loaded.setup.device.is_gpu:
            return sensors
        return msgspec.structs.replace(sensors, run_memory_bytes=self._resident_bytes)
