"""Which of many like cards are slow.

Healthy cards differ, and the slowest of many is always well behind. So a card must be past the
threshold, and also further out than the fleet's own spread puts any card by chance.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

DEFAULT_THRESHOLD = 0.10
FEWEST_PEERS = 3
"""Two cards give a difference, and no culprit."""

_FALSE_ALARMS = 0.005  # for a whole fleet. More happen, since few cards tell their spread badly
_OWN_DEVIATIONS = 2
_NORMAL = statistics.NormalDist()


class Speed(NamedTuple):
    rate: float
    seconds: Sequence[float] = ()
    """The rate in each second of the measurement."""


def slow_cards(
    cards: Mapping[str, Speed], threshold: float = DEFAULT_THRESHOLD, baseline: float | None = None
) -> set[str]:
    """Those that are slow against a baseline's rate, or else against their median."""
    rates = [card.rate for card in cards.values()]
    if not (baseline or len(rates) >= FEWEST_PEERS):
        return set()
    usual = baseline or statistics.median(rates)
    least = (1 - threshold) * usual
    # Any number may be behind a baseline, and they would hide in a spread of their own making.
    peers = [rate for rate in rates if rate >= least] if baseline else rates
    has_peers = len(peers) >= FEWEST_PEERS
    by_chance = _NORMAL.inv_cdf(1 - _FALSE_ALARMS / len(rates)) * spread(peers) if has_peers else 0
    return {
        name
        for name, card in cards.items()
        if card.rate < least
        and math.log(usual / card.rate) > max(by_chance, _OWN_DEVIATIONS * spread(card.seconds))
    }


def spread(rates: Sequence[float]) -> float:
    """The relative standard deviation, estimated so that outliers do not widen it."""
    if not (logs := [math.log(rate) for rate in rates if rate > 0]):
        return 0.0
    centre = statistics.median(logs)
    return statistics.median(abs(each - centre) for each in logs) / _NORMAL.inv_cdf(0.75)
