"""Requests to one model: a fixed feed back to back, or the load and the mix of a service."""

import threading
import time
from array import array
from collections.abc import Container, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np

from onnxtop.profiler import frame
from onnxtop.profiler.backends.sharing import sessions_for
from onnxtop.profiler.errors import InputError, OnnxtopError
from onnxtop.profiler.model.fp16.converter import convert_to_fp16
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.inputs.making import Inputs
from onnxtop.profiler.model.inputs.mixing import (
    MAX_PHASES,
    Group,
    group_by_shape,
    make_feeds,
    shapes_of,
)
from onnxtop.profiler.protocol.messages import ChangeLoad, LoadChanged, Served, Switched
from onnxtop.profiler.runner.session.bench import Bench
from onnxtop.profiler.runner.session.binding import can_bind
from onnxtop.profiler.runner.session.loaded_model import LoadedModel
from onnxtop.profiler.runner.workloads.schedule import Schedule
from onnxtop.profiler.runner.workloads.sessions import Sessions
from onnxtop.profiler.runner.workloads.switching import time_switching
from onnxtop.profiler.runner.workloads.traffic import Completed, Run, Traffic
from onnxtop.profiler.runner.workloads.workload import Crowd, Phase, Steps, Workload
from onnxtop.profiler.stages import Stage
from onnxtop.profiler.units import counted

_WARM_UP_S = 0.3
_LAST_CALL_S = 1.0  # past capacity, the backlog might take for ever


class Serving(Workload):
    """Each round is one request. A mix has a phase for each shape, and one feed has no name."""

    def __init__(
        self, bench: Bench, model: Model, notes: tuple[str, ...], *, one_feed: bool
    ) -> None:
        self._bench, settings = bench, bench.settings
        feeds = make_feeds(model, settings, lambda done: bench.enter_stage(Stage.MIXING, done))
        groups = group_by_shape(feeds) if settings.mix else [Group("", feeds)]
        commonest = max(groups, key=lambda group: len(group.feeds))
        if one_feed:
            groups = [commonest := Group("", [commonest.typical])]
        sources = (path for g in groups for path in (*g.typical.files, *g.typical.configs))
        bench.watch([*model.files, *sources])
        provider = bench.start_provider()
        notes += (*commonest.typical.notes, *_check(bench, groups))
        outlines = tuple(_outline(group, len(feeds)) for group in groups if group.name)
        bench.announce(model, commonest.typical, notes, outlines)

        self.loaded = LoadedModel(bench, model, commonest.typical)
        """The graph of the commonest shape."""
        if bench.needs_fp16_copy:
            bench.enter_stage(Stage.CONVERTING)
            self.loaded.path = convert_to_fp16(model, self.loaded.scratch)
        self._groups: dict[Phase, Group] = {}
        for group in groups:
            is_apart = bench.needs_one_program_each and group is not commonest
            loaded = self.loaded.for_other_shapes(group.typical) if is_apart else self.loaded
            switches = len(groups) > 1
            phase = Phase(group.name, loaded, provider.captures_graph(), is_switched_to=switches)
            self._groups[phase] = group
        self.phases = list(self._groups)
        self._feeds = [feed for group in groups for feed in group.feeds]
        self._number = {id(feed): number for number, feed in enumerate(self._feeds)}
        self._batches = np.array([feed.batch for feed in self._feeds])
        self._phase_of = np.repeat(range(len(groups)), [len(group.feeds) for group in groups])
        self._sessions = Sessions(self._feeds, [self.phases[at].loaded for at in self._phase_of])
        self._threads: list[ThreadPoolExecutor] = []
        self._settings = settings
        self._traffic: Traffic | None = None
        self._news: Served | None = None
        self._ends_by: float | None = None

    @property
    def is_traffic(self) -> bool:
        return self._traffic is not None

    @property
    def is_between_rounds(self) -> bool:
        return not (self._traffic and self._ends_by) or self._traffic.is_paused

    def rehearse(self) -> Iterator[tuple[Phase, float]]:
        return ((phase, phase.loaded.run_without_capture()) for phase in self.stage_rehearsed())

    def stage_rehearsed(self) -> Iterator[Phase]:
        return map(self._staged, self.phases)

    def stage_next(self, wanted: Container[Phase]) -> Phase | None:
        return next((self._staged(phase) for phase in self.phases if phase in wanted), None)

    def begin(self) -> None:
        if len(self.phases) > 1:
            self._bench.tell(Switched(time_switching([*self._groups.values()], self._time_ms)))
        if self._settings.serves:
            self.change_load(ChangeLoad(self._settings.concurrency, self._settings.request_rate))

    def change_load(self, change: ChangeLoad) -> None:
        settings = change.applied_to(self._settings)
        sessions = sessions_for(self._bench.provider, settings)
        self.pause()
        try:
            self._sessions.open(sessions)
            self._warm_up(settings.workers)
        except OnnxtopError:
            self._sessions.open(sessions_for(self._bench.provider, self._settings))
            raise
        self._settings = settings
        schedule = Schedule(len(self._feeds), settings.request_rate, settings.seed)
        self._traffic, self.rounds = Traffic(schedule, settings.workers), 0
        self._bench.tell(LoadChanged(change, sessions))

    def pause(self) -> None:
        if self._traffic:
            with self.loaded.explaining_failures():
                self._traffic.pause()

    def wind_up(self) -> None:
        if self._traffic:
            self._traffic.end_schedule()
            self._ends_by = time.monotonic() + _LAST_CALL_S

    def time_steps(
        self, seconds: float, rounds: int | None = None, until: Container[Phase] = ()
    ) -> dict[Phase, Steps]:
        if not (traffic := self._traffic):
            phase = self._staged(self.phases[0])
            with phase.loaded.explaining_failures():
                durations_ns = phase.loaded.bound.time_runs(seconds, rounds)
            return self._counted({phase: Steps(durations_ns)})
        if rounds and not self._ends_by:
            traffic.schedule.most = self.rounds + rounds
        with self.loaded.explaining_failures():
            if traffic.is_paused:
                self._resume(traffic, self._settings.workers)
            traffic.serve(seconds)
        if self._ends_by and (traffic.is_done or time.monotonic() > self._ends_by):
            self.pause()  # which waits for those in flight, so that the slowest count too
            if unsent := traffic.unsent:
                self._bench.note(f"no figure holds {counted(unsent, 'request')} that never started")
        done = traffic.collect()
        self._news = self._served(done, traffic.backlog)
        places = self._phase_of[done.feeds]
        timed = {
            self.phases[at]: Steps(array("q", done.running_ns[places == at].tobytes()))
            for at in set(places.tolist())  # np.unique would stall a request to import numpy.ma
        }
        return self._counted(timed)

    def news(self) -> Served | None:
        return self._news

    def crowd(self, phase: Phase, run_s: float) -> Crowd | None:
        workers, rate = self._settings.workers, self._settings.request_rate
        in_flight = min(workers, round(rate * run_s)) if rate else workers
        if in_flight < 2:
            return None
        feed = self._number[id(self._groups[phase].typical)]
        runs = [stage(feed) for stage in self._sessions.stages(in_flight)]
        together = threading.Barrier(in_flight)

        def run_one(run: Run) -> None:
            together.wait()
            run()

        def run_all() -> None:
            threads = zip(self._threads, runs[1:], strict=False)
            others = [thread.submit(run_one, run) for thread, run in threads]
            try:
                run_one(runs[0])
            finally:
                wait(others)
            for other in others:
                other.result()

        return Crowd(in_flight, run_all)

    def _staged(self, phase: Phase) -> Phase:
        self.pause()
        self._sessions.stage(self._number[id(self._groups[phase].typical)])
        return phase

    def _warm_up(self, workers: int) -> None:
        """Streams and arenas grow with the requests in flight, so all workers warm up together."""
        traffic = Traffic(Schedule(len(self._feeds), None, self._settings.seed), workers)
        with self.loaded.explaining_failures():
            try:
                self._resume(traffic, workers)
                traffic.serve(_WARM_UP_S)
            finally:
                traffic.pause()

    def _resume(self, traffic: Traffic, workers: int) -> None:
        """On a GPU a worker keeps its thread, which may have been set up for its session."""
        # Once a session on the CPU has been profiled, each thread that runs it keeps statistics
        # until it is profiled itself, or ends.
        while self._threads and not self._bench.provider.on_gpu:
            self._threads.pop().shutdown()
        self._threads += [ThreadPoolExecutor(1) for _ in range(len(self._threads), workers - 1)]
        traffic.resume(self._sessions.stages(workers), self._threads[: workers - 1])

    def _counted(self, timed: dict[Phase, Steps]) -> dict[Phase, Steps]:
        self.rounds += sum(len(steps.durations_ns) for steps in timed.values())
        return timed

    def _served(self, done: Completed, backlog: int) -> Served:
        ended = time.monotonic()
        return Served(
            ended - done.wall_ns / 1e9,
            ended,
            (done.waiting_ns + done.running_ns).tobytes(),
            inferences=int(self._batches[done.feeds].sum()),
            waiting_ns=int(done.waiting_ns.sum()),
            sender_ns=int(done.sender_ns.sum()),
            backlog=backlog,
        )

    def _time_ms(self, feed: Inputs) -> float:
        return self._sessions.stage(self._number[id(feed)]).run_without_capture() * 1000


