"""What works on this machine, why the rest does not, and how to mend it."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from onnxtop.profiler.backends.backend import Backend
from onnxtop.profiler.backends.driver import ROOT
from onnxtop.profiler.backends.install import installed_runtimes, reinstall_command
from onnxtop.profiler.backends.registry import PROVIDER_NAMES, gpu_backends
from onnxtop.profiler.errors import OnnxtopError
from onnxtop.profiler.frame import Frame
from onnxtop.profiler.monitor.jobs import probe
from onnxtop.profiler.protocol.messages import ProviderProbe
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.workflows.doctor import machine
from onnxtop.profiler.workflows.doctor.bundle import Bundle
from onnxtop.profiler.workflows.doctor.check import Check, failure
from onnxtop.profiler.workflows.doctor.trial import Trial
from onnxtop.profiler.workflows.doctor.trial_checks import check_trial


class Doctor:
    """Checks this machine, from its packages and drivers to a short run of a sample."""

    def __init__(
        self, settings: RunSettings, on_progress: Callable[[Frame], None], root: Path = ROOT
    ) -> None:
        self.bundle = Bundle(1, machine.describe_system(), machine.package_versions())
        """All that it has seen so far."""
        self._settings = settings
        self._on_progress = on_progress
        self._root = root
        self._working: list[str] = []

    def examine(self) -> Iterator[Check]:
        """Yield each check as it is made, so that a hang leaves the earlier ones on the screen."""
        for check in self._check_machine():
            self.bundle.machine_checks.append(check)
            yield check
        asked = self._settings.provider
        for name in [asked] if self._working and asked != "auto" else self._working:
            self.bundle.trials.append(trial := Trial(name))
            trial.run(self._settings, self._on_progress)
            yield from check_trial(trial)
            if self.bundle.profiled:
                return

    def _check_machine(self) -> Iterator[Check]:
        """Check all that needs no model, and find the providers that load."""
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
                yield failure("provider", f"while loading the providers, {error}")
                self._working = ["cpu"]
            return
        yield Check("ok", "runtime", f"ONNX Runtime {found.runtime_version}")
        yield from check_providers(found.providers, gpus, reinstall)
        self._working = [
            each.name for each in found.providers if each.devices and each.name in PROVIDER_NAMES
        ]


def check_providers(
    providers: Sequence[ProviderProbe], gpus: Sequence[Backend], reinstall: str
) -> Iterator[Check]:
    for provider in providers:
        if not provider.installed:
            yield Check("n/a", "provider", f"{provider.label} is not in this build")
        elif provider.name not in PROVIDER_NAMES:  # `auto` never takes it, so it need not work
            state = f"cannot run: {provider.problem}" if provider.problem else "loads"
            detail = f"{provider.label} (--provider {provider.name}) {state}"
            yield Check("n/a" if provider.problem else "ok", "provider", detail)
        elif provider.problem:
            yield failure("provider", f"{provider.label}: {provider.problem}")
        else:
            yield Check("ok", "provider", provider.label)
            for device in provider.devices:
                address = f" at {device.pci_address}" if device.pci_address else ""
                yield Check("ok", "device", f"{device.ordinal}: {device.name}{address}")
    installed = {provider.name for provider in providers if provider.installed}
    if gpus and all(installed.isdisjoint(backend.builds) for backend in gpus):
        detail = f"this build has none for the machine's {gpus[0].label} GPU"
        yield Check("FAIL", "provider", detail, reinstall)
