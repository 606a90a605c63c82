"""The graphs that generate together, and whether a model is such a decoder at all."""

from dataclasses import dataclass
from pathlib import Path

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.model.generation.wiring import ENCODED, TOKENS, Wiring, read_wiring
from onnxtop.profiler.model.graph.model_file import Model, read_model
from onnxtop.profiler.model.source.configs import Configs, read_configs
from onnxtop.profiler.model.source.exports import parts_of

ENCODE, PREFILL, DECODE = "encode", "prefill", "decode"

_LISTED_INPUTS = 4


@dataclass(frozen=True)
class Export:
    """A decoder with all that goes with it. Most use one graph for `prefill` and `decode`."""

    graphs: dict[str, Wiring]
    """By phase, in order of execution."""
    configs: Configs

    @property
    def reader(self) -> str:
        """The phase that takes the prompt: an encoder's if that takes text."""
        return next(phase for phase, graph in self.graphs.items() if graph.input_for(TOKENS))

    @property
    def models(self) -> list[Model]:
        return list(dict.fromkeys(graph.model for graph in self.graphs.values()))

    @property
    def files(self) -> list[Path]:
        return [file for model in self.models for file in model.files] + self.configs.files


def can_generate(model: Model) -> bool:
    """Whether a graph takes tokens, and gives logits and a cache."""
    wiring = read_wiring(model, read_configs(model.path), "decoder")
    return bool(wiring.input_for(TOKENS) and wiring.logits and {*wiring.gives.values()} - {ENCODED})


def read_export(model: Model) -> Export:
    """The export that a decoder's file belongs to, or an `InputError` that says what it lacks."""
    folder, configs = model.path.parent, read_configs(model.path)
    parts = parts_of(model.path, folder.glob("*"))
    decoders = {
        name: read_wiring(
            model if name == model.path.name else read_model(folder / name), configs, "decoder"
        )
        for name in {parts.prefill, parts.decode}
    }
    prefill, decode = decoders[parts.prefill], decoders[parts.decode]
    for wiring in (decode, prefill):
        _refuse_lacks(wiring, needs_cache=wiring is decode)
    encode = None
    if ungiven := [n for n, key in prefill.takes.items() if key not in prefill.gives.values()]:
        if parts.encode:
            encode = read_wiring(read_model(folder / parts.encode), configs, "encoder")
        _refuse_ungiven(prefill, ungiven, encode)
    _refuse_ungiven(decode, list(decode.takes), encode, prefill)
    graphs = {ENCODE: encode, PREFILL: prefill, DECODE: decode}
    return Export({phase: graph for phase, graph in graphs.items() if graph}, configs)


def _refuse_lacks(wiring: Wiring, *, needs_cache: bool) -> None:
    model, lacks = wiring.model, []
    if not wiring.input_for(TOKENS):
        lacks.append(f"an input of token ids ({TOKENS})")
    if not wiring.logits:
        lacks.append("an output of logits")
    if needs_cache and set(wiring.takes.values()).isdisjoint(wiring.gives.values()):
        lacks.append("a cache (past inputs with present outputs)")
    if lacks:
        taken = ", ".join(list(model.inputs)[:_LISTED_INPUTS]) or "nothing"
        raise InputError(
            f"{model.path.name} cannot generate: it lacks {', and '.join(lacks)}. It takes {taken}"
        )
    if model.is_ort_format:
        raise InputError("an .ort file cannot generate; name the .onnx that it was made from")


def _refuse_ungiven(wiring: Wiring, inputs: list[str], *earlier: Wiring | None) -> None:
    given = {key for each in earlier if each for key in each.gives.values()}
    for name in inputs:
        if wiring.takes[name] not in given:
            raise InputError(
                f"{wiring.model.path.name} takes {name!r}, which no graph beside it gives: "
                "it lacks the rest of its export, such as encoder_model.onnx"
            )
