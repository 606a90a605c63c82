"""The list of backends, and finding one by its vendor, its provider or this machine's GPUs."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from onnxtop.profiler.backends.amd.backend import Amd
from onnxtop.profiler.backends.backend import Backend
from onnxtop.profiler.backends.cpu.backend import Cpu
from onnxtop.profiler.backends.driver import ROOT
from onnxtop.profiler.backends.nvidia.backend import Nvidia
from onnxtop.profiler.ort.offers import short_name

if TYPE_CHECKING:
    from onnxtop.profiler.backends.provider import Provider

BACKENDS: tuple[Backend, ...] = (Amd(), Nvidia(), Cpu())
"""In the order in which `--provider auto` tries them."""

BUILDS = {name: build for backend in BACKENDS for name, build in backend.builds.items()}
PROVIDER_NAMES = tuple(BUILDS)
GPU_PROVIDER_NAMES = tuple(name for each in BACKENDS if each.driver for name in each.builds)
ANY_GPU = "gpu"
PROVIDER_GROUPS = {"auto": PROVIDER_NAMES, ANY_GPU: GPU_PROVIDER_NAMES}
"""The values of `--provider` that stand for the first of several that runs."""
TRACER_NAMES = tuple(name for backend in BACKENDS for name in backend.tracer_names)

_UNKNOWN = Backend()


def backend_of(vendor: str) -> Backend:
    """The backend of a vendor. A later release's snapshot may name one that is not known here."""
    return next((backend for backend in BACKENDS if backend.vendor == vendor), _UNKNOWN)


def backend_with(provider: str) -> Backend:
    """The backend that has a provider of that short name, or else adopts it."""
    own = (backend for backend in BACKENDS if provider in backend.builds)
    return next(own, None) or _adopter_of(provider)


def provider_named(name: str) -> "type[Provider]":
    """The provider that `--provider` names, whether or not it is on offer.

    No other vendor's code is imported for it.
    """
    name = short_name(name)
    known = (provider for provider in backend_with(name).providers() if provider.name == name)
    return next(known, None) or other_provider_named(name)


def other_provider_named(name: str) -> "type[Provider]":
    """The general description that stands for a provider, from the backend that adopts it."""
    return _adopter_of(name).other_provider()


def _adopter_of(provider: str) -> Backend:
    return next(each for each in BACKENDS if each.adopts and re.match(each.adopts, provider))


def gpu_backends(root: Path = ROOT) -> list[Backend]:
    """The backends with a GPU in this machine, the one that the user most likely wants first.

    A running driver comes before one that is not, and a card before built-in graphics.
    """
    ranks = {
        backend: (not driver.is_running(root), driver.may_be_integrated(root))
        for backend in BACKENDS
        if (driver := backend.driver) and driver.has_gpu(root)
    }
    return sorted(ranks, key=ranks.__getitem__)
