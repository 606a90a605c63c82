"""A frame as it crosses a link: without what the other side already has."""

from collections.abc import Iterator
from itertools import chain, repeat
from typing import TypeVar

from msgspec.structs import replace

from onnxtop.profiler.formats.snapshot.reading import frame_problem
from onnxtop.profiler.frame import Frame, Phase, Sensors, Timing
from onnxtop.profiler.protocol.lines import ProtocolError
from onnxtop.profiler.protocol.remote import Update

_Part = TypeVar("_Part", Frame, Phase)
# A phase's name has no default, and the phases are taken one by one.
_BLANK_FRAME, _BLANK_PHASE = Frame(), Phase("")
_ALWAYS_SENT = ("name", "phases")
_BRIEF_HISTORY = 20


def brief(frame: Frame) -> Frame:
    """What a row of a fleet needs, and a record: no kernel times, samples or long histories."""
    generation = frame.generation
    return Frame(
        taken_at=frame.taken_at,
        status=frame.status if frame.status.failure else replace(frame.status, log=()),
        settings=frame.settings,
        setup=frame.setup,
        batch=frame.batch,
        timing=_without_samples(frame.timing),
        rate_history=frame.rate_history[-_BRIEF_HISTORY:],
        latency_history_ms=frame.latency_history_ms[-_BRIEF_HISTORY:] if is_paced(frame) else (),
        sensors=frame.sensors and _without_histories(frame.sensors),
        phases=tuple(
            replace(phase, timing=_without_samples(phase.timing), profile=None)
            for phase in frame.phases
        ),
        generation=generation and replace(generation, token_ids=(), text=None, ms_by_depth=()),
        load=frame.load,
    )


def is_paced(frame: Frame) -> bool:
    """Whether a request rate sets its rate, so that only its latency tells its speed."""
    return bool(frame.load and frame.load.offered_rate)


def update_of(card: int, frame: Frame, before: Frame, serial: int, is_whole: bool = True) -> Update:
    """What makes `frame` of the one that was sent before it."""
    phases = [_without_repeats(new, old, _BLANK_PHASE) for new, old in _phases(frame, before)]
    rest, kept = _without_repeats(frame, before, _BLANK_FRAME)
    rest = replace(rest, phases=tuple(phase for phase, _ in phases))
    return Update(card, rest, (kept, *(names for _, names in phases)), serial, is_whole)


def updated(before: Frame, update: Update) -> Frame:
    """The sender's frame. Raises `ProtocolError` for one that no run gives.

    What is kept stays the same object, by which the screen knows that it has not changed.
    """
    if len(update.kept) != 1 + len(update.frame.phases):
        raise ProtocolError("an update does not match its frame")
    if problem := frame_problem(update.frame):  # what is kept was checked when it came
        raise ProtocolError(problem)
    pairs = zip(_phases(update.frame, before), update.kept[1:], strict=True)
    phases = tuple(_with_repeats(new, old, kept) for (new, old), kept in pairs)
    return replace(_with_repeats(update.frame, before, update.kept[0]), phases=phases)


def _without_samples(timing: Timing | None) -> Timing | None:
    return timing and replace(timing, samples_ms=())


def _without_histories(sensors: Sensors) -> Sensors:
    return replace(sensors, **{f: () for f in sensors.__struct_fields__ if "_history_" in f})


def _phases(frame: Frame, before: Frame) -> Iterator[tuple[Phase, Phase]]:
    return zip(frame.phases, chain(before.phases, repeat(_BLANK_PHASE)), strict=False)


def _without_repeats(new: _Part, old: _Part, blank: _Part) -> tuple[_Part, tuple[str, ...]]:
    kept = tuple(
        field
        for field in new.__struct_fields__
        if field not in _ALWAYS_SENT
        and getattr(new, field) == getattr(old, field) != getattr(blank, field)
    )
    return _with_repeats(new, blank, kept), kept


def _with_repeats(new: _Part, old: _Part, kept: tuple[str, ...]) -> _Part:
    if not set(kept) <= set(old.__struct_fields__).difference(_ALWAYS_SENT):
        raise ProtocolError("an update keeps a field that it cannot")
    return replace(new, **{field: getattr(old, field) for field in kept})
