"""When to trace, and for how long, so that tracing stays within its budget."""

import statistics
from collections import deque

from onnxtop.profiler.protocol.messages import Pace

_GPU_BUDGET, _CPU_BUDGET = 0.0085, 0.026  # under the targets: not all of a loss is seen here
_BURST_S = 0.04
_MOST_RUNS = 8
_FIRST_BUDGET = 0.25
_LAST_PHASE, _EARLIER_PHASES = 0.87, 0.08  # the rest goes to stopping at the steps to be traced


def runs_in_burst(run_s: float) -> int:
    return max(1, min(_MOST_RUNS, int(_BURST_S / run_s)))


def share_out(pace: Pace, phases: int, *, on_gpu: bool, evenly: bool = False) -> list[float]:
    """A budget for each phase. Unless `evenly`, the last gets most: the screen starts with it."""
    budget = pace.budget or (_GPU_BUDGET if on_gpu else _CPU_BUDGET)
    shares = [1 / phases] * phases
    if phases > 1 and not evenly:
        shares = [*[_EARLIER_PHASES / (phases - 1)] * (phases - 1), _LAST_PHASE]
    return [budget * share for share in shares]


class Pacer:
    """Spaces the bursts of one phase by what the recent ones cost."""

    def __init__(self, budget: float, shortest_period_s: float, due: float = 0.0) -> None:
        self._budget, self._shortest_period_s = budget, shortest_period_s
        self.due = due
        self.cost: float | None = None
        self._losses_s: deque[float] = deque(maxlen=5)
        self._is_first = True

    def record(self, started: float, ended: float, useful_s: float) -> None:
        """Note a burst whose runs would have taken `useful_s` untraced."""
        length = ended - started
        if self._is_first:  # it may describe the nodes and hold more runs, unlike the rest
            self._is_first = False
            self.due = started + max(self._shortest_period_s, length / _FIRST_BUDGET)
            return
        self._losses_s.append(max(0.0, length - useful_s))
        loss = statistics.median_low(self._losses_s)  # one hiccup must not leave the times stale
        # Where one run outlasts the period, clean runs still get as long as traced ones.
        period = max(self._shortest_period_s, loss / self._budget, length + useful_s)
        self.due = started + period
        self.cost = statistics.fmean(self._losses_s) / period
