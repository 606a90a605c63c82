"""Turning text into tokens and back, by the `tokenizer.json` that goes with a model."""

import json
from collections.abc import Sequence
from pathlib import Path

from onnxtop.profiler.errors import InputError, RunError
from onnxtop.profiler.model.source.configs import TOKENIZER, nearest
from onnxtop.profiler.text import decode_text

MAX_TOKENIZER_BYTES = 256 * 2**20

_AS_IT_COMES = {"padding": None, "truncation": None}  # some files keep those of their training


class Tokenizer:
    def __init__(self, model: Path) -> None:
        if not (path := nearest(model, TOKENIZER)):
            raise InputError(
                f"--prompt needs a {TOKENIZER} beside {model.name}; "
                "--prompt-tokens N makes a random prompt without one"
            )
        try:
            import tokenizers
        except ImportError:
            raise RunError("--prompt needs tokenizers: pip install tokenizers") from None
        self.path = path
        if path.stat().st_size > MAX_TOKENIZER_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_TOKENIZER_BYTES >> 20} MiB")
        try:
            content = json.loads(decode_text(path.read_bytes())) | _AS_IT_COMES
            read = tokenizers.Tokenizer.from_str(json.dumps(content))
            # From version 1.0 on, only the compiled form encodes.
            self._coder = read.compile() if hasattr(read, "compile") else read
        except Exception as error:  # before 1.0, it raises that very class
            raise InputError(f"{path} is no tokenizer: {error}") from None

    def encode(self, text: str, *, framed: bool) -> list[int]:
        """The tokens of a text. `framed` adds the special ones that go round it."""
        try:
            return list(self._coder.encode(text, add_special_tokens=framed).ids)
        except Exception as error:
            raise InputError(f"{self.path} cannot encode --prompt: {error}") from None

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._coder.decode(tokens))
