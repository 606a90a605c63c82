"""A model's calls in a program, added up over its processes."""

import time
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from onnxtop.profiler.frame import Load, Program, Timing
from onnxtop.profiler.hook import wire
from onnxtop.profiler.monitor.program.mailbox import Calls, Worker
from onnxtop.profiler.monitor.program.shapes import ShapeCalls, timing_of
from onnxtop.profiler.monitor.record import LIVE_WINDOW_S
from onnxtop.profiler.monitor.run_window import HISTORY_POINTS, RunWindow
from onnxtop.profiler.protocol.messages import Runs

_OPEN_STRETCHES = 4096


class BusyTime:
    """For how long any call was under way, so that overlap counts once."""

    def __init__(self) -> None:
        self.busy_ns = self.first_ns = self.last_ns = 0
        self._settled_ns = 0
        self._starts = self._ends = np.empty(0, np.int64)  # a long call may yet cover these

    def add(self, calls: Calls) -> None:
        starts = np.concatenate([self._starts, calls["began_ns"]])
        ends = np.concatenate([self._ends, calls["began_ns"] + calls["took_ns"]])
        order = np.argsort(starts)
        starts, ends = starts[order], np.maximum.accumulate(ends[order])
        follows_gap = starts[1:] > ends[:-1]
        starts, ends = starts[np.r_[True, follows_gap]], ends[np.r_[follows_gap, True]]
        self.first_ns, self.last_ns = int(min(self.first_ns or starts[0], starts[0])), int(ends[-1])
        self.busy_ns = self._settled_ns + int((ends - starts).sum())
        self._settled_ns += int((ends - starts)[:-_OPEN_STRETCHES].sum())
        self._starts, self._ends = starts[-_OPEN_STRETCHES:], ends[-_OPEN_STRETCHES:]

    @property
    def span_ns(self) -> int:
        return self.last_ns - self.first_ns


class _Overlap:
    """The most calls that were ever under way at once, whichever poll or process brought them."""

    def __init__(self) -> None:
        self.most = 0
        self._starts = self._ends = np.empty(0, np.int64)  # of those that ended last

    def add(self, calls: Calls) -> None:
        starts = np.concatenate([self._starts, calls["began_ns"]])
        ends = np.concatenate([self._ends, calls["began_ns"] + calls["took_ns"]])
        order = np.argsort(ends, kind="stable")
        ended = np.searchsorted(ends[order], np.sort(starts), "right")
        self.most = max(self.most, int((np.arange(1, len(starts) + 1) - ended).max()))
        self._starts, self._ends = starts[order[-_OPEN_STRETCHES:]], ends[order[-_OPEN_STRETCHES:]]


class _Totals(NamedTuple):
    span_ns: int = 0
    calls: int = 0
    inferences: int = 0
    busy_ns: int = 0
    present_ns: int = 0
    """Each process's time from its first call on. Like `busy_ns`, it is summed over them."""

    def since(self, earlier: "_Totals") -> "_Totals":
        return _Totals(*(now - then for now, then in zip(self, earlier, strict=True)))


@dataclass
class _Caller:
    """What one process has done with the model."""

    calls: int = 0
    sessions: int = 0
    most_sessions: int = 0
    last_shape: int = 0
    seen: set[int] = field(default_factory=set)
    busy: BusyTime = field(default_factory=BusyTime)


