"""The shapes that a program feeds to a model, each of which is a phase."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from onnxtop.profiler.frame import Input, Phase, Profile, Timing
from onnxtop.profiler.hook import wire
from onnxtop.profiler.monitor.run_window import RunWindow
from onnxtop.profiler.protocol.messages import Runs

MOST_PHASES = 8

_KEPT_CALLS = 1024
_FEWEST_TO_COMPARE = 5
_SHAPES_IN_A_NAME = 3
_Times = NDArray[np.int64]


class ShapeCalls:
    """The calls of one shape, from all processes."""

    def __init__(self, shape: wire.Shape, batched_input: str | None) -> None:
        self.inputs = tuple(Input(*each, "from the program") for each in shape.inputs)
        sizes = {each.name: each.shape for each in self.inputs}
        self.batch = max((*sizes.get(batched_input or "", ()), 1)[0], 1)
        distinct = dict.fromkeys("x".join(map(str, each)) or "scalar" for each in sizes.values())
        self.name = shape.name or " ".join([*distinct][:_SHAPES_IN_A_NAME]) or "no inputs"
        self.is_named = bool(shape.name)
        self.calls = self.switches = self._clean_switches = 0
        self.first_ms: float | None = None
        self.profile: Profile | None = None
        self._excused_ns = self._later_ns = np.empty(0, np.int64)
        self._has_switched = np.empty(0, bool)
        self._first_calls_ns: list[int] = []

    def add_first(self, took_ns: int, *, is_comparable: bool) -> None:
        """Note a process's first call of this shape, which is also among those of `add`."""
        self.first_ms = self.first_ms or took_ns / 1e6
        if is_comparable and len(self._first_calls_ns) < _KEPT_CALLS:
            self._first_calls_ns.append(took_ns)

    def add(
        self, took_ns: _Times, is_clean: NDArray[np.bool_], switched: NDArray[np.bool_]
    ) -> None:
        self.calls += len(took_ns)
        self.switches += int(switched.sum())
        self._clean_switches += int(switched[is_clean].sum())
        self._excused_ns = np.concatenate([self._excused_ns, took_ns[~is_clean]])[-_KEPT_CALLS:]
        self._later_ns = np.concatenate([self._later_ns, took_ns[is_clean]])[-_KEPT_CALLS:]
        self._has_switched = np.concatenate([self._has_switched, switched[is_clean]])[-_KEPT_CALLS:]
        vars(self).pop("lost_ms", None)

    @property
    def times_ns(self) -> _Times:
        """Those of its recent clean calls or, until it has had one, of the others."""
        return self._later_ns if len(self._later_ns) else self._excused_ns

    @cached_property
    def lost_ms(self) -> float:
        """What its first calls, and its calls after another shape, took beyond a steady one."""
        switched, steady = self._later_ns[self._has_switched], self._later_ns[~self._has_switched]
        lost_ns = 0.0
        if min(len(switched), len(steady)) >= _FEWEST_TO_COMPARE:
            lost_ns += (np.median(switched) - np.median(steady)) * self._clean_switches
        if len(self._later_ns):
            usual_ns = np.median(steady if len(steady) else self._later_ns)
            lost_ns += sum(first_ns - usual_ns for first_ns in self._first_calls_ns)
        return float(lost_ns) / 1e6


def phases_of(shapes: Collection[ShapeCalls]) -> tuple[Phase, ...]:
    """A phase for each of the commonest shapes in order of size, and one for all the rest."""
    used = sorted((each for each in shapes if each.calls), key=lambda each: -each.calls)
    calls = sum(each.calls for each in used)
    own = [each for each in used if each.name != wire.OTHER_SHAPES]
    own = own if len(own) == len(used) <= MOST_PHASES else own[: MOST_PHASES - 1]
    rest = [each for each in used if each not in own]
    own.sort(key=lambda each: sum(math.prod(one.shape) for one in each.inputs))
    phases, names = [], Counter[str]()
    for each in own:
        names[each.name] += 1
        name = each.name if names[each.name] == 1 else f"{each.name} ({names[each.name]})"
        phases.append(replace(_phase(name, [each], calls), profile=each.profile))
    return (*phases, _phase(wire.OTHER_SHAPES, rest, calls)) if rest else tuple(phases)


def timing_of(times_ns: _Times, batch: int, calls: int) -> Timing:
    """The figures of a sample of that many calls. Traffic has no drift to judge."""
    window = RunWindow(None)
    window.add(Runs(0, 1, times_ns.tobytes()))
    timing = window.timing(batch, None)
    assert timing
    return replace(timing, runs=calls, completed=calls, drift=None, settled=None)


def _phase(name: str, shapes: Sequence[ShapeCalls], all_calls: int) -> Phase:
    commonest, calls = shapes[0], sum(each.calls for each in shapes)
    kept = min(1.0, _KEPT_CALLS / commonest.calls)  # so that each weighs by its calls
    times_ns = np.concatenate([each.times_ns[-math.ceil(kept * each.calls) :] for each in shapes])
    return Phase(
        name,
        () if commonest.is_named else commonest.inputs,
        timing_of(times_ns, commonest.batch, calls),
        first_ms=commonest.first_ms,
        batch=commonest.batch,
        share=calls / all_calls,
    )
