"""The sizes that a model's config files state for its free axes."""

import itertools
import math
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from onnxtop.profiler.model.sizes.axes import Axes
from onnxtop.profiler.model.sizes.space import DEFAULTS
from onnxtop.profiler.model.sizes.symbols import PLANES, Role, Symbol
from onnxtop.profiler.model.source.configs import CONFIG, GENAI_CONFIG, PREPROCESSOR, Configs

_MAX_SIDE = 4096
_MAX_SIZE = 2**21

# The files and keys that may state a size, the surest first.
_SIDE_KEYS = {
    PREPROCESSOR: "crop_size size size.shortest_edge",
    CONFIG: "image_size vision_config.image_size encoder.image_size",
}
_KEYS = {
    Role.CHANNELS: {CONFIG: "num_channels vision_config.num_channels encoder.num_channels"},
    Role.AUDIO: {PREPROCESSOR: "n_samples sampling_rate"},
    Role.HEADS: {
        GENAI_CONFIG: "model.decoder.num_key_value_heads",
        CONFIG: "num_key_value_heads num_attention_heads",
    },
    Role.HEAD_SIZE: {GENAI_CONFIG: "model.decoder.head_size", CONFIG: "head_dim d_kv"},
}
_MOST_TOKENS = {
    GENAI_CONFIG: "model.context_length",
    CONFIG: "max_position_embeddings n_positions text_config.max_position_embeddings",
}
_NAMED_AFTER_KEYS = (Role.LENGTH, Role.VOLUME, Role.CHANNELS, *PLANES)
_TOKENS_BESIDE_PATCHES = {"vit": 1, "beit": 1, "deit": 2}


class Stated(NamedTuple):
    """A size, and the file and key that it comes from."""

    size: int
    source: str


def published_sizes(
    axes: Axes, configs: Configs, wanted: Container[Symbol]
) -> dict[Symbol, Stated]:
    """The size of each wanted symbol that the files state."""
    reader, found = _Reader(configs), dict[Symbol, Stated]()
    for name, row in (*axes.templates.items(), *axes.values.items()):
        free = [symbol for symbol in row if isinstance(symbol, Symbol)]
        sides = [symbol for symbol in free if axes.roles[symbol] is Role.IMAGE]
        for symbol in free:
            if symbol not in wanted or symbol in found:
                continue
            role = axes.roles[symbol]
            # A lone side is that of a line of text or of a spectrogram, which no config states.
            side = sides.index(symbol) if symbol in sides and len(sides) == 2 else None
            stated = reader.sizes(symbol, role, side)
            if role is Role.PAST or (role is Role.LENGTH and axes.holds_integers(name)):
                stated = itertools.chain(stated, reader.fewer_tokens(role))
            first = next(stated, None)
            if first and (role, first.size) != (Role.CHANNELS, DEFAULTS[Role.CHANNELS]):  # no news
                found[symbol] = first
    return found


class _Reader:
    """Looks up sizes in config files. One that cannot be right adds to their notes."""

    def __init__(self, configs: Configs) -> None:
        self._configs = configs

    def fewer_tokens(self, role: Role) -> Iterator[Stated]:
        """A length that the model has positions for, where it has too few for the default."""
        for limit, source in self._look_up(_MOST_TOKENS, most=math.inf):
            if (size := limit - (role is Role.PAST)) < DEFAULTS[role]:
                yield Stated(size, source)

    def sizes(self, symbol: Symbol, role: Role, side: int | None) -> Iterator[Stated]:
        """The sizes that are stated for a symbol, the surest first."""
        if role is Role.ENCODED:
            yield from self._encoder_states()
        elif side is not None:
            yield from self._look_up(_SIDE_KEYS, side, most=_MAX_SIDE)
        else:
            yield from self._look_up(_KEYS.get(role, {}))
        if symbol.name.isidentifier() and role in _NAMED_AFTER_KEYS:
            # Exporters name some dims after a key, such as `num_frames` or `feature_size`.
            yield from self._look_up(dict.fromkeys((PREPROCESSOR, CONFIG), symbol.name))

    def _encoder_states(self) -> Iterator[Stated]:
        """The length of an encoder's result, where it is always the same."""
        if self._configs.get(CONFIG, "num_mel_bins"):  # Whisper pads all sound to 30 s
            yield from self._look_up({CONFIG: "max_source_positions"})
        kind = str(self._configs.get(CONFIG, "encoder.model_type"))
        match list(self._look_up({CONFIG: "encoder.image_size encoder.patch_size"})):
            case [picture, patch] if kind in _TOKENS_BESIDE_PATCHES:
                states = (picture.size // patch.size) ** 2 + _TOKENS_BESIDE_PATCHES[kind]
                yield Stated(states, f"{picture.source} and its patch_size")

    def _look_up(
        self, keys: dict[str, str], side: int | None = None, most: float = _MAX_SIZE
    ) -> Iterator[Stated]:
        """The sizes at those keys that are there. Of a picture's, `side` picks height or width."""
        for name, listed in keys.items():
            for key in listed.split():
                if key == "crop_size" and self._configs.get(name, "do_center_crop") is False:
                    continue
                value, source = _of_side(self._configs.get(name, key), side), f"{key} in {name}"
                if type(value) not in (int, float, str):  # absent, or a switch or a table
                    continue
                if (size := _whole_number(value)) is None:
                    self._configs.notes.append(f"{source} is no whole number, and is not used")
                elif size > most:
                    self._configs.notes.append(f"{source} is over {most:,}, and is not used")
                elif size > 0:  # -1 means that there is none
                    yield Stated(size, source)


def _of_side(value: Any, side: int | None) -> Any:
    """The height or the width, where a value has both."""
    if side is not None and isinstance(value, dict):
        return value.get(("height", "width")[side])
    if side is not None and isinstance(value, list) and len(value) == 2:
        return value[side]
    return value


def _whole_number(value: float | str) -> int | None:
    """The whole number that 96, 96.0 or "96" stands for."""
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return int(number) if number.is_integer() else None
