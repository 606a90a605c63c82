"""The profile that ONNX Runtime writes for any program, as a report and a frame."""

import math
from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from onnxtop.profiler.backends.provider import CPU_PROVIDER
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats.report.frames import uniquely_named
from onnxtop.profiler.formats.report.writing import build_report, instruction_lines
from onnxtop.profiler.formats.snapshot.reading import MAX_AXES, Stored
from onnxtop.profiler.frame import Frame, Instruction, Node, Profile, Span, Status, Tensor, Timing
from onnxtop.profiler.model.graph.origins import module_in_name
from onnxtop.profiler.ort.node_profile import NodeEvent, ProfiledRun, parse_profile
from onnxtop.profiler.statistics import percentile, trimmed_mean
from onnxtop.profiler.units import counted

_MOST_SAMPLES = 256


def decode_profile(text: str, name: str, note: Callable[[str], None]) -> Stored:
    """Read a profile. `note` is told what its figures are, since they are not a clean run's."""
    runs = [run for run in parse_profile(text.encode()) if run.duration_ns]
    if not runs:
        raise InputError(
            f"{name} is a profile of ONNX Runtime, but no whole run can be read from it"
        )
    warm = runs[1:] or runs
    frame = Frame(status=Status("finished"), timing=_timing(warm), profile=_profile(warm))
    assert frame.profile
    lines = tuple(instruction_lines(frame.profile))
    report = msgspec.structs.replace(build_report(frame), instructions=lines)
    note(f"{name} is a profile of ONNX Runtime: {'; '.join(_caveats(text, runs, frame.profile))}")
    return Stored(report, frame)


def _caveats(text: str, runs: Sequence[ProfiledRun], profile: Profile) -> list[str]:
    used = f"{counted(len(runs) - 1, 'run')} after the first" if runs[1:] else "one cold run"
    caveats = [
        f"its times are of {used}, slowed by profiling",
        "it gives no batch size, so the rate counts runs",
    ]
    if any(each.node and each.node.provider != CPU_PROVIDER for each in profile.instructions):
        caveats.append("a node on a GPU has the time of its launch, not of its kernels")
    if not text[-100:].rstrip().endswith("]"):
        caveats.append("it is cut off")
    return caveats


def _timing(runs: Sequence[ProfiledRun]) -> Timing:
    times = np.sort([run.duration_ns / 1e6 for run in runs])
    total_ms = trimmed_mean(times)
    return Timing(
        total_ms=total_ms,
        rate=1000 / total_ms,
        runs=len(runs),
        min_ms=float(times[0]),
        max_ms=float(times[-1]),
        mean_ms=float(times.mean()),
        median_ms=float(np.median(times)),
        p90_ms=percentile(times, 0.90),
        p95_ms=percentile(times, 0.95),
        p99_ms=percentile(times, 0.99),
    )


class _Row:
    """The calls of one node, by the number of the run. A node may be absent from most runs."""

    def __init__(self, place: int, first: NodeEvent) -> None:
        self.place = place
        self._first = first
        self._calls = 0
        self._times_ms: dict[int, float] = {}

    def add(self, run: int, event: NodeEvent) -> None:
        self._calls += 1
        self._times_ms[run] = self._times_ms.get(run, 0.0) + event.own_ns / 1e6

    def is_in_all(self, runs: int) -> bool:
        return len(self._times_ms) == runs and self._calls % runs == 0

    def instruction(self, runs: int, *, varies: bool) -> Instruction:
        event, times = self._first, list(self._times_ms.values())
        op, provider = event.arguments.op_name, event.arguments.provider
        node = Node(event.name, op, provider, *_tensors(event), module=module_in_name(event.name))
        if varies:  # trimming would drop the runs in which a rare branch was taken
            return Instruction(
                event.name, op, math.fsum(times) / runs, self._calls / runs, node=node
            )
        time_ms, samples = trimmed_mean(np.array(times)), tuple(times[-_MOST_SAMPLES:])
        return Instruction(event.name, op, time_ms, self._calls / runs, samples, node)


def _profile(runs: Sequence[ProfiledRun]) -> Profile:
    rows: dict[tuple[_Row | None, str, str], _Row] = {}
    row_of: dict[NodeEvent | None, _Row] = {}
    for number, run in enumerate(runs):
        row_of.clear()
        for event in run.nodes:
            key = (row_of.get(event.parent), event.name, event.arguments.op_name)
            row_of[event] = rows[key] = rows.get(key) or _Row(len(rows), event)
            rows[key].add(number, event)
    varies = not all(row.is_in_all(len(runs)) for row in rows.values())
    instructions = [row.instruction(len(runs), varies=varies) for row in rows.values()]
    last = runs[-1]
    return Profile(
        "host",
        tuple(uniquely_named(instructions)),
        math.fsum(each.time_ms for each in instructions),
        varies=varies,
        timeline=tuple(
            Span((e.start_ns - last.start_ns) / 1e6, e.own_ns / 1e6, "kernel", row_of[e].place)
            for e in last.nodes
        ),
        traced_run_ms=last.duration_ns / 1e6,
        traced_runs=len(runs),
    )


def _tensors(event: NodeEvent) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
    """A node's inputs and outputs, unless the file has something other than shapes for them."""
    try:
        inputs, outputs = event.tensors()
    except msgspec.ValidationError:
        return (), ()
    is_sound = all(len(each.shape) <= MAX_AXES for each in (*inputs, *outputs))
    return (inputs, outputs) if is_sound else ((), ())
