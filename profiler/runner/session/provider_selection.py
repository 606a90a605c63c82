"""Choosing the provider. Being listed by ONNX Runtime proves nothing: it must run something."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from onnxtop.profiler.backends.install import install_command
from onnxtop.profiler.backends.provider import Provider, ProviderUnavailableError
from onnxtop.profiler.backends.registry import (
    ANY_GPU,
    PROVIDER_GROUPS,
    PROVIDER_NAMES,
    provider_named,
)
from onnxtop.profiler.errors import InputError, RunError
from onnxtop.profiler.frame import Device
from onnxtop.profiler.ort.causes import plain_cause
from onnxtop.profiler.ort.log import recording_output
from onnxtop.profiler.ort.runtime import load_runtime
from onnxtop.profiler.protocol.messages import Probe, ProviderProbe
from onnxtop.profiler.runner.session.calibration import time_empty_run
from onnxtop.profiler.settings import RunSettings

_MISSING_LIBRARY = re.compile(r"([\w.+-]+\.so[.\d]*): cannot open shared object file")


@dataclass(frozen=True)
class Selection:
    """A provider that has run something, and what was learnt on the way."""

    provider: Provider
    devices: tuple[Device, ...]
    empty_run_ms: float
    notes: tuple[str, ...]


def select_provider(
    settings: RunSettings, given_up: Mapping[str, str], before_load: Callable[[Provider], None]
) -> Selection:
    """The provider that was named, or the best one that works and has not crashed a runner."""
    names = PROVIDER_GROUPS.get(settings.provider, [settings.provider])
    providers = [provider_named(name)(settings) for name in names]
    installed = [provider for provider in providers if provider.is_installed()]
    version = load_runtime().__version__
    if not installed and settings.provider == ANY_GPU:
        raise RunError(
            f"ONNX Runtime {version} was built without a GPU provider. "
            "'onnxtop doctor' says which one this machine needs"
        )
    if not installed:
        raise RunError(
            f"ONNX Runtime {version} was built without the {providers[0].label} provider. "
            f"Uninstall it, then: {install_command(settings.provider)}"
        )
    notes = []
    if settings.provider == "auto" and len(installed) == 1:
        notes.append(f"running on the CPU: this ONNX Runtime ({version}) has no GPU provider")
    for provider in installed:
        try:
            provider.refuse_ignored_settings()
        except InputError as error:  # the notes say why it is this provider's turn
            raise InputError("; ".join([str(error), *notes])) from None
        try:
            if provider.name in given_up:
                raise ProviderUnavailableError(given_up[provider.name])
            before_load(provider)
            devices, empty_run_ms = _start(provider)
        except ProviderUnavailableError as error:
            if provider is installed[-1]:
                cause = f"the {provider.label} provider cannot run: {error}"
                raise RunError("; ".join([cause, *notes])) from None
            notes.append(f"passed over {provider.label}: {error}")
        else:
            if not provider.on_gpu and len(installed) > 1:
                notes.append("running on the CPU: every GPU provider was passed over")
            return Selection(provider, devices, empty_run_ms, tuple(notes))
    raise AssertionError("the last provider either runs or raises")


def probe_providers() -> Probe:
    providers = [provider_named(name)(RunSettings(model="")) for name in PROVIDER_NAMES]
    return Probe(load_runtime().__version__, tuple(map(_probe, providers)))


def _probe(provider: Provider) -> ProviderProbe:
    if not provider.is_installed():
        return ProviderProbe(provider.name, provider.label, installed=False)
    try:
        devices, _ = _start(provider)
    except (ProviderUnavailableError, InputError) as error:
        return ProviderProbe(provider.name, provider.label, installed=True, problem=str(error))
    return ProviderProbe(provider.name, provider.label, installed=True, devices=devices)


def _start(provider: Provider) -> tuple[tuple[Device, ...], float]:
    settings = provider.settings
    devices = provider.load()
    if settings.device >= len(devices):
        known = ", ".join(f"{device.ordinal} ({device.name})" for device in devices)
        raise InputError(f"--device {settings.device}: the {provider.label} provider has {known}")
    try:
        return devices, _prove(provider)
    except ProviderUnavailableError as error:
        if not settings.provider_options:
            raise
        _start(type(provider)(settings.changed(provider_options={})))
        raise InputError(f"--provider-option was refused: {error}") from None


def _prove(provider: Provider) -> float:
    with recording_output() as output:
        try:
            return time_empty_run(provider)
        except (InputError, ProviderUnavailableError):
            raise
        except Exception as error:
            # A build that falls back to the CPU gives the cause in its log alone.
            evidence = f"{output()}\n{error}"
            if missing := _MISSING_LIBRARY.search(evidence):
                raise ProviderUnavailableError(f"{missing[1]} cannot be found") from None
            raise ProviderUnavailableError(plain_cause(str(error))) from None
