"""The reference: `run_with_iobinding` in a loop, in a process of its own. Prints its times.

onnxtop supplies the model, its inputs and the provider's spellings, and takes no part in the loop.
"""

import argparse
import ctypes
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from onnxtop.profiler.model.graph.model_file import read_model
from onnxtop.profiler.model.inputs.making import make_inputs
from onnxtop.profiler.model.source.resolving import resolve
from onnxtop.profiler.ort.runtime import load_runtime
from onnxtop.profiler.runner.session.building import build_session
from onnxtop.profiler.runner.session.provider_selection import select_provider
from onnxtop.profiler.settings import RunSettings

WARM_UP_S = 0.5


def command(case: RunSettings, seconds: float, *flags: str) -> list[str]:
    return [sys.executable, "-P", __file__, case.model, str(case.batch), str(seconds), *flags]


def bare_times_ms(case: RunSettings, seconds: float, *flags: str) -> list[float]:
    output = subprocess.check_output(command(case, seconds, *flags))
    return list(json.loads(output.splitlines()[-1]))


def load(
    settings: RunSettings, profile_folder: Path | None = None
) -> Callable[[], Callable[[], None]]:
    """Open a session. Each call of the result gives a way to run it, with outputs of its own."""
    load_runtime().set_default_logger_severity(3)
    path = resolve(settings.model, lambda stage, percent: None)
    provider = select_provider(settings, {}, before_load=lambda provider: None).provider
    options = load_runtime().SessionOptions()
    if profile_folder:
        options.enable_profiling = True
        options.profile_file_prefix = str(profile_folder / "profile")
    session = build_session(path, options, provider)
    values = make_inputs(read_model(path), settings).values
    inputs = {name: provider.to_device(np.asarray(value)) for name, value in values.items()}

    def bind() -> Callable[[], None]:
        binding = session.io_binding()
        for name, value in inputs.items():
            binding.bind_ortvalue_input(name, value)
        for output in session.get_outputs():
            provider.bind_output(binding, output.name)
        return lambda keep_alive=inputs: session.run_with_iobinding(binding)

    return bind


def time_runs(run: Callable[[], None], seconds: float) -> Sequence[float]:
    times, deadline = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline:
        run()
        times.append(time.perf_counter() - start)
    return times


def _main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("batch", type=int)
    parser.add_argument("seconds", type=float)
    parser.add_argument("--ort-profiler", action="store_true")
    parser.add_argument("--mark-one-run", action="store_true", help="for Nsight Compute")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        settings = RunSettings(model=args.model, batch=args.batch)
        run = load(settings, Path(folder) if args.ort_profiler else None)()
        run()
        time_runs(run, WARM_UP_S)
        if args.mark_one_run:
            driver = ctypes.CDLL("libcuda.so.1")
            driver.cuProfilerStart()
            run()
            driver.cuProfilerStop()
        else:
            print(json.dumps([1000 * seconds for seconds in time_runs(run, args.seconds)]))


if __name__ == "__main__":
    _main()
