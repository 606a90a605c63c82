"""The rate that the live view shows, against a bare loop, and what the front process costs."""

import statistics
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from benchmarks.bare_loop import bare_times_ms
from benchmarks.common import Options, case_name, heading, interleaved, ratios, row, spread
from benchmarks.live_view import live_view
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.statistics import trimmed_mean

_SETTLE_S = 1.0
_PROFILER_S = 1.5  # its events fill memory, and stop at a million
_QUICK_PERCENTILE = 5


@dataclass(frozen=True)
class Shown:
    rate: float
    times_ms: Sequence[float]
    core_share: float
    bytes_per_s: float


def run(options: Options) -> None:
    heading(
        "Model",
        "Bare loop, inferences/s",
        "Bare loop / its median",
        "Live view / bare",
        "The same for the quickest runs",
        "ONNX Runtime's profiler / bare",
        "Front process, % of a core",
        "Terminal, kB/s",
    )
    for case in options.cases:
        _compare(case, options)


def _compare(case: RunSettings, options: Options) -> None:
    results = interleaved(
        {
            "bare": lambda: bare_times_ms(case, options.seconds),
            "live": lambda: _watch(case, options.seconds),
            "profiler": lambda: bare_times_ms(case, _PROFILER_S, "--ort-profiler"),
        },
        options.rounds,
    )
    live = results["live"]
    bare, profiled = (_rates(case, results[name]) for name in ("bare", "profiler"))
    median = statistics.median(bare)
    row(
        case_name(case),
        f"{median:,.1f}",
        f"{min(bare) / median:.3f} to {max(bare) / median:.3f}",
        spread(ratios((shown.rate for shown in live), bare)),
        f"{_quick_ms(results['bare']) / _quick_ms(shown.times_ms for shown in live):.3f}",
        f"{statistics.median(ratios(profiled, bare)):.3f}",
        spread([100 * shown.core_share for shown in live], ".1f"),
        f"{statistics.median(shown.bytes_per_s for shown in live) / 1000:.1f}",
    )


def _rates(case: RunSettings, rounds: Iterable[Sequence[float]]) -> list[float]:
    return [(case.batch or 1) * 1000 / trimmed_mean(np.array(times_ms)) for times_ms in rounds]


def _quick_ms(rounds: Iterable[Sequence[float]]) -> float:
    """A busy host slows some runs. A cost of watching would slow the quickest as well."""
    return float(np.percentile(list(chain.from_iterable(rounds)), _QUICK_PERCENTILE))


def _watch(case: RunSettings, seconds: float) -> Shown:
    with live_view(case) as view:
        view.wait_for("p99")
        view.watch(_SETTLE_S)
        began, busy_s, view.bytes_written = time.monotonic(), sum(view.process.cpu_times()[:2]), 0
        view.watch(seconds)
        elapsed = time.monotonic() - began
        core_share = (sum(view.process.cpu_times()[:2]) - busy_s) / elapsed
        bytes_per_s = view.bytes_written / elapsed
        snapshot = view.snapshot()
    times_ms = snapshot["frame"]["timing"]["samples_ms"]
    return Shown(snapshot["rate"], times_ms, core_share, bytes_per_s)
