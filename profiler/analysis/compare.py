"""An old run against a new one: whether the rate moved, why, and whether the two are alike."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

import msgspec

from onnxtop.profiler import units
from onnxtop.profiler.analysis.findings.reliability import (
    LOST_CPU_SHARE,
    THROTTLED_SHARE,
    describe_throttling,
    lost_cpu_share,
    shares_its_gpu,
)
from onnxtop.profiler.analysis.grouping import group, has_kernels_inside_nodes
from onnxtop.profiler.analysis.noise import NoiseSource, has_settled, noise_between
from onnxtop.profiler.frame import Frame, Profile
from onnxtop.profiler.layers import fold_layers
from onnxtop.profiler.settings import OPTIONS

Mark = Literal["ok", "faster", "slower", "missing"]
"""How one test's rate compares with its old one."""
Verdict = Literal["ok", "check", "not recommended"]
"""What all the tests together say of a build."""

DEFAULT_THRESHOLD = 0.03
LENGTHS, SHAPES = "generation length", "input shape"
"""Two of the conditions. Where the first differs the second must, and is not warned of."""
ONLY_LAST_PHASE = "only the last phase is judged: the others need a generation's JSON on both sides"

_PACED = "under --request-rate, latency is compared: the rate is the batch over the total time"
_FEWEST_OF_A_PHASE = 4  # with fewer, the trimmed mean drops none
_OFTEN = 20
_MOST_CAUSES = 5
_SMALLEST_CAUSE = 0.05  # of the change in a run's time


class Cause(msgspec.Struct, frozen=True):
    """A part of a run whose time changed. A time is None on the side that lacks the part."""

    kind: Literal["operator", "kernel", "overhead"]
    name: str
    old_ms: float | None
    new_ms: float | None
    change_ms: float


class Comparison(msgspec.Struct, frozen=True):
    """One row of the CI table. `diff`, `threshold` and `noise` are shares: 0.03 is 3%."""

    test: str
    batch: int | None
    rate_new: float | None
    rate_old: float | None
    diff: float | None
    threshold: float
    mark: Mark
    change_ms: float | None = None
    """The change in the time of one run. None where the batches differ."""
    noise: float | None = None
    """The difference that chance explains. None with too few samples."""
    within_noise: bool | None = None
    causes: tuple[Cause, ...] = ()
    warnings: tuple[str, ...] = ()
    noise_from: NoiseSource | None = None
    phase: str | None = None
    """A test with phases has a row for each."""

    @property
    def label(self) -> str:
        return row_label(self.test, self.phase)

    @property
    def is_past_threshold(self) -> bool:
        """Whether the rate moved by enough to count, even if the noise then excused it."""
        return self.diff is not None and _mark(self.diff, self.threshold) != "ok"


def row_label(test: str, phase: str | None) -> str:
    return f"{test} ({phase})" if phase else test


def compare_phases(
    test: str,
    old: Frame | None,
    new: Frame | None,
    threshold: float = DEFAULT_THRESHOLD,
    problems: Sequence[str] = (),
    *,
    beyond_noise: bool = False,
) -> list[Comparison]:
    """Compare each phase of a test as `compare` does a whole, or the whole if a side has none."""
    if any(side and side.is_mix for side in (old, new)):
        whole = compare(test, old, new, threshold, problems, beyond_noise=beyond_noise)
        return [*_compare_shapes(whole, old, new, beyond_noise), whole]
    if not (old and new and old.phases and new.phases):
        if old and new and max(len(old.phases), len(new.phases)) > 1:
            problems = list(dict.fromkeys([*problems, ONLY_LAST_PHASE]))
        return [compare(test, old, new, threshold, problems, beyond_noise=beyond_noise)]
    names = {side: [phase.name for phase in f.phases] for side, f in (("old", old), ("new", new))}
    # The last phase is the test's main row, so it has the warnings that hold for all.
    told: set[str] = set()
    rows: list[Comparison] = []
    for name in reversed(dict.fromkeys(names["new"] + names["old"])):
        lacking = [
            f"the {side} run has no {name} phase" for side in names if name not in names[side]
        ]
        before = old.of_phase(name) if name in names["old"] else None
        after = new.of_phase(name) if name in names["new"] else None
        row = compare(
            test, before, after, threshold, [*problems, *lacking], beyond_noise=beyond_noise
        )
        warnings = [each for each in row.warnings if each not in told]
        told.update(warnings)
        rows.insert(0, msgspec.structs.replace(row, phase=name, warnings=tuple(warnings)))
    return rows


