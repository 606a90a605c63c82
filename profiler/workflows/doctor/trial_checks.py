"""The checks of `doctor` on a run of the sample. They need its evidence, and no device."""

from collections.abc import Iterator

from onnxtop.profiler import units
from onnxtop.profiler.backends.registry import backend_of
from onnxtop.profiler.frame import Frame, Profile, Sensors, Timing
from onnxtop.profiler.workflows.doctor.check import Check, failure
from onnxtop.profiler.workflows.doctor.record_checks import check_program, check_records
from onnxtop.profiler.workflows.doctor.trial import Trial

_TIME_SLACK = 1.25  # clocks differ a little, and kernels on two streams overlap
_POWER_SLACK = 1.5  # a GPU may exceed its cap briefly
_MAX_POWER_W = 3000


def check_trial(trial: Trial) -> Iterator[Check]:
    if trial.failure is not None:
        yield failure("sample", f"on {trial.provider}: {trial.failure}")
        return
    frame = trial.frame
    assert frame
    assert frame.setup
    yield from check_run(frame)
    yield from check_records(trial.bursts)
    backend = backend_of(frame.setup.device.vendor)
    if frame.setup.fused and backend.program_suffix:
        yield check_program(backend, trial.programs, trial.bursts, frame)
    for note in frame.setup.notes:
        yield Check("note", "run", note)


def check_run(frame: Frame) -> Iterator[Check]:
    """Check a measurement's figures against each other."""
    assert frame.setup
    assert frame.timing
    place = f"{frame.setup.provider_label}, {frame.setup.device.name}"
    yield Check("ok", "sample", f"{units.duration(frame.timing.total_ms)} a run on {place}")

    if frame.profile and frame.profile.instructions:
        profile = frame.profile
        seen = f"{len(profile.instructions)} instructions in {profile.traced_runs} traced runs"
        yield Check("ok", "tracer", f"{frame.tracing.tracer}: {seen}")
        yield _check_kernel_time(profile, frame.timing)
    else:
        yield failure("tracer", frame.tracing.unavailable or "it recorded no kernels")

    if frame.sensors:
        yield from _check_sensor(frame.sensors, on_gpu=frame.setup.device.is_gpu)
    else:
        yield Check("FAIL", "sensor", "there is none for this device")


def _check_kernel_time(profile: Profile, timing: Timing) -> Check:
    kernel_ms, run_ms = profile.total_ms, timing.total_ms
    if profile.clock == "host" and profile.traced_run_ms:
        # Recording slows nodes on the host, so they are held against the run that recorded them.
        kernel_ms = sum(span.duration_ms for span in profile.timeline)
        run_ms = profile.traced_run_ms
    detail = f"{units.duration(kernel_ms)} in a run of {units.duration(run_ms)}"
    if 0 < kernel_ms <= run_ms * _TIME_SLACK:
        return Check("ok", "kernel time", detail)
    fix = "try another --tracer, and make sure that nothing else uses the device"
    return Check("FAIL", "kernel time", f"{detail}, which cannot be right", fix)


def _check_sensor(sensors: Sensors, *, on_gpu: bool) -> Iterator[Check]:
    reading = sensors.latest
    readable = {
        "power": reading.power_w,
        "energy": reading.energy_j,
        "load": reading.busy_percent,
        "SM activity": reading.sm_percent,
        "tensor activity": reading.tensor_percent,
        "memory activity": reading.bandwidth_percent,
        "memory": reading.memory_used_bytes,
        "clock": reading.clock_mhz,
        "temperature": reading.temperature_c,
    }
    if names := [name for name, value in readable.items() if value is not None]:
        yield Check("ok", "sensor", f"{sensors.source}: {', '.join(names)}")
    else:
        causes = "; ".join(dict.fromkeys(reading.missing.values()))
        yield failure("sensor", f"nothing can be read: {causes}")
        return

    power_w = reading.power_w if sensors.mean_power_w is None else sensors.mean_power_w
    if power_w is None:
        cause = reading.missing.get("power_w", "the sensor does not report it")
        yield failure("power", cause) if on_gpu else Check("n/a", "power", cause)
        return
    cap_w = reading.power_cap_w
    detail = f"{power_w:.0f} W" + (f" under a cap of {cap_w:.0f} W" if cap_w else "")
    if 1 <= power_w <= min(_MAX_POWER_W, (cap_w or _MAX_POWER_W) * _POWER_SLACK):
        yield Check("ok", "power", detail)
    else:
        fix = "use the sensor library that came with the driver; do not trust energy figures"
        yield Check("FAIL", "power", f"{detail} is not plausible", fix)
