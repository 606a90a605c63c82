"""From the frames of all cards to the standing of each."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from onnxtop.profiler import units
from onnxtop.profiler.accuracy.sketches import wrong_cards
from onnxtop.profiler.accuracy.verdict import TOLERANCES, Sketches, coarsest
from onnxtop.profiler.analysis.compare import compared_rate, conditions, differences
from onnxtop.profiler.analysis.outliers import FEWEST_PEERS, Speed, slow_cards
from onnxtop.profiler.frame import Frame
from onnxtop.profiler.monitor.record import LIVE_WINDOW_S
from onnxtop.profiler.monitor.remote.updates import is_paced
from onnxtop.profiler.workflows.fleet.causes import conditions_behind, kernels_behind

Status = Literal["ok", "slow", "wrong", "failed", "unreachable", "waiting"]
"""A card is `waiting` until all are warm, and have then been measured together."""

_NEAR = 0.02


@dataclass(frozen=True)
class Standing:
    """One row: a card, or a host whose cards are not known."""

    host: str
    device: int | None
    """As `--device` takes it. A CPU is 0, and a host that has not told of its cards has none."""
    frame: Frame
    status: Status = "waiting"
    cause: str | None = None
    gap: float | None = None
    """How much faster it is than what it was judged against: -0.2 is 20% slower."""
    median: str | None = None
    """The name of the median card of its kind."""


@dataclass(frozen=True)
class Entrant:
    """A card that has been measured."""

    standing: Standing
    whole: Frame | None = None
    """A whole frame of this measurement, if one has come."""
    outputs: tuple[Sketches, Sketches] | None = None


class Judge:
    """Judges the cards again and again, until the user asks for a fresh start."""

    def __init__(self, threshold: float, baseline: Frame | None) -> None:
        self.notes: list[str] = []
        """What the last judgement could not decide."""
        self.lacking: set[str] = set()
        """The cards whose whole frames would explain a slow one."""
        self.wrong: dict[str, str] = {}
        """Each card whose outputs have ever been wrong, and how."""
        self._threshold, self._baseline = threshold, baseline
        self._medians: dict[str, str] = {}
        self._outputs: defaultdict[str, dict[str, tuple[Sketches, Sketches]]] = defaultdict(dict)
        self._kernels: dict[str, str | None] = {}

    def watch_outputs(self, cards: Mapping[str, Entrant]) -> None:
        """Look for wrong cards while speeds are still measured, since a fault may pass."""
        for kind, alike in _by_kind(cards):
            if all(card.outputs for card in alike.values()):  # the first few are no majority
                self._compare_outputs(kind, alike)

    def judge(self, cards: Mapping[str, Entrant]) -> dict[str, Standing]:
        self.notes, self.lacking = [], set()
        return dict(pair for kind, alike in _by_kind(cards) for pair in self._judge(kind, alike))

    def _judge(self, kind: str, cards: Mapping[str, Entrant]) -> Iterator[tuple[str, Standing]]:
        speeds = {name: _speed(card.standing.frame) for name, card in cards.items()}
        median = self._median_card(kind, speeds)
        baseline = self._baseline_for(kind, cards[median].standing.frame)
        saved_rate = compared_rate(baseline)
        usual = saved_rate or statistics.median(speed.rate for speed in speeds.values())
        gaps = {name: speed.rate / usual - 1 for name, speed in speeds.items()}
        slow = slow_cards(speeds, self._threshold, saved_rate)
        if not saved_rate and len(cards) < FEWEST_PEERS:
            self.notes.append(
                f"{kind}: speed is not judged, which takes {FEWEST_PEERS} like cards or --baseline"
            )
        elif spared := sum(gaps[name] < -self._threshold for name in cards.keys() - slow):
            self.notes.append(
                f"{kind}: the rates vary too much to blame the {spared} of {len(cards)} "
                "past the threshold"
            )
        self._compare_outputs(kind, cards)
        if len(cards) > 1 and (unseen := sum(not card.outputs for card in cards.values())):
            self.notes.append(f"{kind}: {unseen} of {len(cards)} gave no outputs to compare")
        self._kernels = {n: why for n, why in self._kernels.items() if n in slow or n not in cards}
        for name, card in cards.items():
            gap = gaps[name]
            standing = replace(card.standing, status="ok", gap=gap, median=median)
            if name in self.wrong:
                standing = replace(standing, status="wrong", cause=self.wrong[name])
            elif name in slow:
                behind = _behind(standing.frame, gap, "baseline" if baseline else "median")
                causes = "; ".join(self._causes(name, cards, baseline or median))
                cause = f"{behind}: {causes}" if causes else behind
                standing = replace(standing, status="slow", cause=cause)
            yield name, standing

    def _median_card(self, kind: str, speeds: Mapping[str, Speed]) -> str:
        """It keeps its place while it is near the middle, or its kernels would never be fetched."""
        middle = sorted(speeds, key=lambda name: speeds[name].rate)[len(speeds) // 2]
        holder = speeds.get(self._medians.get(kind, ""))
        if not (holder and math.isclose(holder.rate, speeds[middle].rate, rel_tol=_NEAR)):
            self._medians[kind] = middle
        return self._medians[kind]

    def _baseline_for(self, kind: str, frame: Frame) -> Frame | None:
        """The baseline, unless it states other conditions than these cards have."""
        if not self._baseline:
            return None
        if unlike := next(differences(conditions(self._baseline), conditions(frame)), None):
            self.notes.append(f"{kind}: the baseline is not used, since its {unlike}")
            return None
        return self._baseline

    def _compare_outputs(self, kind: str, cards: Mapping[str, Entrant]) -> None:
        outputs = {name: card.outputs for name, card in cards.items() if card.outputs}
        known = self._outputs[kind]  # a card that has gone keeps its vote
        if any(known.get(name) is not each for name, each in outputs.items()):
            known |= outputs
            setup = next(iter(cards.values())).standing.frame.setup
            assert setup
            precision = coarsest([*setup.precision.split("+"), *["tf32"] * setup.tf32])
            self.wrong |= wrong_cards(known, TOLERANCES[precision])

    def _causes(self, name: str, cards: Mapping[str, Entrant], usual: Frame | str) -> Iterator[str]:
        """`usual` is the baseline, or the name of the median card."""
        card = cards[name]
        if isinstance(usual, str):
            brief, whole = cards[usual].standing.frame, cards[usual].whole
        else:
            brief = whole = usual
        yield from conditions_behind(card.standing.frame, brief)
        if name not in self._kernels:
            if card.whole and whole:
                self._kernels[name] = kernels_behind(card.whole, whole)
            else:
                self.lacking |= {name, usual} if isinstance(usual, str) else {name}
        if kernels := self._kernels.get(name):
            yield kernels


def kind_of(frame: Frame) -> str:
    """What a card must share with another to be judged by it."""
    assert frame.setup
    return f"{frame.setup.device.name} ({frame.setup.provider_label})"


def _behind(frame: Frame, gap: float, usual: str) -> str:
    if is_paced(frame):
        return f"latency {units.percent(1 / (1 + gap) - 1)} above the {usual}"
    return f"{units.percent(-gap)} below the {usual}"


def _by_kind(cards: Mapping[str, Entrant]) -> Iterable[tuple[str, dict[str, Entrant]]]:
    kinds: defaultdict[str, dict[str, Entrant]] = defaultdict(dict)
    for name, card in cards.items():
        kinds[kind_of(card.standing.frame)][name] = card
    return kinds.items()


def _speed(frame: Frame) -> Speed:
    seconds = int(min(frame.status.elapsed_s, LIVE_WINDOW_S)) or 1
    # Under a request rate the latency is judged, and the rate's noise is that of the arrivals.
    history = frame.latency_history_ms if is_paced(frame) else frame.rate_history
    return Speed(compared_rate(frame) or 0.0, history[-seconds:])