def _compare_shapes(
    whole: Comparison, old: Frame | None, new: Frame | None, beyond_noise: bool
) -> Iterator[Comparison]:
    """A row for each shape that ran often in both mixes. `whole` has the warnings for all."""
    if not (old and new):
        return
    often = [
        [each.name for each in side.phases if each.timing and (each.timing.runs or 0) >= _OFTEN]
        for side in (old, new)
    ]
    for name in filter(often[0].__contains__, often[1]):
        sides = old.of_phase(name), new.of_phase(name)
        row = compare(whole.test, *sides, whole.threshold, beyond_noise=beyond_noise)
        yield msgspec.structs.replace(row, phase=name, warnings=())


def compare(
    test: str,
    old: Frame | None,
    new: Frame | None,
    threshold: float = DEFAULT_THRESHOLD,
    problems: Iterable[str] = (),
    *,
    beyond_noise: bool = False,
) -> Comparison:
    """Compare the old and the new run of one test.

    `problems` says why a side is None, or whatever else the reader should be warned of. With
    `beyond_noise`, a change within the noise is not marked.
    """
    are_paced = _are_paced(old, new)
    rate_old, rate_new = (compared_rate(side, by_latency=are_paced) for side in (old, new))
    batch = next((frame.batch for frame in (new, old) if frame and frame.batch), None)
    warnings = [*problems, *_reliability_warnings("old", old), *_reliability_warnings("new", new)]
    if not (old and new and old.timing and new.timing and rate_old and rate_new):
        return Comparison(
            test, batch, rate_new, rate_old, None, threshold, "missing", warnings=tuple(warnings)
        )

    diff = rate_new / rate_old - 1
    mark = _mark(diff, threshold)
    noise, noise_from = noise_between(old.timing, new.timing)
    within_noise = None if noise is None else abs(diff) <= noise
    needs_causes = mark != "ok" and not within_noise
    if beyond_noise and needs_causes and noise_from != "rounds":
        warnings.append("the noise between processes is unknown: measure with suite --rounds 5")
    if mark != "ok":
        warnings += (*_too_few_runs("old", old), *_too_few_runs("new", new))
    if are_paced:
        warnings.append(_PACED)
    change_ms = (new.run_ms or 0) - (old.run_ms or 0) if old.batch == new.batch else None
    causes = _causes(old.profile, new.profile, change_ms) if needs_causes and change_ms else ()
    if causes and old.profile and new.profile and old.profile.clock != new.profile.clock:
        warnings.append(
            f"the causes set {old.profile.clock} time (old) against {new.profile.clock} time (new):"
            " host time adds a launch and a wait to each instruction"
        )
    return Comparison(
        test,
        batch,
        rate_new,
        rate_old,
        diff,
        threshold,
        "ok" if beyond_noise and within_noise else mark,
        change_ms,
        noise,
        within_noise,
        causes=causes,
        warnings=(*differences(conditions(old), conditions(new)), *warnings),
        noise_from=noise_from,
    )


def verdict(comparisons: Iterable[Comparison]) -> Verdict:
    """Judge a build by the worst mark among its tests."""
    marks = {each.mark for each in comparisons}
    if marks & {"slower", "missing"}:
        return "not recommended"
    return "check" if "faster" in marks else "ok"


def compared_rate(frame: Frame | None, *, by_latency: bool = True) -> float | None:
    """A frame's rate.

    Wherever the batch is known it comes from the total time, as MIGraphX's CI takes it. Under load
    it is the one that was counted, unless a request rate sets that and `by_latency` allows.
    """
    if frame is None or frame.timing is None:
        return None
    load, timing = frame.counted_load, frame.timing
    is_counted = load and not (by_latency and load.offered_rate)
    return frame.batch * 1000 / timing.total_ms if frame.batch and not is_counted else timing.rate


def _are_paced(old: Frame | None, new: Frame | None) -> bool:
    """Whether both had a request rate and one kept up with it, so that only latency can tell."""
    loads = [side.load for side in (old, new) if side and side.load and side.load.offered_rate]
    return len(loads) == 2 and not all(load.is_overloaded for load in loads)


def _mark(diff: float, threshold: float) -> Mark:
    size = round(abs(diff), 12)  # exactly the threshold counts, whatever the floats make of it
    if size < round(threshold, 12) or size == 0:
        return "ok"
    return "faster" if diff > 0 else "slower"


def _causes(old: Profile | None, new: Profile | None, change_ms: float) -> tuple[Cause, ...]:
    """The parts of a run that account for most of the change in its time."""
    if not (old and new and old.instructions and new.instructions):
        return ()
    if old.clock != new.clock and not _run_the_same_program(old, new):
        return ()
    smallest_ms = _SMALLEST_CAUSE * abs(change_ms)
    kinds: list[Literal["operator", "kernel"]] = ["operator"]
    if has_kernels_inside_nodes(old) and has_kernels_inside_nodes(new):
        kinds.append("kernel")
    causes = []
    for kind in kinds:
        changes = sorted(_changes(old, new, kind), key=lambda cause: -abs(cause.change_ms))
        largest = [each for each in changes[:_MOST_CAUSES] if abs(each.change_ms) >= smallest_ms]
        # What went the other way comes last: often a kernel that another has replaced.
        causes += sorted(largest, key=lambda cause: -cause.change_ms / change_ms)
    outside_ms = change_ms - (new.total_ms - old.total_ms)
    if abs(outside_ms) >= smallest_ms:
        causes.append(Cause("overhead", "time outside instructions", None, None, outside_ms))
    return tuple(causes)


