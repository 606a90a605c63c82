"""The wall time that bursts take from the model, judged from the gaps between clean runs."""

from itertools import pairwise
from statistics import mode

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
        main = [burst for burst in bursts if burst.phase == bursts[-1].phase]
        began, ended = main[0].ended, main[-1].ended
        slices = [each for each in slices if each.started > began]
        clean_s = sum(end - start for start, end in {(s.started, s.ended) for s in slices})
        # Besides its traced runs, a burst completes the untimed ones that warm the caches.
        later = [burst for burst in bursts if burst.ended > began]
        useful_s = sum(burst.completed_runs * _run_s(slices, burst.phase) for burst in later)
        lost = 1 - (clean_s + useful_s) / (ended - began)
        shown = sum({burst.phase: burst.cost for burst in bursts}.values())
        oldest_s = max(later.ended - earlier.ended for earlier, later in pairwise(main))
        row(case_name(case), f"{lost:.2%}", f"{shown:.2%}", f"{oldest_s:.1f} s")


def _run_s(slices: list[Runs], phase: str) -> float:
    durations_ns = b"".join(each.durations_ns for each in slices if each.phase == phase)
    return float(np.median(np.frombuffer(durations_ns, np.int64))) / 1e9


def _listen(case: RunSettings) -> tuple[list[Burst], list[Runs]]:
    bursts: list[Burst] = []
    slices: list[Runs] = []
    with RunnerProcess(Measure(case, plan=None)) as runner:
        # It ends on the phase that is traced most, as decode is.
        while len(bursts) <= _PERIODS or bursts[-1].phase != mode(each.phase for each in bursts):
            for message in runner.receive(1):
                if isinstance(message, Failed):
                    raise SystemExit(message.failure.message)
                if isinstance(message, Burst) and message.cost is not None:
                    bursts.append(message)
                elif isinstance(message, Runs):
                    slices.append(message)
    return bursts, [each for each in slices if each.ended < bursts[-1].ended]
