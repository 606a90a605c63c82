"""The wall time that bursts take from the model, judged from the gaps between clean runs."""

from itertools import pairwise

import numpy as np

from benchmarks.common import Options, case_name, heading, row
from onnxtop.profiler.monitor.runner_process import RunnerProcess
from onnxtop.profiler.protocol.messages import Burst, Failed, Measure, Runs
from onnxtop.profiler.settings import RunSettings

_PERIODS = 10


def run(options: Options) -> None:
    heading("Model", "Wall time lost", "As the screen shows it", "Oldest kernel times")
    for case in options.cases:
        bursts, slices = _listen(case)
        began, ended = bursts[0].ended, bursts[-1].ended
        durations = [np.frombuffer(s.durations_ns, np.int64) for s in slices if s.started > began]
        run_s = np.median(np.concatenate(durations)) / 1e9
        clean_s = sum(s.ended - s.started for s in slices if s.started > began)
        # Besides its traced runs, a burst completes the untimed ones that warm the caches.
        useful_s = sum(burst.completed_runs for burst in bursts[1:]) * run_s
        lost = 1 - (clean_s + useful_s) / (ended - began)
        oldest_s = max(later.ended - earlier.ended for earlier, later in pairwise(bursts))
        row(case_name(case), f"{lost:.1%}", f"{bursts[-1].cost:.1%}", f"{oldest_s:.1f} s")


def _listen(case: RunSettings) -> tuple[list[Burst], list[Runs]]:
    bursts: list[Burst] = []
    slices: list[Runs] = []
    with RunnerProcess(Measure(case, plan=None)) as runner:
        while len(bursts) <= _PERIODS:
            for message in runner.receive(1):
                if isinstance(message, Failed):
                    raise SystemExit(message.failure.message)
                if isinstance(message, Burst) and message.cost is not None:
                    bursts.append(message)
                elif isinstance(message, Runs):
                    slices.append(message)
    return bursts, [each for each in slices if each.ended < bursts[-1].ended]
