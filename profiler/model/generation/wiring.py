"""What the inputs and outputs of a generating graph are for, read from their names."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike

from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.protos import Array
from onnxtop.profiler.model.source.configs import GENAI_CONFIG, Configs

TOKENS, MASK, ENCODED = "input_ids", "attention_mask", "encoder_hidden_states"
LOGITS_KEPT = "num_logits_to_keep"
POSITIONS = ("position_ids", "cache_position")

_SYNONYMS = {
    "decoder_input_ids": TOKENS,
    "decoder_attention_mask": MASK,
    "last_hidden_state": ENCODED,
    "hidden_states": ENCODED,
    "logits_to_keep": LOGITS_KEPT,
    "past_seq_len": "seqlens_k",
    "total_seq_len": "total_sequence_length",
}
_TENSE = re.compile(r"(?:past|present)(?:_key_values)?")


class Cursor(NamedTuple):
    """Where a step stands in its sequence."""

    tokens: Array
    """Those that it takes: a row for each sequence."""
    depth: int
    """How many the cache already holds."""
    width: int
    """That of its mask, which may be padded."""
    encoded: int = 0
    """How many states the encoder gave."""

    @property
    def end(self) -> int:
        return self.depth + int(self.tokens.shape[1])


def _mask(at: Cursor) -> Array:
    mask = np.zeros((len(at.tokens), at.width), np.int64)
    mask[:, : at.end] = 1
    return mask


COUNTS: dict[str, Callable[[Cursor], ArrayLike]] = {
    "use_cache_branch": lambda at: at.depth > 0,
    LOGITS_KEPT: lambda at: 1,
    "past_sequence_length": lambda at: at.depth,
    "seqlens_k": lambda at: at.end - 1,
    "total_sequence_length": lambda at: at.width,
}
"""The controls that are one number, in whatever shape an export declares."""

CONTROLS: dict[str, Callable[[Cursor], ArrayLike]] = COUNTS | {
    TOKENS: lambda at: at.tokens,
    MASK: _mask,
    "position_ids": lambda at: np.arange(at.depth, at.end)[None].repeat(len(at.tokens), 0),
    "cache_position": lambda at: np.arange(at.depth, at.end),
    "token_type_ids": lambda at: np.zeros_like(at.tokens),
    "encoder_attention_mask": lambda at: np.ones((len(at.tokens), at.encoded)),
}
"""The inputs whose values follow from where a step stands, by their usual names."""


@dataclass(frozen=True, eq=False)
class Wiring:
    """How a graph is fed, and what it hands on.

    Values pass from one step to a later one under a key, which `past` and `present` share.
    """

    model: Model
    controls: dict[str, str]
    """Inputs that are among `CONTROLS`, each with its name there."""
    takes: dict[str, str]
    """Inputs that an earlier step gives, each with its key."""
    gives: dict[str, str]
    """Outputs that a later step takes, each with its key."""
    logits: str | None

    def input_for(self, control: str) -> str | None:
        return next((name for name, each in self.controls.items() if each == control), None)

    def fixed_length(self, control: str) -> int | None:
        """The size of a control's second axis, if the export fixes it."""
        name = self.input_for(control)
        dims = self.model.inputs[name].type.tensor_type.shape.dim[1:2] if name else []
        return next((dim.dim_value for dim in dims if dim.dim_value > 0), None)

    @property
    def logits_type(self) -> onnx.TypeProto.Tensor:
        outputs = self.model.proto.graph.output
        return next(each.type.tensor_type for each in outputs if each.name == self.logits)

    @property
    def gives_all_logits(self) -> bool:
        """Whether it gives those of every token that it takes, and not only of the last."""
        dims = self.logits_type.shape.dim
        return len(dims) == 3 and dims[1].dim_value != 1 and not self.input_for(LOGITS_KEPT)

    @property
    def other_inputs(self) -> list[str]:
        return [name for name in self.model.inputs if name not in self.controls | self.takes]


def read_wiring(model: Model, configs: Configs, part: str) -> Wiring:
    """The wiring of the `encoder` or the `decoder`, as genai's config names its parts."""
    usual = _usual_names(configs, part)
    inputs = {name: usual(name) for name in model.inputs}
    outputs = {output.name: usual(output.name) for output in model.proto.graph.output}
    controls = {name: each for name, each in inputs.items() if each in CONTROLS}
    return Wiring(
        model,
        controls,
        takes={n: key for n, each in inputs.items() if n not in controls and (key := _key(each))},
        gives={name: key for name, each in outputs.items() if (key := _key(each))},
        logits=next((name for name, each in outputs.items() if each == "logits"), None),
    )


def _key(name: str) -> str | None:
    return _TENSE.sub("", name) if name == ENCODED or _TENSE.search(name) else None


def _usual_names(configs: Configs, part: str) -> Callable[[str], str]:
    """What gives a value its usual name, where an export has its own."""
    names, templates = dict(_SYNONYMS), {}
    for side in ("inputs", "outputs"):
        stated = configs.get(GENAI_CONFIG, f"model.{part}.{side}")
        for role, own in stated.items() if isinstance(stated, dict) else ():
            if role.endswith("_names"):  # as in "past_key_names": "k_in.%d"
                templates[re.escape(str(own)).replace("%d", r"(\d+)", 1)] = role
            else:
                names[str(own)] = _SYNONYMS.get(role) or role

    def usual(name: str) -> str:
        for pattern, role in templates.items():
            if found := re.fullmatch(pattern, name):
                return ".".join([role, *found.groups()])
        return names.get(name, name)

    return usual
