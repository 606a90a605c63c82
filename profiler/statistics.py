"""The statistics of `migraphx-driver perf`, so that our figures can stand beside its own."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # `show` reads a report without numpy, which is slow to load
    from numpy.typing import NDArray

FEWEST_TRACED_RUNS = 3
"""The runs that a table needs, so that one which was held up is outvoted."""
SETTLED_DRIFT = 0.03
"""How far the two halves of a settled measurement may differ."""
BUDGET_SHARE = 0.99
"""The share of the runs that must keep to a latency budget: it bounds p99."""
FEWEST_FOR_P99 = 100

_FEWEST_RUNS = {"p90": 10, "p95": 20, "p99": FEWEST_FOR_P99}


def trimmed_mean(samples: "NDArray[Any]") -> float:
    """The mean of the middle half."""
    ordered, count = samples.copy(), len(samples)
    ordered.sort()
    return float(ordered[count // 4 : count - count // 4].mean())


def percentile(ordered: "NDArray[Any]", fraction: float) -> float:
    """The sample at that fraction of the sorted ones, with no interpolation."""
    return float(ordered[int(fraction * (len(ordered) - 1))])


def percentiles_beyond(runs: int | None) -> list[str]:
    """The percentiles that so few runs cannot tell: not even one run is expected above them."""
    return [name for name, fewest in _FEWEST_RUNS.items() if runs is not None and runs < fewest]
