"""The statistics of `migraphx-driver perf`, so that our figures can stand beside its own."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def middle_half(count: int) -> slice:
    """Which of `count` sorted samples the trimmed mean keeps."""
    return slice(count // 4, count - count // 4)


def trimmed_mean(samples: NDArray[Any]) -> float:
    """The mean of the middle half."""
    return float(np.sort(samples)[middle_half(len(samples))].mean())


def percentile(ordered: NDArray[Any], fraction: float) -> float:
    """The sample at that fraction of the sorted ones, with no interpolation."""
    return float(ordered[int(fraction * (len(ordered) - 1))])