class Traffic:
    def __init__(self) -> None:
        self.rate_history: deque[float] = deque(maxlen=HISTORY_POINTS)
        self.unread_calls = 0
        """Those that were overwritten in a ring, and so are counted without their times."""
        self.busy = BusyTime()
        self._recent, self._whole = RunWindow(LIVE_WINDOW_S), RunWindow(None)
        self._excused_ns: deque[int] = deque(maxlen=HISTORY_POINTS)
        self._callers: dict[Worker, _Caller] = {}
        self._overlap = _Overlap()
        self._departed = _Totals()
        self._departed_live_ns = 0
        """Their `present_ns` as the marks have it, with the idle time before they left."""
        self._marks = deque([_Totals()])
        self._last_second = _Totals()
        self._calls = self._inferences = self._processes = 0
        self._sessions = self._replaced = self._build_ns = self._call_ns = 0
        self._first_ms: float | None = None

    @property
    def latency_history_ms(self) -> tuple[float, ...]:
        return tuple(self._recent.latency_history_ms)

    def add_builds(self, worker: Worker, builds: Calls) -> None:
        caller = self._callers.setdefault(worker, _Caller())
        self._replaced -= caller.sessions - caller.most_sessions
        caller.sessions += len(builds)
        caller.most_sessions = max(caller.most_sessions, int(builds["ordinal"].max()))
        self._replaced += caller.sessions - caller.most_sessions
        self._sessions += len(builds)
        self._build_ns += int(builds["took_ns"].sum())

    def add(self, worker: Worker, calls: Calls, shapes: dict[int, ShapeCalls]) -> None:
        """Take a process's calls. `shapes` are by its own numbers for them."""
        caller = self._callers.setdefault(worker, _Caller())
        self._processes += not caller.calls
        unread = 0  # it falls back by a call that seemed to be lost, and was only recorded late
        if worker.was_overrun:
            unread = max(0, int(calls["ordinal"].max()) - caller.calls) - len(calls)
        caller.calls += len(calls) + unread
        self._calls += len(calls) + unread
        self.unread_calls += unread
        self._call_ns += int(calls["took_ns"].sum())
        self._overlap.add(calls)
        caller.busy.add(calls)
        self.busy.add(calls)
        is_first = calls["ordinal"] == 1
        if is_first.any():
            self._first_ms = self._first_ms or int(calls["took_ns"][is_first][0]) / 1e6
        is_clean = (calls["kind"] == wire.CLEAN) & ~is_first
        self._add_times(calls, is_clean)
        inferences = self._add_by_shape(caller, calls, is_clean, shapes)
        self._inferences += inferences + unread * inferences // len(calls)

    def retire(self, worker: Worker) -> None:
        if (caller := self._callers.pop(worker, None)) and caller.calls:
            self._departed = self._departed._replace(
                busy_ns=self._departed.busy_ns + caller.busy.busy_ns,
                present_ns=self._departed.present_ns + worker.last_ns - worker.first_ns,
            )
            marked_ns = self.busy.first_ns + self._marks[-1].span_ns
            self._departed_live_ns += max(marked_ns, caller.busy.last_ns) - caller.busy.first_ns

    def mark_time(self) -> None:
        """Move the window of the recent rates on. It stretches to hold the last call."""
        if not self._calls:
            return
        marks, now = self._marks, self._totals(time.monotonic_ns())
        if len(marks) > 2 and marks[-2].calls == now.calls:
            marks.pop()
        marks.append(now)
        while now.since(marks[1]).span_ns >= LIVE_WINDOW_S * 1e9 and marks[1].calls < now.calls:
            marks.popleft()
        if (second := now.since(self._last_second)).span_ns >= 1e9:
            self.rate_history.append(second.inferences * 1e9 / second.span_ns)
            self._last_second = now

    def figures(self, *, is_live: bool) -> tuple[Timing | None, Load | None, Program]:
        """Those of the last seconds, or else of all the time from the first call to the last."""
        program = Program(
            self._calls,
            self._processes,
            inferences=self._inferences,
            sessions=self._sessions,
            replaced_sessions=self._replaced,
            build_ms=self._build_ns / 1e6,
            call_ms=self._call_ns / 1e6,
            first_ms=self._first_ms,
        )
        if not self._calls:
            return None, None, program
        totals = self._marks[-1].since(self._marks[0]) if is_live else self._totals(None)
        timing = (self._recent if is_live else self._whole).timing(1, None)
        timing = timing or timing_of(np.array(self._excused_ns), 1, len(self._excused_ns))
        per_s = 1e9 / max(totals.span_ns, 1)
        rate = totals.inferences * per_s
        load = Load(
            self._overlap.most,
            sessions=max(1, self._sessions - self._replaced),
            achieved_rate=totals.calls * per_s,
            running_ms=timing.mean_ms,
        )
        share = min(1.0, totals.busy_ns / max(totals.present_ns, totals.busy_ns, 1))
        timing = replace(timing, rate=rate, completed=self._calls, drift=None, settled=None)
        return timing, load, replace(program, share_in_run=share)

    def span(self, *, is_live: bool) -> tuple[float, float]:
        """The time that `figures` are of, on the monotonic clock."""
        first_ns, marks = self.busy.first_ns, self._marks
        ends_ns = (marks[0].span_ns, marks[-1].span_ns) if is_live else (0, self.busy.span_ns)
        return (first_ns + ends_ns[0]) / 1e9, (first_ns + ends_ns[1]) / 1e9

    @property
    def has_clean_calls(self) -> bool:
        return self._whole.span is not None

    def _totals(self, until_ns: int | None) -> _Totals:
        """All so far, with time counted up to that moment or else up to the last call."""
        callers = {worker: each for worker, each in self._callers.items() if each.calls}
        if until_ns:  # this may never jump, since its growth is what counts
            spans_ns = [self._departed_live_ns]
            spans_ns += (until_ns - each.busy.first_ns for each in callers.values())
        else:
            spans_ns = [self._departed.present_ns, *(w.last_ns - w.first_ns for w in callers)]
        return _Totals(
            (until_ns or self.busy.last_ns) - self.busy.first_ns,
            self._calls,
            self._inferences,
            self._departed.busy_ns + sum(each.busy.busy_ns for each in callers.values()),
            sum(spans_ns),
        )

    def _add_times(self, calls: Calls, is_clean: NDArray[np.bool_]) -> None:
        self._excused_ns.extend(calls["took_ns"][~is_clean].tolist())
        if len(clean := calls[is_clean]):
            started, ended = clean["began_ns"][0] / 1e9, self.busy.last_ns / 1e9
            for window in (self._recent, self._whole):
                window.add(Runs(float(started), float(ended), clean["took_ns"].tobytes()))

    def _add_by_shape(
        self,
        caller: _Caller,
        calls: Calls,
        is_clean: NDArray[np.bool_],
        shapes: dict[int, ShapeCalls],
    ) -> int:
        """Returns the inferences of those calls."""
        subjects, inferences = calls["subject"], 0
        switched = subjects != np.r_[caller.last_shape or subjects[0], subjects[:-1]]
        caller.last_shape = int(subjects[-1])
        for number in np.unique(subjects).tolist():
            shape, own = shapes[number], np.flatnonzero(subjects == number)
            clean = is_clean[own]
            if number not in caller.seen:
                caller.seen.add(number)
                shape.add_first(int(calls["took_ns"][own[0]]), is_comparable=bool(clean[0]))
                clean[0] = False
            shape.add(calls["took_ns"][own], clean, switched[own])
            inferences += shape.batch * len(own)
        return inferences
