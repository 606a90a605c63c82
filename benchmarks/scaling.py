"""The time and memory of `onnxtop perf` on chains of 10, 1,000 and 10,000 nodes."""

import contextlib
import functools
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.chain import write_chain
from benchmarks.common import ONNXTOP, Options, heading, interleaved, row

_SIZES = (10, 1000, 10_000)


def run(options: Options) -> None:
    with tempfile.TemporaryDirectory() as folder:
        models = {str(size): write_chain(size, Path(folder)) for size in _SIZES}
        contenders = {size: functools.partial(_perf, path) for size, path in models.items()}
        results = interleaved(contenders, options.rounds)
    heading("Nodes", "Time, s", "Peak of the front process, MiB", "Peak of the runner, MiB")
    medians = [list(map(statistics.median, zip(*runs, strict=True))) for runs in results.values()]
    for size, figures in zip(_SIZES, medians, strict=True):
        row(f"{size:,}", *(f"{figure:.1f}" for figure in figures))
    growth = (large / small for _, small, large in zip(*medians, strict=True))
    row("10,000 / 1,000", *(f"{ratio:.1f}x" for ratio in growth))


def _perf(model: Path) -> tuple[float, float, float]:
    began, front, runner = time.monotonic(), 0, 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen([*ONNXTOP, "perf", str(model), "-n", "20"], **quiet)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            front = max(front, process.memory_info().rss)
            runner = max([runner, *(child.memory_info().rss for child in process.children())])
        time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"onnxtop perf {model} failed")
    return time.monotonic() - began, front / 2**20, runner / 2**20
