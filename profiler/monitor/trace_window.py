"""The recent traced runs, and the profile that they add up to."""

import itertools
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from onnxtop.profiler.activity import ActivityKind
from onnxtop.profiler.backends.kernel_names import demangle, library_of, symbol_of
from onnxtop.profiler.backends.registry import backend_of
from onnxtop.profiler.frame import Device, EarlierRun, Instruction, Kernel, Profile, Span
from onnxtop.profiler.protocol.messages import NO_NODE, Burst, Launch, TracedNode, TracedRun
from onnxtop.profiler.statistics import FEWEST_TRACED_RUNS

_RUNS_KEPT = 24

_Owner = int | tuple[str, int]
"""An instruction: a node's number, or a symbol and which launch of it in the run (0 for all)."""
_Bar = tuple[ActivityKind, int, int | None]
"""What a `Span` says besides its times."""
_Column = tuple[_Owner, str | None]
"""Something whose time is summed in each run: one kernel of an owner, or a node's own call."""
_Part = tuple[int, str | None]
"""A column as its owner has it: its number, and its kernel."""


@dataclass(frozen=True)
class _Run:
    start_ns: int
    duration_ms: float
    columns: NDArray[np.int64]
    """One entry for each call and launch, in order, like the rest."""
    starts_ms: NDArray[np.float64]
    durations_ms: NDArray[np.float64]
    streams: NDArray[np.int64]

    def timeline(self, bars: dict[int, _Bar]) -> tuple[Span, ...]:
        arrays = (self.columns, self.starts_ms, self.durations_ms, self.streams)
        rows = zip(*(array.tolist() for array in arrays), strict=True)
        return tuple(
            Span(start, ms, *bars[column], stream)
            for column, start, ms, stream in rows
            if column in bars
        )


