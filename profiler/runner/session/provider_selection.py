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
    other_provider_named,
    provider_named,
)
from onnxtop.profiler.errors import InputError, OnnxtopError, RunError
from onnxtop.profiler.frame import Device
from onnxtop.profiler.ort.causes import plain_cause
from onnxtop.profiler.ort.log import recording_output
from onnxtop.profiler.ort.offers import offers, short_name
from onnxtop.profiler.ort.runtime import load_runtime
from onnxtop.profiler.protocol.messages import Probe, ProviderProbe
from onnxtop.profiler.runner.session.calibration import time_empty_run
from onnxtop.profiler.settings import OPTIONS, RunSettings
from onnxtop.profiler.text import unknown_name

_MISSING_LIBRARY = re.compile(r"([\w.+-]+\.so[.\d]*): cannot open shared object file")


@dataclass(frozen=True)
class Selection:
    """A provider that has run something, and what was learnt on the way."""

    provider: Provider
    devices: tuple[Device, ...]
    empty_run_ms: float
    notes: tuple[str, ...]
    choices: tuple[str, ...]
    """The providers that may run here, as far as is known."""


def select_provider(
    settings: RunSettings, given_up: Mapping[str, str], before_load: Callable[[Provider], None]
) -> Selection:
    """The provider that was named, or the best one that works and has not crashed a runner."""
    group = [provider_named(name)(settings) for name in PROVIDER_GROUPS.get(settings.provider, ())]
    installed = [provider for provider in group or [_named(settings)] if provider.is_installed()]
    version = load_runtime().__version__
    if not installed:
        raise _not_on_offer(settings.provider, version)
    notes = []
    choices = [name for name in PROVIDER_NAMES if provider_named(name)(settings).is_installed()]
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
            choices.remove(provider.name)
        else:
            if not provider.on_gpu and len(installed) > 1:
                notes.append("running on the CPU: every GPU provider was passed over")
            return Selection(provider, devices, empty_run_ms, tuple(notes), tuple(choices))
    raise AssertionError("the last provider either runs or raises")


def probe_providers() -> Probe:
    names = dict.fromkeys([*PROVIDER_NAMES, *offers()])
    providers = [_named(RunSettings(model="", provider=name)) for name in names]
    return Probe(load_runtime().__version__, tuple(map(_probe, providers)))


def _named(settings: RunSettings) -> Provider:
    """The provider of that name. A plugin can bring one that onnxtop knows only as built in."""
    provider = provider_named(settings.provider)(settings)
    if not provider.is_installed() and provider.name in offers():
        return other_provider_named(provider.name)(settings)
    return provider


def _not_on_offer(asked: str, version: str) -> OnnxtopError:
    lacks, name = f"ONNX Runtime {version} was built without", short_name(asked)
    if asked == ANY_GPU:
        return RunError(
            f"{lacks} a GPU provider. 'onnxtop doctor' says which one this machine needs"
        )
    if name in PROVIDER_NAMES:
        label = provider_named(name).label
        return RunError(
            f"{lacks} the {label} provider. Uninstall it, then: {install_command(name)}"
        )
    if name in map(short_name, load_runtime().get_all_providers()):
        return RunError(
            f"{lacks} the {name} provider, and no plugin brings it. It has {', '.join(offers())}"
        )
    known = dict.fromkeys([*PROVIDER_GROUPS, *PROVIDER_NAMES, *offers()])
    return InputError(f"--provider: {unknown_name('provider', asked, known)}")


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
        if not (suspect := next(iter(settings.given("session_options", "provider_options")), None)):
            raise
        _start(type(provider)(settings.without(suspect)))
        raise InputError(f"{OPTIONS[suspect].flag} was refused: {error}") from None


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
