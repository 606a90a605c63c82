"""The providers on offer: those built into ONNX Runtime, and those that plugin packages bring."""

import functools
import importlib
import pkgutil
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from onnxtop.profiler.ort.causes import plain_cause
from onnxtop.profiler.ort.runtime import OrtObject, load_runtime

_PLUGIN_PREFIX = "onnxruntime_ep_"
_SUFFIX = "ExecutionProvider"


class PluginError(Exception):
    """A plugin cannot be used. The message names the cause."""


class Offer(NamedTuple):
    runtime_name: str
    package: str | None = None
    """The plugin that brings it. None for one that is built in."""

    @property
    def label(self) -> str:
        return self.runtime_name.removesuffix(_SUFFIX)


def short_name(name: str) -> str:
    """A provider's name as `--provider` lists it, from any spelling of ONNX Runtime's."""
    return name.lower().removesuffix(_SUFFIX.lower())


@functools.cache
def offers() -> Mapping[str, Offer]:
    """By short name. One that is built in comes before a plugin of the same name."""
    found: dict[str, Offer] = {}
    for offer in (*map(Offer, load_runtime().get_available_providers()), *_plugin_offers()):
        found.setdefault(short_name(offer.runtime_name), offer)
    return found


@functools.cache
def plugin_devices(offer: Offer) -> tuple[OrtObject, ...]:
    """Register a plugin, and list the devices that it can run on. Raises `PluginError`."""
    assert offer.package
    runtime = load_runtime()
    try:
        library = importlib.import_module(offer.package).get_library_path()
        runtime.register_execution_provider_library(offer.runtime_name, str(library))
    except Exception as error:  # the package may raise anything
        cause = f"ONNX Runtime {runtime.__version__} cannot load {offer.package}"
        raise PluginError(f"{cause}: {plain_cause(str(error))}") from None
    devices = tuple(each for each in runtime.get_ep_devices() if each.ep_name == offer.runtime_name)
    if not devices:
        raise PluginError(f"{offer.package} loads, but finds no device that it supports")
    return devices


def _plugin_offers() -> Iterator[Offer]:
    for package in sorted({m.name for m in pkgutil.iter_modules()}):
        if package.startswith(_PLUGIN_PREFIX):
            try:
                name = importlib.import_module(package).get_ep_name()
            except Exception:  # so that it is listed, and says what is wrong once it is tried
                name = package.removeprefix(_PLUGIN_PREFIX)
            yield Offer(name, package)