def _run_the_same_program(old: Profile, new: Profile) -> bool:
    """Whether both list compiled kernels, and spend most of their time in what the other has.

    So it is with the driver's report and ours under MIGraphX, although their clocks differ.
    """
    shared = {each.group for each in old.instructions} & {each.group for each in new.instructions}
    return all(
        any(kernel.symbol == each.group for each in side.instructions for kernel in each.kernels)
        and sum(each.time_ms for each in side.instructions if each.group in shared)
        > side.total_ms / 2
        for side in (old, new)
    )


def _changes(old: Profile, new: Profile, by: Literal["operator", "kernel"]) -> Iterator[Cause]:
    before, after = ({row.key: row for row in group(profile, by)} for profile in (old, new))
    for key, row in (before | after).items():
        old_ms, new_ms = (rows[key].time_ms if key in rows else None for rows in (before, after))
        yield Cause(by, row.name, old_ms, new_ms, (new_ms or 0) - (old_ms or 0))


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[str]:
    """A warning for each condition that both sides state, and state differently."""
    unlike = [subject for subject, value in before.items() if after.get(subject, value) != value]
    for subject in unlike:
        if subject != SHAPES or LENGTHS not in unlike:
            yield f"{subject} differs: old {before[subject]}, new {after[subject]}"


def listed_shapes(shapes: Iterable[tuple[str, str]]) -> str:
    """Inputs' names and shapes as one condition, which is the same in whatever order they come."""
    return ", ".join(f"{names} {shape}".strip() for names, shape in sorted(fold_layers(shapes)))


def conditions(frame: Frame) -> dict[str, str]:
    """What must be alike for two rates to be comparable, as far as the frame tells."""
    conditions = {"batch size": str(frame.batch or "not stated")}
    if setup := frame.setup:
        shapes = ((each.name, "x".join(map(str, each.shape))) for each in setup.inputs)
        conditions |= {
            "device": setup.device.name,
            "provider": setup.provider_label,
            LENGTHS: frame.generation.lengths if frame.generation else "none",
            SHAPES: listed_shapes(shapes),
            "precision": setup.precision + (" with TF32" if setup.tf32 else ""),
            "graph capture": "on" if setup.graph_capture else "off",
        }
    for field, option in OPTIONS.items():
        if frame.settings and option.compared_as:
            conditions[option.compared_as] = _in_words(getattr(frame.settings, field))
    return conditions


def _in_words(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple):
        return " ".join(value) or "none"
    return "default" if value is None else str(value)


def _too_few_runs(side: str, frame: Frame) -> Iterator[str]:
    """A warning for a phase that seldom ran, as prefill does beside many decode steps."""
    runs = frame.timing.runs if frame.timing else None
    if frame.phases and not frame.is_mix and runs and runs < _FEWEST_OF_A_PHASE:
        few = units.counted(runs, "run")
        yield f"the {side} {frame.phases[-1].name} rests on {few}: measure for longer"


def _reliability_warnings(side: str, frame: Frame | None) -> Iterator[str]:
    if frame is None:
        return
    if frame.status.failure:
        yield f"the {side} run failed: {' '.join(frame.status.failure.message.split())}"
    timing, sensors = frame.timing, frame.sensors
    if timing is None:
        yield f"the {side} report has no total time"
        return
    if (
        not frame.counted_load
        and (rate := compared_rate(frame))
        and abs(timing.rate / rate - 1) > 0.001
    ):
        yield f"the {side} report's rate, {timing.rate:g}, is not its batch over its total time"
    if frame.load and frame.load.is_overloaded:
        yield f"the {side} run was past its capacity, where latency only grows"
    if has_settled(frame) is False and timing.drift:
        yield f"the {side} run had not settled (drift {units.change(timing.drift)})"
    if sensors and (sensors.throttled_share or 0) >= THROTTLED_SHARE:
        yield f"the {side} run was throttled {describe_throttling(sensors)}"
    if shares_its_gpu(frame):
        yield f"the {side} run shared its GPU with another process"
    if (lost := lost_cpu_share(frame)) >= LOST_CPU_SHARE:
        yield f"the {side} run lost {units.percent(lost)} of its CPU time to others or to a quota"
