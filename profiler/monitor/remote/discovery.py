"""Finding the cards of the host that an agent is on."""

from collections.abc import Callable
from pathlib import Path

from onnxtop.profiler.backends.driver import ROOT
from onnxtop.profiler.backends.registry import (
    ANY_GPU,
    GPU_PROVIDER_NAMES,
    PROVIDER_GROUPS,
    gpu_backends,
)
from onnxtop.profiler.protocol.messages import Probe
from onnxtop.profiler.settings import RunSettings


def runs_on_every_card(
    settings: RunSettings, probe: Callable[[], Probe], root: Path = ROOT
) -> tuple[int, list[RunSettings]]:
    """The number of GPUs that work, and the settings for each. With none, there is one run.

    A host with GPUs never falls back to its CPU, where it would pass for healthy.
    """
    asked = PROVIDER_GROUPS.get(settings.provider, [settings.provider])
    wanted = set(asked).intersection(GPU_PROVIDER_NAMES)
    found = (each.devices for each in probe().providers if each.name in wanted) if wanted else ()
    gpus = next(filter(None, found), ())
    if settings.provider == "auto" and (gpus or _has_card(root)):
        settings = settings.changed(provider=ANY_GPU)
    return len(gpus), [settings.changed(device=number) for number in range(len(gpus) or 1)]


def _has_card(root: Path) -> bool:
    return any(
        each.driver and not each.driver.may_be_integrated(root) for each in gpu_backends(root)
    )
