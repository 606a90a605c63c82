"""One measurement with an end: what `perf` and the other batch commands are made of."""

import math
from collections.abc import Callable

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.frame import Frame
from onnxtop.profiler.monitor.long_runs.logbook import Logbook
from onnxtop.profiler.monitor.monitor import Monitor
from onnxtop.profiler.monitor.remote.launchers import Launcher
from onnxtop.profiler.monitor.remote.source import LostLinkError, RemoteMonitor
from onnxtop.profiler.protocol.evidence import OnEvidence
from onnxtop.profiler.protocol.messages import Plan
from onnxtop.profiler.settings import RunSettings

DEFAULT_PLAN = Plan(runs=3, seconds=3.0)

_POLL_S = 0.2
_POLLS_IN_A_STALL = 150


def measure(
    settings: RunSettings,
    *,
    iterations: int | None = None,
    duration: float | None = None,
    on_progress: Callable[[Frame], None] | None = None,
    on_evidence: OnEvidence | None = None,
    logbook: Logbook | None = None,
    launcher: Launcher | None = None,
) -> Frame:
    """Time exactly `iterations` runs, or run for `duration` seconds. Raises `OnnxtopError`.

    With a `launcher` it runs on that host, from which no evidence comes.
    """
    plan = Plan(iterations or 1, duration or 0.0) if iterations or duration else DEFAULT_PLAN
    if (rate := settings.request_rate) and 0 < rate * plan.seconds < 1:
        raise InputError(
            f"--request-rate {rate:g} sends no request in {plan.seconds:g} s: "
            f"give -n, or --duration {math.ceil(10 / rate)} for about ten"
        )
    stalled_polls = 0
    monitor = (
        RemoteMonitor(launcher, settings, plan)
        if launcher
        else Monitor(settings, plan, on_evidence=on_evidence)
    )
    with monitor:
        if logbook:
            logbook.follow(monitor)
        while (frame := monitor.frame()).status.state != "finished":
            stalled_polls = stalled_polls + 1 if frame.status.state == "stalled" else 0
            if frame.status.state == "failed" or stalled_polls > _POLLS_IN_A_STALL:
                assert frame.status.failure
                if monitor.is_cut_off and frame.timing:
                    raise LostLinkError(frame.status.failure.message, frame)
                raise frame.status.failure.as_error(frame.status.log)
            if on_progress:
                on_progress(frame)
            monitor.wait(_POLL_S)
    return frame
