"""Telling which traced runs have lost records, as with roctracer in ROCm 7.2.1.

A model without branches or changing shapes launches the same work in every run. So a run that
lacks what others have is incomplete, and its times would be too low or in the wrong rows.
"""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from itertools import compress, zip_longest
from typing import NamedTuple

from onnxtop.profiler.activity import Activity
from onnxtop.profiler.backends.tracer import TracerUnavailableError

FEWEST_RUNS = 3
"""How many runs it takes to outvote one of them, and to give a tracer up."""

_RECENT_RUNS = 16

Runs = Sequence[Sequence[Activity]]


class Sifted(NamedTuple):
    is_whole: list[bool]
    retracts: bool = False
    """Earlier runs, which passed as whole, are now known to lack something."""


class LostRecords:
    """Judges each run by all those that have been traced."""

    def __init__(self) -> None:
        self._most: Counter[str] = Counter()
        self._seen_twice: Counter[str] = Counter()
        self._in_every_kept: Counter[str] | None = None
        self._recent: deque[bool] = deque(maxlen=_RECENT_RUNS)

    def sift(
        self,
        runs: Runs,
        *,
        may_differ: bool,
        fit: Callable[[Runs], list[bool]],
        set_ups: Sequence[bool] = (),
    ) -> Sifted:
        """Find the whole runs among some that each launched work.

        If runs `may_differ`, only an empty one is known to have lost anything. `fit` has the last
        word on those that seem whole, for it may know what they should have launched. Runs
        that are marked in `set_ups` may do more than is usual, and so set no standard.
        """
        counts = [Counter(activity.name for activity in run) for run in runs]
        for count, is_set_up in zip_longest(counts, set_ups):
            if not (is_set_up and self._most):
                self._seen_twice |= self._most & count
                self._most |= count
        if not self._most:
            raise TracerUnavailableError("it recorded no kernels in runs that finished")
        # What one run alone launches, such as a library's first set-up, is not due in the others.
        can_outvote = len(self._recent) + len(runs) >= FEWEST_RUNS
        due = Counter() if may_differ else self._seen_twice if can_outvote else self._most
        seems_whole = [bool(count) and count >= due for count in counts]
        fits = iter(fit(list(compress(runs, seems_whole))))
        is_whole = [seems and next(fits) for seems in seems_whole]
        self._recent.extend(is_whole)
        if retracts := self._in_every_kept is not None and not self._in_every_kept >= due:
            self._in_every_kept = None
        for count in compress(counts, is_whole):
            self._in_every_kept = count & (self._in_every_kept or count)
        return Sifted(is_whole, retracts)

    def sift_overlapping(self, runs: Runs, *, may_differ: bool) -> list[bool]:
        """Find the whole runs among some that overlapped, which set no standard for later ones.

        Another session may have chosen other kernels, so only a run with nothing in their place
        has lost any.
        """
        counts = [Counter(activity.name for activity in run) for run in runs]
        is_whole = [
            bool(count) and (may_differ or not count < self._seen_twice) for count in counts
        ]
        self._recent.extend(is_whole)
        return is_whole

    def refuse_many(self) -> None:
        """Raise `TracerUnavailableError` if half of the recent runs have lost records."""
        lost, runs = self._recent.count(False), len(self._recent)
        if lost >= max(FEWEST_RUNS, runs / 2):
            raise TracerUnavailableError(f"it lost kernel records in {lost} of {runs} runs")
