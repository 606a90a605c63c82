"""Frames under load and of a mix, with made-up figures."""

from msgspec.structs import replace

from onnxtop.profiler.analysis.blending import mean_profile
from onnxtop.profiler.frame import Load, LoadPoint, Phase, Switching
from tests.support import frames

CURVE = (LoadPoint(1, None, 495, 2.6), LoadPoint(2, None, 857, 3.2), LoadPoint(8, None, 1480, 9.4))


def loaded_frame(running_ms=2.9, waiting_ms=0.0, concurrency=4, offered_rate=None, **fields):
    """Workers that serve what is offered, or as much as they can, with their runs overlapping."""
    frame = frames.frame_of(frames.resnet(1.1), running_ms)
    capacity = concurrency * 1000 / running_ms
    rate = min(offered_rate or capacity, capacity)
    timing = frames.timing(running_ms + waiting_ms, rate=rate)
    load = Load(concurrency, offered_rate, 0, None, 1, rate, waiting_ms, running_ms, 0.004)
    load = replace(load, **fields)
    if load.is_overloaded:
        timing = replace(timing, median_ms=None, p90_ms=None, p95_ms=None, p99_ms=None)
    spans = (
        replace(span, start_ms=span.start_ms + 0.3 * stream, stream=stream)
        for stream in range(concurrency)
        for span in frame.profile.timeline
    )
    profile = replace(
        frame.profile,
        timeline=tuple(sorted(spans, key=lambda span: span.start_ms)),
        traced_run_ms=running_ms + 0.3 * (concurrency - 1),
        runs_at_once=concurrency,
    )
    return frames.changed(
        frame,
        settings=frame.settings.changed(concurrency=concurrency, request_rate=offered_rate),
        timing=timing,
        rate_history=frames.wobble(rate, 60, 0.005),
        profile=profile,
        load=replace(
            load, curve=(*CURVE, LoadPoint(concurrency, offered_rate, rate, timing.p99_ms))
        ),
    )


def mix_frame(steady_ms=None, penalty_ms=0.0):
    """Batches in equal shares, each with its steady time. A switch adds `penalty_ms`."""
    steady_ms = steady_ms or {1: 2.0, 2: 2.1, 8: 3.0}
    share = 1 / len(steady_ms)
    phases = tuple(
        Phase(
            f"batch={batch}",
            frames.setup(batch=batch).inputs,
            frames.timing(ms + penalty_ms * (1 - share), batch),
            frames.profile(frames.resnet(0.9 * ms, batch)),
            first_ms=450.0,
            batch=batch,
            share=share,
            switching=Switching(ms, ms + penalty_ms, ((batch, 3, 224, 224),), ms),
        )
        for batch, ms in steady_ms.items()
    )
    mean_ms = sum(share * each.timing.total_ms for each in phases)
    frame = loaded_frame(mean_ms, concurrency=1)
    rate = share * sum(steady_ms) * frame.timing.rate
    return frames.changed(
        frame,
        settings=frame.settings.without("batch", "concurrency").changed(
            mix=(f"batch={','.join(map(str, steady_ms))}",)
        ),
        timing=replace(frame.timing, rate=rate),
        rate_history=frames.wobble(rate, 60, 0.005),
        load=replace(frame.load, curve=(LoadPoint(1, None, rate, frame.timing.p99_ms),)),
        phases=phases,
        profile=mean_profile(phases),
    )
