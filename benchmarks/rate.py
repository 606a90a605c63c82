"""The rate that the live view shows, against a bare loop, and what the front process costs."""

import statistics
import time
from dataclasses import dataclass

from benchmarks.bare_loop import bare_rate
from benchmarks.common import Options, case_name, heading, interleaved, ratios, row, spread
from benchmarks.live_view import live_view
from onnxtop.profiler.settings import RunSettings

_SETTLE_S = 1.0
_PROFILER_S = 1.5  # its events fill memory, and stop at a million


@dataclass(frozen=True)
class Shown:
    rate: float
    core_share: float
    bytes_per_s: float


def run(options: Options) -> None:
    heading(
        "Model",
        "Bare loop, inferences/s",
        "Bare loop / its median",
        "Live view / bare",
        "ONNX Runtime's profiler / bare",
        "Front process, % of a core",
        "Terminal, kB/s",
    )
    for case in options.cases:
        _compare(case, options)


def _compare(case: RunSettings, options: Options) -> None:
    results = interleaved(
        {
            "bare": lambda: bare_rate(case, options.seconds),
            "live": lambda: _watch(case, options.seconds),
            "profiler": lambda: bare_rate(case, _PROFILER_S, "--ort-profiler"),
        },
        options.rounds,
    )
    bare, live = results["bare"], results["live"]
    median = statistics.median(bare)
    row(
        case_name(case),
        f"{median:,.1f}",
        f"{min(bare) / median:.3f} to {max(bare) / median:.3f}",
        spread(ratios((shown.rate for shown in live), bare)),
        f"{statistics.median(ratios(results['profiler'], bare)):.3f}",
        f"{100 * statistics.median(shown.core_share for shown in live):.1f}",
        f"{statistics.median(shown.bytes_per_s for shown in live) / 1000:.1f}",
    )


def _watch(case: RunSettings, seconds: float) -> Shown:
    with live_view(case) as view:
        view.wait_for("p99")
        view.watch(_SETTLE_S)
        began, busy_s, view.bytes_written = time.monotonic(), sum(view.process.cpu_times()[:2]), 0
        view.watch(seconds)
        elapsed = time.monotonic() - began
        core_share = (sum(view.process.cpu_times()[:2]) - busy_s) / elapsed
        bytes_per_s = view.bytes_written / elapsed
        return Shown(view.snapshot()["rate"], core_share, bytes_per_s)
