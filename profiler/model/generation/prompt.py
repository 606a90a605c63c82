"""The tokens that a generation starts from."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.model.generation.export import ENCODE, PREFILL, Export
from onnxtop.profiler.model.generation.tokenizer import Tokenizer
from onnxtop.profiler.model.generation.wiring import TOKENS
from onnxtop.profiler.model.graph.protos import Array
from onnxtop.profiler.model.inputs.real_data import read_real_data
from onnxtop.profiler.model.source.configs import CONFIG, GENAI_CONFIG
from onnxtop.profiler.settings import RunSettings

_START_KEYS = (
    (CONFIG, "decoder_start_token_id"),
    (CONFIG, "decoder.decoder_start_token_id"),
    (GENAI_CONFIG, "model.decoder_start_token_id"),
    (GENAI_CONFIG, "model.bos_token_id"),
)


@dataclass(frozen=True)
class Prompt:
    """Token ids, in one row for all sequences or in one for each."""

    tokens: Array
    source: str
    files: tuple[Path, ...] = ()
    tokenizer: Tokenizer | None = None

    def refuse_beyond(self, vocabulary: int | None) -> None:
        """Raise `InputError` for an id that is no token. A GPU would read other memory."""
        if not self.tokens.size:
            raise InputError(f"the prompt is empty ({self.source})")
        for token in (int(self.tokens.min()), int(self.tokens.max())):
            if token < 0 or (vocabulary and token >= vocabulary):
                known = f", and the model has {vocabulary:,} tokens" if vocabulary else ""
                raise InputError(f"the prompt holds the id {token} ({self.source}){known}")


def given_prompt(export: Export, settings: RunSettings) -> Prompt | None:
    """The prompt, unless it is to be random."""
    if real := _from_data(export, settings):
        if settings.prompt is not None or settings.prompt_tokens:
            raise InputError(f"the prompt is given twice: by a flag, and {real.source}")
        return real
    lead = _lead(export)
    if settings.prompt is not None:
        tokenizer = Tokenizer(export.graphs[PREFILL].model.path)
        ids = tokenizer.encode(settings.prompt, framed=not lead)
        ids = ids if ids[: len(lead)] == lead else lead + ids
        return Prompt(np.array([ids], np.int64), "from --prompt", (tokenizer.path,), tokenizer)
    if lead and not settings.prompt_tokens:
        return Prompt(np.array([lead]), "the start token")
    return None


def random_prompt(export: Export, shape: tuple[int, int], vocabulary: int, seed: int) -> Prompt:
    tokens, lead = np.random.default_rng(seed).integers(vocabulary, size=shape), _lead(export)
    tokens[:, : len(lead)] = lead
    return Prompt(tokens, f"random in [0, {vocabulary})")


def start_token(export: Export) -> int:
    """The token with which a decoder begins after an encoder."""
    return next(_stated_start_tokens(export), 0)


def notes_on_start(export: Export) -> tuple[str, ...]:
    is_known = ENCODE not in export.graphs or list(_stated_start_tokens(export))
    return () if is_known else (f"the decoder starts from token 0: no {CONFIG} says from which",)


def _stated_start_tokens(export: Export) -> Iterator[int]:
    stated = (export.configs.get(name, key) for name, key in _START_KEYS)
    return (token for token in stated if type(token) is int and token >= 0)


def _lead(export: Export) -> list[int]:
    """What a prompt must begin with: after an encoder of sound or pictures, the start token."""
    return [start_token(export)] if ENCODE in export.graphs and export.reader == PREFILL else []


def _from_data(export: Export, settings: RunSettings) -> Prompt | None:
    reader = export.graphs[export.reader]
    name = reader.input_for(TOKENS) or ""
    own = settings.changed(
        load_args={name: settings.load_args[name]} if name in settings.load_args else {},
        inputs=None if _lead(export) else settings.inputs,
    )
    if not (data := read_real_data(reader.model, own).get(name)):
        return None
    if len(data.shape or ()) != 2:
        raise InputError(f"{data.path} must hold token ids as an array of [batch, length]")
    tokens = data.value(name, reader.model.inputs[name].type, ())
    return Prompt(tokens, f"from {data.path.name}", (data.path,))
