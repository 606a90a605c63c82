"""Whether memory levels off: 20 minutes of the live view, or 2,000 quick bursts on a GPU.

`run_tokens` asks the same of 100,000 generated tokens.
"""

import statistics
import time
from collections.abc import Callable, Sequence

import psutil

from benchmarks.common import Options, case_name, heading, row
from benchmarks.live_view import live_view
from onnxtop.profiler.frame import Frame
from onnxtop.profiler.monitor.monitor import Monitor
from onnxtop.profiler.monitor.record import LIVE_WINDOW_S
from onnxtop.profiler.protocol.messages import Pace
from onnxtop.profiler.settings import RunSettings

_FIRST_MINUTE, _LAST_MINUTE = 2, 20
_FIRST_BURST, _LAST_BURST = 20, 2020
_TOKENS = 100_000
_POLL_S = 0.5
_READINGS = 15

_Sizes = Sequence[float]
"""The resident MiB of the front process and the runner."""


def run(options: Options) -> None:
    (_bursts if options.on_gpu else _minutes)(options.cases[0])


def run_tokens(options: Options) -> None:
    sizes = []
    with Monitor(options.cases[0]) as monitor:
        # Until the live window is full, its samples are what grows.
        while _measuring(monitor).status.elapsed_s < 2 * LIVE_WINDOW_S:
            pass
        for tokens in (0.0, _TOKENS):
            while tokens > 0:
                tokens -= _POLL_S / _seconds_a_token(_measuring(monitor))
            front, device = psutil.Process(), _measuring(monitor).sensors.latest.memory_used_bytes
            runner = max(front.children(), key=lambda child: child.memory_info().rss)
            resident = _resident_mib([front, runner], lambda: monitor.wait(0.1))
            sizes.append([*resident, device / 2**20] if options.on_gpu else resident)
    heading(case_name(options.cases[0]), "Before", f"After {_TOKENS:,} tokens", "Growth")
    _rows(*sizes)


def _measuring(monitor: Monitor) -> Frame:
    """The next frame in which tokens are being made."""
    while True:
        monitor.wait(_POLL_S)
        if (frame := monitor.frame()).status.failure:
            raise SystemExit(frame.status.failure.message)
        if frame.timing and not frame.status.stage:
            return frame


def _seconds_a_token(frame: Frame) -> float:
    """With its share of the prefill and of tracing, so that no token is counted early."""
    new, cost = frame.generation.new_tokens, frame.tracing.cost or 0
    return (frame.generation.ttft_ms / new + frame.timing.mean_ms) / 1000 / (1 - cost)


def _minutes(case: RunSettings) -> None:
    began, sizes = time.monotonic(), []
    with live_view(case) as view:
        for minute in (_FIRST_MINUTE, _LAST_MINUTE):
            view.watch(began + 60 * minute - time.monotonic())
            sizes.append(_resident_mib([view.process, view.runner()], lambda: view.watch(0.3)))
    heading(case_name(case), f"Minute {_FIRST_MINUTE}", f"Minute {_LAST_MINUTE}", "Growth")
    _rows(*sizes)


def _bursts(case: RunSettings) -> None:
    """A renewed runner starts small again, so what counts is the most that any came to hold."""
    front, runners, sizes, bursts = psutil.Process(), set(), [], 0
    with Monitor(case, pace=Pace(budget=1, shortest_period_s=0)) as monitor:
        while bursts < _LAST_BURST:
            frame = monitor.frame()
            if problem := frame.status.failure or frame.tracing.unavailable:
                raise SystemExit(str(problem))
            bursts = frame.profile.bursts if frame.profile else 0
            if bursts < _FIRST_BURST or frame.status.stage:
                monitor.wait(0.1)
                continue
            try:
                runner = max(front.children(), key=lambda child: child.memory_info().rss)
                sizes.append(_resident_mib([front, runner], lambda: monitor.wait(0.02)))
            except (psutil.NoSuchProcess, ValueError):  # it was being renewed
                continue
            runners.add(runner.pid)
    heading(case_name(case), f"Burst {_FIRST_BURST}", f"Most until {_LAST_BURST:,}", "Growth")
    _rows(sizes[0], list(map(max, zip(*sizes, strict=True))))
    print(f"\nRunners: {len(runners)}")


def _resident_mib(processes: list[psutil.Process], pause: Callable[[], object]) -> _Sizes:
    """The median of some readings, since a burst holds more for a moment."""
    readings = []
    for _ in range(_READINGS):
        readings.append([process.memory_info().rss / 2**20 for process in processes])
        pause()
    return list(map(statistics.median, zip(*readings, strict=True)))


def _rows(early: _Sizes, late: _Sizes) -> None:
    for name, before, after in zip(
        ("Front process", "Runner", "Device"), early, late, strict=False
    ):
        row(name, f"{before:.1f} MiB", f"{after:.1f} MiB", f"{after / before - 1:+.1%}")
