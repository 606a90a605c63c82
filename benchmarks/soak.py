"""Whether memory levels off: 20 minutes of the live view, or 2,000 quick bursts on a GPU."""

import statistics
import sys
import time
from collections.abc import Callable

import psutil

from benchmarks.common import Options, case_name, heading, row
from benchmarks.live_view import live_view
from onnxtop.profiler.monitor import Monitor
from onnxtop.profiler.runtime.messages import Pace
from onnxtop.profiler.settings import RunSettings

_MINUTES = (2, 20)
_BURSTS = (200, 2200)


def run(options: Options) -> None:
    case = options.cases[0]
    marks, soak = (_BURSTS, _bursts) if options.on_gpu else (_MINUTES, _minutes)
    unit = "burst" if options.on_gpu else "minute"
    early, late = soak(case)
    heading(case_name(case), *(f"At {unit} {mark:,}, MiB" for mark in marks), "Growth")
    for name, before, after in zip(("Front process", "Runner"), early, late, strict=True):
        row(name, f"{before:.1f}", f"{after:.1f}", f"{after / before - 1:+.1%}")


def _minutes(case: RunSettings) -> list[list[float]]:
    began, sizes = time.monotonic(), []
    with live_view(case) as view:
        for minute in _MINUTES:
            view.watch(began + 60 * minute - time.monotonic())
            sizes.append(_resident_mib([view.process, view.runner()], lambda: view.watch(0.2)))
    return sizes


def _bursts(case: RunSettings) -> list[list[float]]:
    front, sizes = psutil.Process(), []
    with Monitor(case, pace=Pace(budget=1, shortest_period_s=0)) as monitor:
        for bursts in _BURSTS:
            while not (frame := monitor.frame()).profile or frame.profile.bursts < bursts:
                if problem := frame.status.failure or frame.tracing.unavailable:
                    raise SystemExit(str(problem))
                monitor.wait(0.5)
            print(f"burst {bursts:,} after {frame.status.elapsed_s:.0f} s", file=sys.stderr)
            runner = max(front.children(), key=lambda child: child.memory_info().rss)
            sizes.append(_resident_mib([front, runner], lambda: monitor.wait(0.05)))
    return sizes


def _resident_mib(processes: list[psutil.Process], pause: Callable[[], object]) -> list[float]:
    """The median of some readings, since a burst holds more for a moment."""
    readings = []
    for _ in range(25):
        readings.append([process.memory_info().rss / 2**20 for process in processes])
        pause()
    return list(map(statistics.median, zip(*readings, strict=True)))