class TraceWindow:
    """Turns each burst into a profile of the last few traced runs."""

    def __init__(self, device: Device, *, fused: bool) -> None:
        self._backend = backend_of(device.vendor)
        self._on_device, self._fused = device.is_gpu, fused
        self._nodes: list[TracedNode] = []
        self._columns: dict[_Column, int] = {}
        self._latest_launch: dict[int, Launch] = {}
        self._runs: deque[_Run] = deque(maxlen=_RUNS_KEPT)
        self._last_burst: list[_Run] = []
        self._shapes_vary = self._is_outdated = self._is_reset = False
        self._bursts = 0

    def add(self, burst: Burst) -> Profile | None:
        self._nodes = burst.nodes or self._nodes
        self._shapes_vary = burst.shapes_vary
        if not burst.runs:
            return None
        names = list(map(demangle, burst.names))
        self._last_burst = [self._tabulate(run, names) for run in burst.runs]
        if self._is_outdated:
            self._runs.clear()
        self._is_outdated = burst.provisional
        self._runs.extend(self._last_burst)
        while self._is_reset and len(self._runs) > max(len(burst.runs), FEWEST_TRACED_RUNS):
            self._runs.popleft()
        self._is_reset = False
        self._bursts += 1
        return _as_one_timeline(self._profile()) if burst.overlaps else self._profile()

    def forget_runs(self) -> None:
        """Have the next burst start afresh."""
        self._is_outdated = True

    def reset(self) -> None:
        """Have the next burst keep only the runs that it needs to outvote one of its own.

        Unlike `add`, this may be called from any thread.
        """
        self._is_reset = True

    def _tabulate(self, run: TracedRun, names: list[str]) -> _Run:
        calls = [
            (self._column(call.node, None), call.start_ns, call.duration_ns, 0)
            for call in run.calls
        ]
        launches = [
            (column, launch.start_ns, launch.duration_ns, launch.stream)
            for column, launch in self._launch_columns(run, names)
        ]
        # Copies of the inputs come before the first node.
        leading = next((i for i, launch in enumerate(run.launches) if launch.node != NO_NODE), 0)
        rows = launches[:leading] + calls + launches[leading:]
        columns, starts_ns, durations_ns, streams = np.array(rows, np.int64).reshape(-1, 4).T
        return _Run(
            run.start_ns,
            run.duration_ns / 1e6,
            columns,
            starts_ns / 1e6,
            durations_ns / 1e6,
            streams,
        )

    def _launch_columns(self, run: TracedRun, names: list[str]) -> Iterator[tuple[int, Launch]]:
        launches_of: Counter[str] = Counter()
        for launch in run.launches:
            name = names[launch.name]
            owner: _Owner = launch.node
            if owner == NO_NODE:
                symbol = symbol_of(name, self._backend)
                launches_of[symbol] += self._fused
                owner = (symbol, launches_of[symbol])
            column = self._column(owner, name)
            self._latest_launch[column] = launch
            yield column, launch

    def _column(self, owner: _Owner, kernel: str | None) -> int:
        return self._columns.setdefault((owner, kernel), len(self._columns))

    def _profile(self) -> Profile:
        columns, size = list(self._columns), len(self._columns)
        counts = np.array([np.bincount(run.columns, minlength=size) for run in self._runs])
        times = np.array([np.bincount(r.columns, r.durations_ms, size) for r in self._runs], float)
        varies = self._shapes_vary or bool((counts != counts[0]).any())

        members: dict[_Owner, list[_Part]] = {}
        in_order = np.concatenate([self._runs[-1].columns, np.flatnonzero(counts.sum(axis=0))])
        for column in dict.fromkeys(in_order.tolist()):
            owner, kernel = columns[column]
            members.setdefault(owner, []).append((column, kernel))
        places = {owner: place for place, owner in enumerate(members)}
        owners = np.array([places.get(owner, 0) for owner, _ in columns], np.int64)
        samples = np.array([np.bincount(owners, run, len(members)) for run in times], float)
        calls = np.array([np.bincount(owners, run, len(members)) for run in counts], float)
        # Kernels are averaged over the runs that their instruction's mean keeps, so they add up.
        weights = _weights(samples, calls)
        figures = _Figures(
            counts.mean(axis=0).tolist(),
            (times * weights[:, owners]).sum(axis=0).tolist(),
            times.T,
        )
        names = self._unique_names()
        instructions = tuple(
            self._instruction(owner, names, parts, figures, tuple(sample.tolist()))
            for (owner, parts), sample in zip(members.items(), samples.T, strict=True)
        )
        return self._assemble(instructions, self._bars(members), varies)

    def _unique_names(self) -> list[str]:
        """A name for each node, numbered where nodes of different subgraphs share one."""
        names: dict[str, None] = {}
        repeats: Counter[str] = Counter()
        for traced in self._nodes:
            name = base = traced.node.name
            while name in names:
                repeats[base] += 1
                name = f"{base} ({repeats[base] + 1})"
            names[name] = None
        return list(names)

    def _instruction(
        self,
        owner: _Owner,
        node_names: list[str],
        parts: list[_Part],
        figures: "_Figures",
        samples_ms: tuple[float, ...],
    ) -> Instruction:
        kernels = tuple(self._kernel(c, name, figures) for c, name in parts if name is not None)
        time_ms = sum(figures.time_ms[column] for column, _ in parts)
        if isinstance(owner, tuple):
            symbol, launch = owner
            name = f"{symbol} #{launch}" if launch else f"{symbol} (no node)"
            calls = sum(kernel.calls for kernel in kernels)
            return Instruction(name, symbol, time_ms, calls, samples_ms, kernels=kernels)
        traced = self._nodes[owner]
        return Instruction(
            node_names[owner],
            traced.node.op_type,
            time_ms,
            sum(figures.calls[column] for column, name in parts if name is None),
            samples_ms,
            traced.node,
            kernels,
            traced.on_cpu,
            traced.host_ms,
        )

    def _kernel(self, column: int, name: str, figures: "_Figures") -> Kernel:
        launch = self._latest_launch[column]
        return Kernel(
            name,
            symbol_of(name, self._backend),
            launch.kind,
            figures.calls[column],
            figures.time_ms[column],
            tuple(figures.samples_ms[column].tolist()),
            library_of(name, self._backend) if launch.kind == "kernel" else None,
            launch.grid,
            launch.block,
        )

    def _bars(self, members: dict[_Owner, list[_Part]]) -> dict[int, _Bar]:
        """The columns that a timeline shows: kernels, or on the CPU the nodes' own calls."""
        bars: dict[int, _Bar] = {}
        for instruction, parts in enumerate(members.values()):
            kernels = [column for column, name in parts if name is not None]
            for kernel, column in enumerate(kernels):
                bars[column] = (self._latest_launch[column].kind, instruction, kernel)
            if not self._on_device:
                bars[parts[0][0]] = ("kernel", instruction, None)
        return bars

    def _assemble(
        self, instructions: tuple[Instruction, ...], bars: dict[int, _Bar], varies: bool
    ) -> Profile:
        *earlier, last = self._last_burst
        kernels = [(kernel, owner) for owner in instructions for kernel in owner.kernels]
        copy_ms = sum(kernel.time_ms for kernel, _ in kernels if kernel.kind != "kernel")
        orphans = [k.time_ms for k, owner in kernels if k.kind == "kernel" and not owner.node]
        return Profile(
            clock="device" if self._on_device else "host",
            instructions=instructions,
            kernel_ms=max(0.0, sum(instruction.time_ms for instruction in instructions) - copy_ms),
            copy_ms=float(copy_ms),
            launches=float(sum(kernel.calls for kernel, _ in kernels)) if self._on_device else None,
            unattributed_ms=0.0 if self._fused else float(sum(orphans)),
            varies=varies,
            timeline=last.timeline(bars),
            traced_run_ms=last.duration_ms,
            earlier_runs=tuple(
                EarlierRun(
                    (run.start_ns - last.start_ns) / 1e6, run.duration_ms, run.timeline(bars)
                )
                for run in earlier
            ),
            traced_runs=len(self._runs),
            bursts=self._bursts,
        )


