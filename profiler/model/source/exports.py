"""Which of a folder's files to run, going by their names alone."""

import re
from collections.abc import Callable, Iterable
from pathlib import PurePath
from typing import NamedTuple, TypeVar

from onnxtop.profiler.errors import InputError

MODEL_SUFFIXES = (".onnx", ".ort")
DEEPEST_FOLDER = 3
"""How far below a folder its models may lie, as in `cuda/cuda-fp16/model.onnx`."""

_PRECISION = r"b?fp?\d+|q?u?int\d|q\d|bnb\d|quant|O\d"
_VARIANT = re.compile(rf"[_.-](?:{_PRECISION}).*")
_PLAINEST_FIRST = (r"fp?32", r"(?<![b\d])fp?16", r"bf16", r"int8|quant", _PRECISION)
_WITH_PAST, _WITHOUT_PAST, _PLAIN = "decoder_with_past_model", "decoder_model", "decoder"
_DECODERS = ("decoder_model_merged", _WITH_PAST, _WITHOUT_PAST, _PLAIN)
_ENCODERS = ("encoder_model", "encoder")
_LISTED = 6

_Path = TypeVar("_Path", bound=PurePath)


class Parts(NamedTuple):
    """The names of the files that generate together. They lie in one folder."""

    decode: str
    prefill: str
    encode: str | None


def choose_model(
    folder: str, files: Iterable[_Path], is_genai: Callable[[_Path], bool]
) -> tuple[_Path, list[_Path]]:
    """The plainest precision of the one model among these files, and its other precisions.

    Beside a decoder, other models are taken to be its parts.

    `is_genai` tells onnxruntime-genai's folders, of which each holds one model in one precision.
    """
    models = sorted(file for file in files if file.suffix in MODEL_SUFFIXES)
    if not models:
        raise InputError(f"{folder} holds no .onnx file")
    depth = min(len(model.parts) for model in models)
    variants = [model for model in models if len(model.parts) == depth or is_genai(model)]
    # A plain `decoder` may as well be half of an autoencoder.
    decoders = [m for m in variants if is_decoder(m) and (is_genai(m) or _base(m) != _PLAIN)]
    kinds = {
        None if is_genai(model) else (model.parent, "" if decoders else _base(model))
        for model in decoders or variants
    }
    if len(kinds) > 1:
        raise InputError(f"{folder} holds several models: name one of {listed(variants)}")
    chosen, *others = sorted(decoders or variants, key=_preference)
    return chosen, [model for model in others if not decoders or _base(model) == _base(chosen)]


def is_part_of_export(model: PurePath, beside: Iterable[PurePath]) -> bool:
    """Whether a decoder has other models beside it, without which it is not the whole."""
    bases = {_base(file) for file in beside if file.suffix in MODEL_SUFFIXES}
    return is_decoder(model) and len(bases) > 1


def is_decoder(model: PurePath) -> bool:
    """Whether a file has a name that exporters give to decoders."""
    return _base(model) in _DECODERS


def parts_of(decoder: PurePath, beside: Iterable[PurePath]) -> Parts:
    """The files that go with a decoder, each in its precision or else in the plainest."""
    models = [file for file in beside if file.suffix in MODEL_SUFFIXES]

    def find(*bases: str) -> str | None:
        found = sorted((model for model in models if _base(model) in bases), key=_preference)
        alike = [model for model in found if _variant(model) == _variant(decoder)]
        return next((model.name for model in alike + found), None)

    base = _base(decoder)
    return Parts(
        decode=(base == _WITHOUT_PAST and find(_WITH_PAST)) or decoder.name,
        prefill=(base == _WITH_PAST and find(_WITHOUT_PAST)) or decoder.name,
        encode=find(*_ENCODERS) if is_decoder(decoder) else None,
    )


def listed(models: list[_Path]) -> str:
    more = f" and {len(models) - _LISTED} more" if len(models) > _LISTED else ""
    return ", ".join(map(str, models[:_LISTED])) + more


def _base(model: PurePath) -> str:
    return _VARIANT.sub("", model.stem)


def _variant(model: PurePath) -> str:
    return model.stem.removeprefix(_base(model))


def _preference(model: PurePath) -> tuple[int, int, int, str]:
    """Orders files by precision, and then puts first a decoder that holds its weights once."""
    stated = f"{model.parent.name} {_variant(model)}"
    ranks = [rank for rank, words in enumerate(_PLAINEST_FIRST) if re.search(words, stated)]
    kind = _DECODERS.index(_base(model)) if is_decoder(model) else 0
    return min(ranks, default=0), kind, len(str(model)), str(model)
