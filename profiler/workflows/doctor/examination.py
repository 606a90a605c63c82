"""What works on this machine, why the rest does not, and how to mend it."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from onnxtop.profiler import units
from onnxtop.profiler.backends.backend import Backend
from onnxtop.profiler.backends.driver import ROOT
from onnxtop.profiler.backends.install import installed_runtimes, reinstall_command
from onnxtop.profiler.backends.registry import BACKENDS, gpu_backends
from onnxtop.profiler.errors import OnnxtopError
from onnxtop.profiler.frame import Frame, Profile, Sensors, Timing
from onnxtop.profiler.monitor.jobs import probe
from onnxtop.profiler.monitor.measure import measure
from onnxtop.profiler.protocol.messages import ProviderProbe
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.workflows.doctor import machine
from onnxtop.profiler.workflows.doctor.machine import Check

_SAMPLE_S = 2.0
_TIME_SLACK = 1.25  # clocks differ a little, and kernels on two streams overlap
_POWER_SLACK = 1.5  # a GPU may exceed its cap briefly
_MAX_POWER_W = 3000


class Doctor:
    """Checks this machine, from its packages and drivers to a short run of a sample."""

    def __init__(
        self, settings: RunSettings, on_progress: Callable[[Frame], None], root: Path = ROOT
    ) -> None:
        self.profiled: Frame | None = None
        """The sample's run, once one has succeeded."""
        self._settings = settings
        self._on_progress = on_progress
        self._root = root

    def examine(self) -> Iterator[Check]:
        """Yield each check as it is made, so that a hang leaves the earlier ones on the screen."""
        runtimes = installed_runtimes()
        gpus = gpu_backends(self._root)
        reinstall = reinstall_command(runtimes, gpus)
        yield from machine.check_packages(runtimes, reinstall)
        for backend in gpus:
            yield machine.check_device_files(backend, self._root)
            yield from machine.check_visibility(backend, os.environ)
        try:
            found = probe()
        except OnnxtopError as error:
            if problem := machine.import_problem():
                detail = f"ONNX Runtime cannot be imported: {problem}"
                yield Check("FAIL", "runtime", detail, reinstall)
            else:  # a GPU library can take the runner down as it loads
                yield _failure("provider", f"while loading the providers, {error}")
                yield from self._run_sample(["cpu"])
            return
        yield Check("ok", "runtime", f"ONNX Runtime {found.runtime_version}")
        yield from check_providers(found.providers, gpus, reinstall)
        yield from self._run_sample([p.name for p in found.providers if p.devices])

    def _run_sample(self, names: Sequence[str]) -> Iterator[Check]:
        """Measure the sample, and check its figures.

        It runs on the provider that was asked for, or else on the first of `names` that can.
        """
        for name in names if self._settings.provider == "auto" else [self._settings.provider]:
            try:
                self.profiled = measure(
                    self._settings.changed(provider=name),
                    duration=_SAMPLE_S,
                    on_progress=self._on_progress,
                )
            except OnnxtopError as error:
                yield _failure("sample", f"on {name}: {error}")
            else:
                yield from check_run(self.profiled)
                return


def check_providers(
    providers: Sequence[ProviderProbe], gpus: Sequence[Backend], reinstall: str
) -> Iterator[Check]:
    for provider in providers:
        if not provider.installed:
            yield Check("n/a", "provider", f"{provider.label} is not in this build")
        elif provider.problem:
            yield _failure("provider", f"{provider.label}: {provider.problem}")
        else:
            yield Check("ok", "provider", provider.label)
            for device in provider.devices:
                address = f" at {device.pci_address}" if device.pci_address else ""
                yield Check("ok", "device", f"{device.ordinal}: {device.name}{address}")
    installed = {provider.name for provider in providers if provider.installed}
    if gpus and all(installed.isdisjoint(backend.builds) for backend in gpus):
        detail = f"this build has none for the machine's {gpus[0].label} GPU"
        yield Check("FAIL", "provider", detail, reinstall)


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
        yield _failure("tracer", frame.tracing.unavailable or "it recorded no kernels")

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
        "memory": reading.memory_used_bytes,
        "clock": reading.clock_mhz,
        "temperature": reading.temperature_c,
    }
    if names := [name for name, value in readable.items() if value is not None]:
        yield Check("ok", "sensor", f"{sensors.source}: {', '.join(names)}")
    else:
        causes = "; ".join(dict.fromkeys(reading.missing.values()))
        yield _failure("sensor", f"nothing can be read: {causes}")
        return

    power_w = reading.power_w if sensors.mean_power_w is None else sensors.mean_power_w
    if power_w is None:
        cause = reading.missing.get("power_w", "the sensor does not report it")
        yield _failure("power", cause) if on_gpu else Check("n/a", "power", cause)
        return
    cap_w = reading.power_cap_w
    detail = f"{power_w:.0f} W" + (f" under a cap of {cap_w:.0f} W" if cap_w else "")
    if 1 <= power_w <= min(_MAX_POWER_W, (cap_w or _MAX_POWER_W) * _POWER_SLACK):
        yield Check("ok", "power", detail)
    else:
        fix = "use the sensor library that came with the driver; do not trust energy figures"
        yield Check("FAIL", "power", f"{detail} is not plausible", fix)


def _failure(subject: str, cause: str) -> Check:
    """A failed check, with the fix that a backend knows for its cause, if any does."""
    fixes = (
        fix
        for backend in BACKENDS
        for pattern, fix in backend.fixes.items()
        if re.search(pattern, cause)
    )
    return Check("FAIL", subject, cause, next(fixes, ""))
