"""Free sizes, and what they may stand for."""

import enum
from dataclasses import dataclass


class Role(enum.Enum):
    """What a free size stands for, which decides where it starts."""

    BATCH = enum.auto()
    PAST = enum.auto()
    """The tokens in a KV cache."""
    NEW = enum.auto()
    """The new tokens that go with a KV cache."""
    TOTAL = enum.auto()
    """The cached and the new tokens together, as an attention mask covers them."""
    ENCODED = enum.auto()
    """The states of an encoder that a decoder attends to."""
    HEADS = enum.auto()
    HEAD_SIZE = enum.auto()
    STATE = enum.auto()
    """The layers or the width of a recurrent state."""
    CHANNELS = enum.auto()
    IMAGE = enum.auto()
    FEATURE_MAP = enum.auto()
    GRID = enum.auto()
    """The rows or columns of a picture's patches."""
    VOLUME = enum.auto()
    AUDIO = enum.auto()
    CHUNK = enum.auto()
    """The samples that a streaming model takes at once."""
    OPERAND = enum.auto()
    """The length of a list of axes or sizes, or a size in such a list that has no other role."""
    LENGTH = enum.auto()
    """The length of a sequence, or any axis that has no other role."""


PLANES = (Role.IMAGE, Role.FEATURE_MAP, Role.GRID)
"""The roles that come in pairs, as a height and a width."""


@dataclass(frozen=True)
class Symbol:
    """A free size. Axes with the same name share one."""

    name: str
    """The model's name for it, or `input[axis]` where it has none."""
    named: bool


Template = tuple[int | Symbol, ...]
"""An input's declared shape, with a symbol for each free axis."""

SymbolSizes = dict[Symbol, int]
"""A size for each of some symbols, or for all of them."""


def own_symbol(name: str, axis: int) -> Symbol:
    """The symbol of one axis of one input, which no other axis shares."""
    return Symbol(f"{name}[{axis}]", named=False)


def named_sizes(sizes: SymbolSizes) -> dict[str, int]:
    """The sizes of the axes that the model names, by those names."""
    return {symbol.name: size for symbol, size in sizes.items() if symbol.named}
