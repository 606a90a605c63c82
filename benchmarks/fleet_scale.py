"""What a fleet costs its front process: the real screen, links and agents, over replayed cards."""

import shlex
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import Options, heading, interleaved, row, spread
from benchmarks.live_view import LiveView, live_view
from onnxtop.profiler.settings import RunSettings
from tests.support.hosts.replayed_agent import launcher_template

_SIZES = (25, 64, 128, 256)
_CARDS_OF_A_HOST = 8
_SETTLING_S = 20  # until the rate's history in each frame is full
_KEYS = 40
_PAUSE_S = 0.09


class _Cost(NamedTuple):
    core_share: float
    megabytes: float
    bytes_per_card_s: float
    key_ms: float
    """At p95."""


def run(options: Options) -> None:
    sizes = {str(size): partial(_measure, size, options.seconds) for size in _SIZES}
    heading("Cards", "Share of a core", "Memory, MB", "Bytes/s a card", "A key at p95, ms")
    for size, costs in interleaved(sizes, options.rounds).items():
        columns = zip(zip(*costs, strict=True), (".1%", ".0f", ".0f", ".0f"), strict=True)
        row(size, *(spread(values, form) for values, form in columns))


def _measure(cards: int, seconds: float) -> _Cost:
    starts = range(0, cards, _CARDS_OF_A_HOST)
    hosts = {f"gpu{at:03}": [{}] * min(_CARDS_OF_A_HOST, cards - at) for at in starts}
    names = [f"{host}:{card}" for host, own in hosts.items() for card in range(len(own))]
    with tempfile.TemporaryDirectory() as folder:
        launcher = shlex.join(launcher_template(Path(folder), hosts, period_s=None))
        command = ["fleet", "--hosts", ",".join(hosts), "--launcher", launcher]
        with live_view(RunSettings(model="resnet50.onnx"), command) as view:
            view.wait_for(f"{cards} ok")
            view.watch(_SETTLING_S)
            before, began = _used(view), time.monotonic()
            view.watch(seconds)
            after, took_s = _used(view), time.monotonic() - began
            cpu_s, read = (end - start for start, end in zip(before, after, strict=True))
            megabytes = view.process.memory_info().rss / 1e6
            return _Cost(cpu_s / took_s, megabytes, read / took_s / cards, _key_ms(view, names))


def _used(view: LiveView) -> tuple[float, int]:
    """The front process's CPU seconds, and the bytes that it has read."""
    return sum(view.process.cpu_times()[:2]), view.process.io_counters().read_chars


def _key_ms(view: LiveView, names: list[str]) -> float:
    times = []
    down = [("\x1b[B", name) for name in names[1 : _KEYS // 2 + 1]]
    up = [("\x1b[A", name) for name in reversed(names[: _KEYS // 2])]
    for key, name in down + up:
        view.watch(_PAUSE_S)
        began = time.monotonic()
        view.press(key)
        view.wait_for(f"{name}  NVIDIA")  # the line under the table
        times.append((time.monotonic() - began) * 1000)
    return statistics.quantiles(times, n=20, method="inclusive")[-1]
