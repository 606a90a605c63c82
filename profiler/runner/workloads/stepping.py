"""A decoder's sequence as it grows: what is bound for each step, and what is kept of it."""

from collections.abc import Mapping

from onnxtop.profiler.backends.provider import Provider
from onnxtop.profiler.model.generation.cache import Kind
from onnxtop.profiler.model.generation.export import DECODE
from onnxtop.profiler.model.generation.greedy import NEXT_TOKEN
from onnxtop.profiler.model.generation.script import Script
from onnxtop.profiler.model.graph.protos import Array
from onnxtop.profiler.ort.runtime import OrtObject
from onnxtop.profiler.runner.session.binding import Places, host_value, placed
from onnxtop.profiler.runner.session.loaded_model import LoadedModel

_REMEMBERED_BYTES = 32 << 20
_ARRAY_BYTES = 256  # what Python holds for each, besides its data


class Stepper:
    """Holds the cache on the device between steps. Only the chosen tokens come to the host."""

    def __init__(
        self, script: Script, graphs: Mapping[str, LoadedModel], provider: Provider
    ) -> None:
        self._script, self._graphs, self._provider = script, graphs, provider
        self._wirings = script.sized.export.graphs
        self._kinds = kinds = {key: each.kind for key, each in script.sized.carried.items()}
        self._blanks = {
            key: host_value(script.blank(key, 0)) for key in kinds if kinds[key] is not Kind.SHARED
        }
        self._carried = {
            key: placed(script.blank(key, 0), provider)
            for key in kinds
            if kinds[key] is Kind.SHARED
        }
        decode = self._wirings[DECODE]
        self._moving = {
            name: key
            for name, key in decode.takes.items()
            if kinds[key] in (Kind.GROWING, Kind.REPLACED)
        }
        self.results: dict[str, OrtObject] = {NEXT_TOKEN: None}
        """The outputs that a decoder is asked for besides its cache, with their buffers."""
        self._held: dict[str, OrtObject] | None = {} if provider.captures_graph() else None
        self._remembered: dict[tuple[int, bytes], tuple[int, dict[str, Array]]] = {}
        self._room_bytes = _REMEMBERED_BYTES
        self.rewind()

    def rewind(self) -> None:
        """Empty the sequence. What a shared cache still holds lies past its mask."""
        self._carried |= self._blanks
        self._staged: str | None = None
        self.tokens: Array | None = None
        """The last that were chosen, one for each sequence."""
        self.depth = 0

    def skip_to(self, depth: int) -> None:
        """Go on as if the cache held that many tokens, with no meaning in them."""
        self.depth = depth
        for key in self._moving.values():
            # A copy, since zeros that were never written are all one page, and quick to read.
            self._carried[key] = host_value(self._script.blank(key, depth).copy())

    def stage(self, phase: str) -> None:
        """Bind the next step, which is of this phase."""
        loaded, wiring = self._graphs[phase], self._wirings[phase]
        feed: dict[str, OrtObject]
        self._end, feed = self._controls(phase)
        if phase == DECODE and self._held is not None:
            feed = self._in_place(feed, self._held)
        if phase == self._staged == DECODE:  # the usual step, which must cost next to nothing
            loaded.stage(feed | {name: self._carried[key] for name, key in self._moving.items()})
        else:
            carried = {name: self._carried[key] for name, key in wiring.takes.items()}
            loaded.stage(feed | carried, self._places(phase))
        self._staged = phase

    def advance(self) -> None:
        """Take in the results of the staged step, which has run."""
        assert self._staged
        wiring = self._wirings[self._staged]
        for name, value in self._graphs[self._staged].bound.allocated().items():
            if name in self.results:
                self.results[name] = value
            else:
                self._carried[wiring.gives[name]] = value
        if wiring.logits:
            self.tokens, self.depth = self.results[NEXT_TOKEN].numpy().copy(), self._end

    def _controls(self, phase: str) -> tuple[int, dict[str, Array]]:
        """The depth after the next step, and the inputs that follow from where it stands.

        Working them out would take 2% of a quick token, so those that will come again are kept.
        """
        key = None if self.tokens is None else (self.depth, self.tokens.tobytes())
        if key and (known := self._remembered.get(key)):
            return known
        at = self._script.cursor(phase, self.tokens, self.depth)
        controls = self._script.controls(phase, at)
        size = sum(each.nbytes + _ARRAY_BYTES for each in controls.values())
        if key and size < self._room_bytes:
            self._room_bytes -= size
            self._remembered[key] = at.end, controls
        return at.end, controls

    def _places(self, phase: str) -> Places:
        wiring = self._wirings[phase]
        places = dict(self.results) if wiring.logits else {}
        for name, key in wiring.gives.items():
            kind = self._kinds.get(key)
            if kind is Kind.SHARED:
                # Where only a session can reach the device, the first step's results serve.
                places[name] = self._carried[key] if self._is_on_device(key) else None
            elif kind and not (kind is Kind.KEPT and phase == DECODE):
                places[name] = None
        return places

    def _is_on_device(self, key: str) -> bool:
        return not self._provider.on_gpu or self._carried[key].device_name() != "cpu"

    def _in_place(
        self, controls: Mapping[str, Array], held: dict[str, OrtObject]
    ) -> dict[str, OrtObject]:
        """The controls in buffers that never move, as a replay reads the addresses it saw."""
        for name, value in controls.items():
            if name in held:
                held[name].update_inplace(value)
            else:
                held[name] = self._provider.to_device(value)
        return dict(held)