class _Figures(NamedTuple):
    """The calls and times of each column, over the runs in the window."""

    calls: list[float]
    time_ms: list[float]
    samples_ms: NDArray[np.float64]
    """Converted a column at a time: one call for all of them would hold the GIL too long."""


def _as_one_timeline(profile: Profile) -> Profile:
    """For a burst whose runs overlapped, and so have one start."""
    spans = itertools.chain(profile.timeline, *(run.timeline for run in profile.earlier_runs))
    return replace(
        profile,
        timeline=tuple(sorted(spans, key=lambda span: span.start_ms)),
        earlier_runs=(),
        runs_at_once=len(profile.earlier_runs) + 1,
    )


def _weights(samples: NDArray[np.float64], calls: NDArray[np.float64]) -> NDArray[np.float64]:
    """What each run (row) counts for in the time of each instruction (column).

    That time is the trimmed mean of one call, times the mean number of calls. So a branch that is
    seldom taken counts as often as it is, and a run that was held up does not count at all: the
    slowest is dropped even from two, since waiting can only add time.
    """
    ran = calls > 0
    each_ms = np.divide(samples, calls, out=np.full(samples.shape, np.inf), where=ran)
    ranks, runs = each_ms.argsort(axis=0).argsort(axis=0), ran.sum(axis=0)
    kept = (ranks >= runs // 4) & (ranks < runs - np.maximum(runs // 4, runs > 1))
    divisors = calls * kept.sum(axis=0)
    weights = np.zeros(samples.shape)
    np.divide(calls.mean(axis=0), divisors, out=weights, where=kept)
    return weights