def _outline(group: Group, feeds: int) -> frame.Phase:
    typical = group.typical
    return frame.Phase(
        group.name, typical.specs, batch=typical.batch, share=len(group.feeds) / feeds
    )


def _check(bench: Bench, groups: Sequence[Group]) -> Iterator[str]:
    """Refuse what the provider cannot run safely, and give notes on what it will do."""
    settings, provider = bench.settings, bench.provider
    sessions_for(provider, settings)
    stays = can_bind(groups[0].typical.values)
    if provider.captures_graph() and (settings.offload_copy or not stays):
        raise InputError(
            "graph capture needs inputs that stay on the device: "
            "numeric tensors, and no --enable-offload-copy"
        )
    if not stays:
        yield "times include passing inputs and outputs: only numeric tensors can stay"
    shapes = len({shapes_of(feed) for group in groups for feed in group.feeds})
    if shapes > 1 and bench.needs_one_program_each:
        cause = f"{provider.label} compiles again whenever a session's shapes change"
        cause = (
            cause if provider.compiles_each_shape else "--fixed-shapes ties a session to its shapes"
        )
        if shapes > MAX_PHASES:
            raise InputError(
                f"{cause}, so --mix takes at most {MAX_PHASES} shapes, not {shapes}: "
                "pad the inputs to a few sizes"
            )
        yield f"each shape has sessions of its own, since {cause}"
    if not provider.on_gpu and (settings.sessions or 1) > 1 and not settings.threads:
        yield "each session has a thread for every core: share the cores out with --threads"
