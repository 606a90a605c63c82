"""What `onnxtop run` costs a program, and whether its kernel times are those of a replay."""

import json
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from benchmarks.common import ONNXTOP, Options, heading, interleaved, ratios, row, spread
from onnxtop.profiler.backends.registry import provider_named
from onnxtop.profiler.hook.tracers import MEMORY_BUDGET
from onnxtop.profiler.monitor.jobs import probe
from onnxtop.profiler.units import size

_LOOP = Path(__file__).with_name("watched_loop.py")
_TINY = (2, 2)
# The widths of each model's layers. Copying leaves the CPU's caches cold, which slows the hook.
_MODELS = {"computing": (2, 2048, 2048, 2), "copying": (512, 512)}
_BURST_S, _BURSTING_S = 0.1, 125  # for over 1,000 bursts


def run(options: Options) -> None:
    with tempfile.TemporaryDirectory() as folder:
        bench = _Bench(Path(folder), options)
        heading("Figure", "Result", "Target")
        for inputs in (1, 3):
            model = bench.model(inputs, _TINY)
            rounds = [bench.watched(model, 1, "cost")[0] for _ in range(options.rounds)]
            added, bare = zip(*rounds, strict=True)
            row(f"added to a call with {inputs} input(s), µs", spread(added, ".2f"), "under 5")
            row("for scale, that call alone, µs", spread(bare, ".2f"), "")
        for name, widths in _MODELS.items():
            _at_a_millisecond(bench, name, bench.model(1, widths), options)


def _at_a_millisecond(bench: "_Bench", name: str, model: Path, options: Options) -> None:
    rows, cores = round(bench.alone(model, 16, "fit")), []

    def watched_rate() -> float:
        rate, own_cores = bench.watched(model, rows, "rate")[0]
        cores.append(own_cores)
        return rate

    contenders = {"alone": lambda: bench.alone(model, rows, "rate"), "watched": watched_rate}
    rates = interleaved(contenders, options.rounds)
    call_ms = 1000 / float(np.median(rates["alone"]))
    kept = spread(ratios(rates["watched"], rates["alone"]))
    row(f"{name}: throughput kept, at {call_ms:.2f} ms a call", kept, "0.99")
    row(f"{name}: cores that onnxtop uses meanwhile", spread(cores), "")
    if options.on_gpu:
        agreements = [bench.against_replay(model, rows) for _ in range(options.rounds)]
        row(f"{name}: kernel time, over a replay's", spread(agreements), "0.98 to 1.02")


def run_bursts(options: Options) -> None:
    if not options.on_gpu:
        print("Skipped: this needs a GPU.")
        return
    with tempfile.TemporaryDirectory() as folder:
        bench, flags = _Bench(Path(folder), options), ("--burst-every", str(_BURST_S))
        model = bench.model(1, _MODELS["copying"])
        rows = round(bench.alone(model, 16, "fit"))
        (grown,), frame, _ = bench.watched(model, rows, "threads", *flags, seconds=_BURSTING_S)
    heading("Bursts beside four threads", "Growth", "Budget", "Runs that lost records", "Tracing")
    ending = frame["tracing"]["unavailable"] or "went on to the end"
    bursts, lost_runs = frame["profile"]["bursts"], frame["tracing"]["lost_runs"]
    row(f"{bursts:,}", size(grown), size(MEMORY_BUDGET), lost_runs, ending)


class _Bench:
    def __init__(self, folder: Path, options: Options) -> None:
        name = next(provider.name for provider in probe().providers if provider.devices)
        self._provider = provider_named(name).runtime_name
        self._folder, self._seconds = folder, options.seconds

    def model(self, inputs: int, widths: Sequence[int]) -> Path:
        names, layers = [f"x{number}" for number in range(inputs)], range(len(widths) - 1)
        declared = ", ".join(f"float[N, {widths[0]}] {name}" for name in names)
        products = " ".join(f"h{layer + 1} = MatMul(h{layer}, w{layer})" for layer in layers)
        model = onnx.parser.parse_model(
            f'<ir_version: 9, opset_import: ["": 17]> g ({declared}) => (float[N, {widths[-1]}] y)'
            f"{{ h0 = Sum({', '.join(names)}) {products} y = Tanh(h{len(layers)}) }}"
        )
        for layer, shape in enumerate(pairwise(widths)):
            weight = np.random.default_rng(0).standard_normal(shape, np.float32)
            model.graph.initializer.append(numpy_helper.from_array(weight, f"w{layer}"))
        onnx.save(model, path := self._folder / "model.onnx")
        return path

    def alone(self, model: Path, rows: int, job: str) -> float:
        return float(subprocess.check_output(self._command(model, rows, job)).split()[0])

    def watched(
        self, model: Path, rows: int, job: str, *flags: str, seconds: float | None = None
    ) -> tuple[list[float], dict[str, Any], str]:
        """The program's figures, its model's frame, and the last line that onnxtop printed."""
        out = Path(tempfile.mkdtemp(dir=self._folder))
        command = [*ONNXTOP, "run", "--output-dir", str(out), *flags, "--"]
        command += self._command(model, rows, job, seconds)
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"status {done.returncode}: {done.stderr}")
        frame = json.loads((out / "model.json").read_text())["frame"]
        return [*map(float, done.stdout.split())], frame, done.stderr.splitlines()[-1]

    def against_replay(self, model: Path, rows: int) -> float:
        _, frame, line = self.watched(model, rows, "rate", "--capture", "--burst-every", "1")
        command = [*ONNXTOP, *shlex.split(line)[1:], "--json"]
        replay = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        return float(frame["profile"]["kernel_ms"] / replay["frame"]["profile"]["kernel_ms"])

    def _command(self, model: Path, rows: int, job: str, seconds: float | None = None) -> list[str]:
        arguments = (_LOOP, model, self._provider, rows, job, seconds or self._seconds)
        return [sys.executable, "-P", *map(str, arguments)]
