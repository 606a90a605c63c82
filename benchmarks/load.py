"""Load against its references: a bare threaded loop, and MLPerf's LoadGen. And changing shapes."""

import itertools
import statistics

from benchmarks.bare_server import bare_figures
from benchmarks.common import Options, case_name, heading, interleaved, ratios, row, spread
from onnxtop.profiler.frame import Frame
from onnxtop.profiler.monitor.measure import measure
from onnxtop.profiler.runner.workloads.schedule import Schedule
from onnxtop.profiler.settings import RunSettings

_CONCURRENCIES = (1, 2, 4, 8)
_SHARES_OF_CAPACITY = (0.5, 0.8)
_MIX = "batch=1,2,3,5,8"


def run_concurrency(options: Options) -> None:
    heading("Model", "In flight", "Bare, inferences/s", "Bare / its median", "onnxtop / bare")
    for case, workers in itertools.product(options.cases, _CONCURRENCIES):
        _compare_rates(case, workers, options)


def run_latency(options: Options) -> None:
    percentiles = (f"{name}: {what}" for name in ("p50", "p99") for what in ("LoadGen", "onnxtop"))
    heading("Model", "Of capacity", *percentiles, "Sent / due")
    for case in options.cases:
        capacity = bare_figures(case, options.seconds)["rate"] / (case.batch or 1)
        for share in _SHARES_OF_CAPACITY:
            _compare_latencies(case, share, capacity, options)


def run_switching(options: Options) -> None:
    heading("Model", "Steady, ms", "After a switch, ms", "Rounds with the finding")
    for case in options.cases:
        mixed = case.without("batch").changed(mix=(_MIX,))
        frames = [_untraced(mixed, options) for _ in range(options.rounds)]
        shapes = [[each.switching for each in frame.phases if each.switching] for frame in frames]
        found = sum("shape-switching" in {each.kind for each in f.findings} for f in frames)
        row(
            case.model,
            spread([statistics.mean(each.steady_ms for each in mix) for mix in shapes], ".2f"),
            spread([statistics.mean(each.switched_ms for each in mix) for mix in shapes], ".2f"),
            f"{found} of {len(frames)}",
        )


def _compare_rates(case: RunSettings, workers: int, options: Options) -> None:
    rates = interleaved(
        {
            "bare": lambda: bare_figures(case, options.seconds, "--workers", workers)["rate"],
            "ours": lambda: _untraced(case.changed(concurrency=workers), options).timing.rate,
        },
        options.rounds,
    )
    bare, median = rates["bare"], statistics.median(rates["bare"])
    own_range = f"{min(bare) / median:.3f} to {max(bare) / median:.3f}"
    row(case_name(case), workers, f"{median:,.1f}", own_range, spread(ratios(rates["ours"], bare)))


def _compare_latencies(case: RunSettings, share: float, capacity: float, options: Options) -> None:
    rate, seeds = share * capacity, itertools.count()  # LoadGen too has a new schedule each round

    def ours() -> dict[str, float | None]:
        seed = next(seeds)
        timing = _untraced(case.changed(request_rate=rate, seed=seed), options).timing
        due = Schedule(1, rate, seed).due_by(int(options.seconds * 1e9))
        return {"p50": timing.median_ms, "p99": timing.p99_ms, "sent": timing.runs / due}

    results = interleaved(
        {
            "theirs": lambda: bare_figures(case, options.seconds, "--request-rate", rate),
            "ours": ours,
        },
        options.rounds,
    )
    cells = [
        spread([each[name] or float("inf") for each in results[side]], ".2f")  # none past capacity
        for name in ("p50", "p99")
        for side in ("theirs", "ours")
    ]
    row(case_name(case), f"{share:.0%}", *cells, spread([each["sent"] for each in results["ours"]]))


def _untraced(settings: RunSettings, options: Options) -> Frame:
    return measure(settings.changed(tracer="none"), duration=options.seconds)
