"""The first page of `fleet`: a row for each card, and the figures that its table shares."""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from onnxtop.profiler import units
from onnxtop.profiler.frame import Frame, Reading, Sensors
from onnxtop.profiler.monitor.source import Source
from onnxtop.profiler.workflows.fleet.judging import Standing, kind_of
from onnxtop.profiler.workflows.fleet.source import Standings
from onnxtop.tui.render.charts import trend
from onnxtop.tui.render.drawing import BOX_MARGIN, Line, fit, fit_name, joined, wrap
from onnxtop.tui.state.overview import Column, Frames, Overview

_STYLES = {"ok": "good", "waiting": "muted", "slow": "warning bold"}
_STATUS, _TREND = len("unreachable"), 5
_LEAST_CAUSE = 16


class Figure(NamedTuple):
    """A column of figures. `text` gives None for one that was not measured."""

    heading: str
    width: int
    text: Callable[[Frame], str | None]


def _written(value: float | None, write: Callable[[float], str] = "{:.0f}".format) -> str | None:
    return None if value is None else write(value)


def _sensors(frame: Frame) -> Sensors:
    """Its sensors, unless they are of a run that has ended, and so no longer true."""
    return frame.sensors if frame.sensors and not frame.status.failure else Sensors("", Reading())


def _rate(frame: Frame) -> float | None:
    return frame.timing.rate if frame.timing and not frame.status.failure else None


def _p99_ms(frame: Frame) -> float | None:
    return frame.timing.p99_ms if frame.timing and not frame.status.failure else None


FIGURES = (
    Figure("Rate", 7, lambda f: _written(_rate(f), units.rate)),
    Figure("p99", 8, lambda f: _written(_p99_ms(f), units.duration)),
    Figure("W", 4, lambda f: _written(_sensors(f).latest.power_w)),
    Figure("MHz", 4, lambda f: _written(_sensors(f).latest.clock_mhz)),
    Figure("°C", 3, lambda f: _written(_sensors(f).latest.temperature_c)),
    Figure("Thr.", 4, lambda f: _written(_sensors(f).throttled_share, "{:.0%}".format)),
    Figure("Energy", 7, lambda f: _written(_sensors(f).energy_per_inference_j, units.energy)),
)


def measured_figures(frames: Frames) -> list[Figure]:
    """The rate and p99, and those of the others that any card has."""
    return [*FIGURES[:2], *(each for each in FIGURES[2:] if any(map(each.text, frames.values())))]


def stage_of(card: Standing) -> str:
    """What a card that waits for its verdict is doing, in one word."""
    return card.frame.status.stage.partition(" ")[0] or "measuring"


def tally(standings: Standings) -> dict[str, int]:
    """How many cards have each status, `ok` first."""
    counts = Counter(card.status for card in standings.cards.values())
    return {status: counts[status] for status in sorted(counts, key=lambda each: each != "ok")}


def totals(standings: Standings) -> Iterator[str]:
    """The fleet's rate and power, and the spread within each kind of card."""
    running = [frame for frame in standings.values() if _rate(frame) and frame.setup]
    if not running:
        return
    kinds: dict[str, list[float]] = {}
    for frame in running:
        kinds.setdefault(kind_of(frame), []).append(_rate(frame) or 0)
    power_w = math.fsum(_sensors(frame).latest.power_w or 0 for frame in running)
    total = f"total {units.rate(sum(map(sum, kinds.values())))} {running[0].unit}s/s"
    yield total + (f", {power_w:,.0f} W" if power_w else "")
    for kind, rates in kinds.items():
        if len(rates) > 1:
            median = statistics.median(rates)
            low, high = (units.change(rate / median - 1) for rate in (min(rates), max(rates)))
            name = f"{kind}: " if len(kinds) > 1 else ""
            yield f"{name}median {units.rate(median)}, from {low} to {high}"


class FleetOverview(Overview):
    title = "Cards"

    def __init__(self, fleet: Source) -> None:
        self._fleet = fleet

    def headline(self, frames: Frames) -> tuple[Line, Line]:
        if not isinstance(frames, Standings):
            return [], []
        what: Line = [("fleet", "accent bold")]
        if loaded := next((frame for frame in frames.values() if frame.setup), None):
            assert loaded.setup
            facts = f"  batch {loaded.batch}  {loaded.setup.precision}"
            what = [
                (fit_name(loaded.setup.model_name, 24).rstrip(), "accent bold"),
                (facts, "text"),
            ]
        hosts = len({card.host for card in frames.cards.values()})
        counts = ([(f"{count} {name}", _style(name))] for name, count in tally(frames).items())
        return [*what, (f"  {units.counted(hosts, 'host')}", "text")], joined(counts)

    def columns(self, frames: Frames) -> Sequence[Column]:
        assert isinstance(frames, Standings)
        cards, (rate, *others) = frames.cards, map(_column, measured_figures(frames))
        name_width = min(max(4, *map(len, frames)), 20)
        columns = [
            Column(fit("Card", name_width), name_width, lambda name, _: fit_name(name, name_width)),
            Column(fit("Status", _STATUS), _STATUS, lambda name, _: _status(cards[name])),
            rate,
            Column("Trend", _TREND, _trend),
            *others,
        ]
        # What does not fit is left out from the right, and the cause takes what is spare.
        used, fitted = BOX_MARGIN + 1, []
        for column in columns:
            used += column.width + 1
            fitted.append(Column(column.heading, column.width, column.cell, from_width=used))
        cause = Column(
            " Cause", 0, lambda name, _: _cause(cards[name]), True, from_width=used + _LEAST_CAUSE
        )
        return [*fitted, cause]

    def summary(self, frames: Frames, selected: str, width: int) -> list[Line]:
        assert isinstance(frames, Standings)
        card = frames.cards[selected]
        setup = card.frame.setup
        device = f"{setup.device.name} {setup.device.pci_address or ''}" if setup else ""
        about = wrap(f"{selected}  {card.cause or device}", width, _style(card.status, "text"))
        notes = (line for note in frames.notes for line in wrap(note, width, "muted"))
        return [*wrap(" · ".join(totals(frames)), width), *[*about, []][:2], *notes]

    def baseline(self, frames: Frames, opened: str) -> Frame | None:
        """The median card, once its kernel times are here."""
        assert isinstance(frames, Standings)
        median = frames.cards[opened].median
        frame = self._fleet.frame(median) if median and median != opened else Frame()
        return frame if frame.profile or frame.tracing.unavailable else None


def _style(status: str, when_well: str | None = None) -> str:
    return (
        when_well if when_well and status in ("ok", "waiting") else _STYLES.get(status, "bad bold")
    )


def _column(figure: Figure) -> Column:
    return Column(figure.heading, figure.width, lambda _, frame: figure.text(frame) or "")


def _status(card: Standing) -> Line:
    text: str = card.status
    if card.status == "waiting":
        text = stage_of(card)
    elif card.status in ("ok", "slow") and card.gap is not None:
        text = f"{card.status} {card.gap:+z4.0%}"
    return [(fit(text, _STATUS), _style(card.status))]


def _trend(_: str, frame: Frame) -> Line:
    history = frame.rate_history if _rate(frame) else ()
    return [(trend(history, statistics.median(history or [0]), _TREND), "accent")]


def _cause(card: Standing) -> Line:
    return [(f" {card.cause or ''}", "muted")]
