"""Findings that only load, or a mix of shapes, can show."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from onnxtop.profiler.analysis.findings.advice import Flags, first_offer
from onnxtop.profiler.frame import Finding, Frame, Load, Setup, Switching
from onnxtop.profiler.mix import covers
from onnxtop.profiler.units import counted, duration, percent, rate

SENDER_SHARE = 0.10
"""The share of a request's time from which onnxtop's own delay counts."""
SWITCHING_SHARE = 0.25
"""The same for changing shapes."""

_SAFE_LOAD = 0.8
_MOST_PADDED_SIZES = 3


class _Shape(NamedTuple):
    name: str
    share: float
    alone: Switching

    @property
    def penalty_ms(self) -> float:
        return self.alone.switched_ms - self.alone.steady_ms


def find_serving_limits(frame: Frame, setup: Setup) -> Iterator[Finding]:
    if load := frame.counted_load:
        yield from _overload(load, Flags(frame, setup))
        yield from _late_sender(load, Flags(frame, setup))
    if switching_is_costly(frame):
        yield _shape_switching(_shapes(frame))


def switching_is_costly(frame: Frame) -> bool:
    shapes = _shapes(frame)
    return _switching_ms(shapes) > SWITCHING_SHARE * _mean_ms(shapes)


def _overload(load: Load, flags: Flags) -> Iterator[Finding]:
    if not (load.is_overloaded and load.offered_rate and load.achieved_rate):
        return
    lower = flags.request_rate(_SAFE_LOAD * load.achieved_rate)
    yield Finding(
        "overload",
        f"Overload: {rate(load.achieved_rate)} of {rate(load.offered_rate)} requests/s are served",
        f"The backlog is {load.backlog:,}, and latency grows with it, so no percentile is given. A"
        f" request runs for {duration(load.running_ms or 0)}, with {load.concurrency} in flight",
        *first_offer({"Offer less: {}. Or allow more requests in flight": lower}, "Offer less"),
    )


def _late_sender(load: Load, flags: Flags) -> Iterator[Finding]:
    if not (load.sender_ms and load.running_ms):
        return
    sets_rate = load.is_overloaded or not load.offered_rate
    whole_ms = load.running_ms + (load.sender_ms if sets_rate else load.waiting_ms or 0)
    if (share := load.sender_ms / whole_ms) < SENDER_SHARE:
        return
    lost = "of the rate is lost to" if sets_rate else "of the latency comes from"
    cure = "Leave cores free" + ", or keep fewer requests in flight" * (load.concurrency > 1)
    yield Finding(
        "sender-bound",
        f"{percent(share)} {lost} onnxtop's own sender",
        f"A request that is due, with a worker free, starts {duration(load.sender_ms)} late."
        " That is Python's own work, and its waits for a core or for another thread",
        *first_offer({"Give each request more work: {}. " + cure: flags.larger_batch()}, cure),
    )


def _shape_switching(shapes: Sequence[_Shape]) -> Finding:
    cost_ms, now_ms = _switching_ms(shapes), _mean_ms(shapes)
    worst = max(shapes, key=lambda shape: shape.share * shape.penalty_ms)
    evidence = (
        f"Alone, {worst.name} takes {duration(worst.alone.switched_ms)} after another shape and"
        f" {duration(worst.alone.steady_ms)} after itself"
    )
    paddings = list(_best_paddings(shapes))
    if paddings:
        estimates = (f"{counted(len(sizes), 'size')} {duration(ms)}" for ms, sizes in paddings)
        evidence += f". Estimated mean: now {duration(now_ms)}; padded to {', '.join(estimates)}"
    advice = "Give each shape a session of its own, or try a newer ONNX Runtime"
    padded_ms, sizes = min(paddings, key=lambda padding: padding[0], default=(now_ms, ()))
    if padded_ms < now_ms:
        named = " or ".join(str(list(next(iter(each.alone.largest or ()), ()))) for each in sizes)
        advice = f"Pad requests to {named}. Or {advice[0].lower()}{advice[1:]}"
    headline = f"Changing shapes takes {percent(cost_ms / now_ms)} of a request"
    return Finding("shape-switching", headline, evidence, advice, at_stake_ms=cost_ms)


def _shapes(frame: Frame) -> list[_Shape]:
    return [_Shape(p.name, p.share, p.switching) for p in frame.phases if p.share and p.switching]


def _switching_ms(shapes: Sequence[_Shape]) -> float:
    """What changes of shape add to the mean request, when shapes come in random order."""
    return sum(each.share * (1 - each.share) * each.penalty_ms for each in shapes)


def _mean_ms(shapes: Sequence[_Shape]) -> float:
    return sum(each.share * each.alone.steady_ms for each in shapes) + _switching_ms(shapes)


def _best_paddings(shapes: Sequence[_Shape]) -> Iterator[tuple[float, Sequence[_Shape]]]:
    """For one size, two and so on: the least mean time that padding gives, and to which."""
    for count in range(1, min(len(shapes), _MOST_PADDED_SIZES + 1)):
        choices = (_padded(shapes, sizes) for sizes in itertools.combinations(shapes, count))
        if possible := [(_mean_ms(each), each) for each in choices if len(each) == count]:
            yield min(possible, key=lambda choice: choice[0])


def _padded(shapes: Sequence[_Shape], sizes: Sequence[_Shape]) -> list[_Shape]:
    """The mix once each shape is padded to the first size that holds it. Empty if one has none."""
    shares: defaultdict[_Shape, float] = defaultdict(float)
    for shape in shapes:
        if not (size := next((size for size in sizes if _holds(size, shape)), None)):
            return []
        shares[size] += shape.share
    return [_at_its_largest(size, share) for size, share in shares.items()]


def _holds(size: _Shape, shape: _Shape) -> bool:
    larger, smaller = size.alone.largest, shape.alone.largest
    return bool(larger and smaller and covers(larger, smaller))


def _at_its_largest(size: _Shape, share: float) -> _Shape:
    steady_ms = size.alone.largest_ms or size.alone.steady_ms
    alone = Switching(steady_ms, steady_ms + size.penalty_ms, size.alone.largest)
    return _Shape(size.name, share, alone)
