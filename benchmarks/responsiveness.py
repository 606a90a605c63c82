"""How soon the program answers: `--help`, the first frame, and a key."""

import statistics
import subprocess
import sys
import time

from benchmarks import key_latency
from benchmarks.common import ONNXTOP, Options, heading, interleaved, parse_case, row
from benchmarks.live_view import live_view


def run(options: Options) -> None:
    contenders = {
        "Python that does nothing": lambda: _seconds([sys.executable, "-c", ""]),
        "`onnxtop --help`": lambda: _seconds([*ONNXTOP, "--help"]),
        "Start to first frame": _first_frame_s,
    }
    results = interleaved(contenders, options.rounds)
    idle_s = statistics.median(next(iter(results.values())))
    heading("What", "Time", "Against Python that does nothing")
    for name, seconds in results.items():
        median = statistics.median(seconds)
        row(name, f"{median * 1000:.0f} ms", f"{median / idle_s:.1f}x")
    print()
    key_latency.main()


def _seconds(command: list[str]) -> float:
    began = time.monotonic()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - began


def _first_frame_s() -> float:
    began = time.monotonic()
    with live_view(parse_case("sample:resnet50@1")) as view:
        view.wait_for("quit")
        return time.monotonic() - began
