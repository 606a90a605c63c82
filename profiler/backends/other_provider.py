"""A provider of which onnxtop knows only that it is on offer."""

from typing import Any

from onnxtop.profiler.backends.provider import (
    FP16_TWEAK,
    SHAPES_TWEAK,
    Provider,
    ProviderUnavailableError,
    SessionModel,
    Tweak,
)
from onnxtop.profiler.ort.offers import Offer, PluginError, offers, plugin_devices, short_name
from onnxtop.profiler.ort.runtime import OrtObject
from onnxtop.profiler.settings import RunSettings


class OtherProvider(Provider):
    """The one that the settings name. It may compile the graph, so it is treated as if it does.

    A backend adds the devices that it is measured on.
    """

    features = frozenset({"fp16"})
    compiles = hides_nodes = starts_slowly = True

    def __init__(self, settings: RunSettings) -> None:
        super().__init__(settings)
        self.name = self.label = short_name(settings.provider)

    @property
    def offer(self) -> Offer:
        return offers()[self.name]

    def is_installed(self) -> bool:
        if self.name not in offers():
            return False
        self.runtime_name, self.label = self.offer.runtime_name, self.offer.label
        return True

    def options(self, model: SessionModel | None) -> dict[str, str]:
        return self.settings.provider_options

    def attach(self, session_options: OrtObject, options: dict[str, str]) -> list[Any] | None:
        if not (devices := self._plugin_devices()):
            return super().attach(session_options, options)
        session_options.add_provider_for_devices([devices[self.settings.device]], options)
        return None

    def bind_output(self, binding: OrtObject, name: str) -> None:
        binding.bind_output(name)

    def tweaks(self) -> tuple[Tweak, ...]:
        return SHAPES_TWEAK, FP16_TWEAK

    def _plugin_devices(self) -> tuple[OrtObject, ...]:
        """Empty for a provider that is built in."""
        if not self.is_installed():
            raise ProviderUnavailableError("it is not on offer")
        try:
            return plugin_devices(self.offer) if self.offer.package else ()
        except PluginError as error:
            raise ProviderUnavailableError(str(error)) from None
