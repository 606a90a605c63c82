"""The references for load, in a process of their own. Prints what they measured.

Threads that each call `run_with_iobinding`, or one worker that MLPerf's LoadGen sends requests to.
"""

import argparse
import json
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.bare_loop import WARM_UP_S, load, time_runs
from onnxtop.profiler.settings import RunSettings

_ROOT = Path(__file__).parent.parent


def bare_figures(case: RunSettings, seconds: float, *flags: object) -> dict[str, float]:
    arguments = map(str, (case.model, case.batch, seconds, *flags))
    output = subprocess.check_output([sys.executable, "-m", __name__, *arguments], cwd=_ROOT)
    return dict(json.loads(output.splitlines()[-1]))


def _runs_a_second(runs: Sequence[Callable[[], None]], seconds: float) -> float:
    with ThreadPoolExecutor(len(runs)) as pool:
        began = time.perf_counter()
        done = sum(pool.map(lambda run: len(time_runs(run, seconds)), runs))
        return done / (time.perf_counter() - began)


def _under_loadgen(run: Callable[[], None], rate: float, seconds: float) -> dict[str, float]:
    import mlperf_loadgen as loadgen

    waiting: queue.SimpleQueue[Sequence[loadgen.QuerySample]] = queue.SimpleQueue()

    def serve() -> None:
        while True:
            for sample in waiting.get():
                run()
                loadgen.QuerySamplesComplete([loadgen.QuerySampleResponse(sample.id, 0, 0)])

    threading.Thread(target=serve, daemon=True).start()
    settings, logs = loadgen.TestSettings(), loadgen.LogSettings()
    settings.scenario = loadgen.TestScenario.Server
    settings.server_target_qps, settings.min_duration_ms = rate, int(1000 * seconds)
    settings.schedule_rng_seed = time.time_ns()
    with tempfile.TemporaryDirectory() as folder:
        logs.log_output.outdir, logs.enable_trace = folder, False
        system = loadgen.ConstructSUT(waiting.put, lambda: None)
        samples = loadgen.ConstructQSL(1, 1, lambda _: None, lambda _: None)
        loadgen.StartTestWithLogSettings(system, samples, settings, logs)
        loadgen.DestroyQSL(samples)
        loadgen.DestroySUT(system)
        lines = Path(folder, "mlperf_log_detail.txt").read_text().splitlines()
    logged = {e["key"]: e["value"] for e in (json.loads(line.split(" ", 1)[1]) for line in lines)}
    return {f"p{n}": logged[f"result_{n}.00_percentile_latency_ns"] / 1e6 for n in (50, 99)}


def _main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("batch", type=int)
    parser.add_argument("seconds", type=float)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--request-rate", type=float)
    args = parser.parse_args()
    bind = load(RunSettings(model=args.model, batch=args.batch))
    runs = [bind() for _ in range(args.workers)]
    runs[0]()
    _runs_a_second(runs, WARM_UP_S)
    if args.request_rate:
        print(json.dumps(_under_loadgen(runs[0], args.request_rate, args.seconds)))
    else:
        print(json.dumps({"rate": args.batch * _runs_a_second(runs, args.seconds)}))


if __name__ == "__main__":
    _main()
