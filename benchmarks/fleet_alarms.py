"""How often `fleet` blames a healthy card, and how often it catches one that is 20% slow.

The cards are drawn at random, and judged by the product's own rule. Like cards vary by about 8%,
and in bad fleets by 22%. As a range of 2.7 standard deviations either way, which holds nearly
all cards, those are deviations of 1.5% and 4%.
"""

import random

from benchmarks.common import Options, heading, row
from onnxtop.profiler.analysis.outliers import Speed, slow_cards

_DEVIATIONS = (0.015, 0.03, 0.04)
_SIZES = (3, 4, 8, 32, 256)
_FLEETS = 2000
_SECONDS, _SECOND_TO_SECOND = 5, 0.01
_SLOWDOWN = 0.2


def run(options: Options) -> None:
    draws = random.Random(0)
    heading("Deviation between cards", *(f"{size} cards" for size in _SIZES))
    for deviation in _DEVIATIONS:
        row(f"{deviation:.1%}", *(_outcome(draws, size, deviation) for size in _SIZES))
    print("\nEach cell: healthy fleets with a false alarm, and slow cards caught.")


def _outcome(draws: random.Random, size: int, deviation: float) -> str:
    alarms = caught = 0
    for _ in range(_FLEETS):
        rates = [draws.gauss(1, deviation) for _ in range(size)]
        cards = {str(number): _measured(draws, rate) for number, rate in enumerate(rates)}
        alarms += bool(slow_cards(cards))
        caught += "0" in slow_cards(cards | {"0": _measured(draws, rates[0] * (1 - _SLOWDOWN))})
    return f"{alarms / _FLEETS:.1%}, {caught / _FLEETS:.0%}"


def _measured(draws: random.Random, rate: float) -> Speed:
    seconds = [draws.gauss(rate, rate * _SECOND_TO_SECOND) for _ in range(_SECONDS)]
    return Speed(sum(seconds) / _SECONDS, seconds)
