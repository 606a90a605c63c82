"""Comparing the outputs of many cards by a few numbers each.

Every value of an output is added, with a fixed random sign, to one of a few sums. Two sketches are
then about as far apart as the outputs themselves, wherever in them the difference lies.
"""

import math
import statistics
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnxtop.profiler.accuracy.outputs import MASKED, Outputs
from onnxtop.profiler.accuracy.verdict import MOST_SKETCHES, SKETCH_SUMS, Sketch, Sketches

_CHUNK = 1 << 20
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def sketch_outputs(outputs: Outputs) -> Sketches:
    return {name: _sketch(values) for name, values in islice(outputs.items(), MOST_SKETCHES)}


def wrong_cards(cards: Mapping[str, tuple[Sketches, Sketches]], tolerance: float) -> dict[str, str]:
    """Of like cards, each with its first and latest sketches, those that differ, and how.

    An output that most cards do not repeat is random, and is left out.
    """
    wrong: dict[str, str] = {}
    common = Counter(name for _, latest in cards.values() for name in latest)
    for output in (name for name, count in common.items() if 2 * count >= len(cards) > 1):
        first = {card: each.get(output) for card, (each, _) in cards.items()}
        latest = {card: each.get(output) for card, (_, each) in cards.items()}
        unsteady = sum(_distance(first[card], latest[card]) > tolerance for card in cards)
        if 2 * unsteady <= len(cards):
            wrong = dict(_dissenters(output, latest, tolerance)) | wrong
    return wrong


def _dissenters(
    output: str, sketches: Mapping[str, Sketch | None], tolerance: float
) -> Iterator[tuple[str, str]]:
    usual = _median([each for each in sketches.values() if each])
    errors = {card: _distance(usual, each) for card, each in sketches.items()}
    if 2 * sum(error <= tolerance for error in errors.values()) <= len(errors):
        cause = f"the cards disagree on {output!r}, with no majority: verify tells which is right"
        yield from ((card, cause) for card in sketches)
        return
    for card, sketch in sketches.items():
        if not sketch or sketch.form != usual.form:
            yield card, f"{output!r} is {sketch.form if sketch else 'missing'}, not {usual.form}"
        elif errors[card] > tolerance:
            yield card, f"{output!r} is off from the other cards' by {errors[card]:.2g}"


def _median(sketches: list[Sketch]) -> Sketch:
    form = statistics.mode(each.form for each in sketches)
    alike = [each for each in sketches if each.form == form]
    sums = np.median(np.nan_to_num([each.sums for each in alike]) / 2, axis=0) * 2
    return Sketch(form, tuple(sums.tolist()), alike[0].is_labels)


def _distance(expected: Sketch | None, actual: Sketch | None) -> float:
    """The relative RMS error, or for labels the share that differ."""
    if not (expected and actual and expected.form == actual.form):
        return math.inf
    size = math.hypot(*expected.sums) or math.hypot(*actual.sums) or 1.0
    error = math.dist(expected.sums, actual.sums) / size
    if math.isnan(error):
        return math.inf
    return error * error / 2 if expected.is_labels else error


def _sketch(output: NDArray[Any]) -> Sketch:
    # Bytes are more often rounded quantities, such as pixels, than labels.
    is_labels = output.dtype.kind != "f" and output.dtype not in (np.int8, np.uint8)
    random, sums, strays = np.random.PCG64(0), np.zeros(SKETCH_SUMS), 0
    for start in range(0, output.size, _CHUNK):
        chunk = output.flat[start : start + _CHUNK]
        values = _scattered(chunk) if is_labels else chunk.astype(np.float64)
        strays += int(np.count_nonzero(~np.isfinite(values)))
        values = np.where(np.isfinite(values) & (values > MASKED), values, np.sign(values) * 1.0)
        bits = random.random_raw(values.size)  # unlike a Generator's, the same in every NumPy
        signed = np.nan_to_num(values) * np.where(bits >> np.uint64(63), 1, -1)
        sums += np.bincount((bits % np.uint64(SKETCH_SUMS)).astype(np.intp), signed, SKETCH_SUMS)
    form = f"{list(output.shape)}" + (f" with {strays:,} NaN or infinite" if strays else "")
    return Sketch(form, tuple(np.nan_to_num(sums).tolist()), is_labels)


def _scattered(labels: NDArray[Any]) -> NDArray[np.float64]:
    """A number from -1 to 1 for each label, so that near labels are as unlike as far ones."""
    if labels.dtype.kind == "U":
        labels = np.array([zlib.crc32(each.encode(errors="replace")) for each in labels])
    mixed = (labels.astype(np.uint64) + np.uint64(1)) * _GOLDEN_RATIO
    return mixed.astype(np.float64) / 2.0**63 - 1
