"""What each free axis of the inputs stands for, read from its name and from what it feeds."""

import enum
import re
from collections.abc import Iterator
from dataclasses import dataclass

import onnx

from onnxtop.profiler.model.graph.flat_graph import ENTER, FlatGraph, Step
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.protos import type_name
from onnxtop.profiler.model.shapes.layouts import (
    RECURRENT,
    Layout,
    find_layout,
    unbatched_detections,
)
from onnxtop.profiler.model.shapes.products import CONVOLUTIONS
from onnxtop.profiler.model.sizes.states import BATCH, state_sizes

IMAGE_CHANNELS = (1, 3)

_NO_NAME = re.compile(r"|\?|\*|-1|None", re.IGNORECASE)
_MADE_UP_NAME = re.compile(r"unk__\d+|[su]\d+|.*dynamic_?(axes|dim).*|.*_dim_?\d+", re.IGNORECASE)
_BATCH = re.compile(r"(?i:.*batch.*|b|bs|bsz)|N")
_NOT_BATCH = re.compile(r".*(seq|len|time|frame|token|sample|node|edge|height|width).*|[lst]", re.I)
_PICTURE = re.compile(r"image|img|pixel|rgb|bgr", re.IGNORECASE)
_SAMPLES = re.compile(r"audio|wav|pcm|input_values|num_samples", re.IGNORECASE)
_OF_ENCODER = re.compile(r"encoder|cross|memory", re.IGNORECASE)
_HISTORY = re.compile(r"past|cache", re.IGNORECASE)

_KEEP_AXES = ("Identity", "Cast", ENTER)
_PAST_SLOTS = {"GroupQueryAttention": (3, 4), "MultiHeadAttention": (6, 7), "Attention": (4, 5)}
_SHAPE_OPERANDS = ("Reshape", "Expand", "Tile", "Slice", "Squeeze", "Unsqueeze", "TopK")


class Role(enum.Enum):
    """What a free axis stands for, which decides the size that it starts at."""

    BATCH = enum.auto()
    PAST = enum.auto()
    """The tokens in a KV cache."""
    NEW = enum.auto()
    """The new tokens that go with a KV cache."""
    TOTAL = enum.auto()
    """The cached and the new tokens together, as an attention mask covers them."""
    STATE = enum.auto()
    """The layers or the width of a recurrent state."""
    CHANNELS = enum.auto()
    IMAGE = enum.auto()
    FEATURE_MAP = enum.auto()
    VOLUME = enum.auto()
    AUDIO = enum.auto()
    OPERAND = enum.auto()
    """The length of a list of axes or sizes."""
    LENGTH = enum.auto()
    """The length of a sequence, or any axis that has no other role."""


@dataclass(frozen=True)
class Symbol:
    """A free size. Axes with the same name share one."""

    name: str
    """The model's name for it, or `input[axis]` where it has none."""
    named: bool


Template = tuple[int | Symbol, ...]
"""An input's declared shape, with a symbol for each free axis."""


def tensor_type(kind: onnx.TypeProto) -> onnx.TypeProto.Tensor | None:
    """The type of the tensors in an input, within any sequence or optional. None for a map."""
    while (wrapper := kind.WhichOneof("value")) in ("sequence_type", "optional_type"):
        kind = getattr(kind, wrapper).elem_type
    return kind.tensor_type if wrapper == "tensor_type" else None


class Axes:
    """The template of each of a model's inputs, and the role of each free axis."""

    def __init__(self, model: Model, ranks: dict[str, int]) -> None:
        """Work out the roles.

        `ranks` is for inputs that declare none, where the user gave a shape.
        """
        self._flat_graph = model.flat_graph
        self._dtypes: dict[str, str] = {}
        self.templates: dict[str, Template] = {}
        for name, value in model.inputs.items():
            if (tensor := tensor_type(value.type)) is not None:
                self._dtypes[name] = type_name(tensor.elem_type)
                self.templates[name] = self._template(name, tensor, ranks.get(name))
        self._layouts = {
            name: find_layout(self._flat_graph, name, len(template)) or self._usual_layout(name)
            for name, template in self.templates.items()
        }
        known_ranks = {name: len(template) for name, template in self.templates.items()}
        self._layouts |= dict.fromkeys(
            unbatched_detections(self._flat_graph, known_ranks), Layout(None)
        )

        self.roles: dict[Symbol, Role] = {}
        self.state_sizes: dict[Symbol, int] = {}
        self._mark_states()
        self._mark_batch()
        self._mark_cache()
        for name, axis, symbol in self._free_axes():
            self.roles.setdefault(symbol, self._plain_role(name, axis, symbol))

    def fixed_batch(self) -> int | None:
        """The batch of a model with no free batch axis, if its inputs agree on one."""
        batches = self._batches()
        match batches[:1] if self._has_fixed_pictures() else list(set(batches)):
            case [int(batch)] if batch > 0:
                return batch
        return None

    def _template(self, name: str, tensor: onnx.TypeProto.Tensor, rank: int | None) -> Template:
        dims = list(tensor.shape.dim)
        if not tensor.HasField("shape"):
            dims = [onnx.TensorShapeProto.Dimension()] * (
                self._guess_rank(name) if rank is None else rank
            )
        template: list[int | Symbol] = []
        for axis, dim in enumerate(dims):
            if dim.HasField("dim_value") and dim.dim_value >= 0:
                template.append(dim.dim_value)
            elif _NO_NAME.fullmatch(dim.dim_param):
                template.append(_unnamed(name, axis))
            else:
                template.append(Symbol(dim.dim_param, named=True))
        return tuple(template)

    def _guess_rank(self, name: str) -> int:
        """The rank of an input that declares none, going by the steps that read it."""
        for step, slot in _readers(self._flat_graph, name):
            if "Conv" in step.op and step.input(1) in self._flat_graph.constants:
                return len(self._flat_graph.constants[step.input(1)].dims)
            if "Pool" in step.op or step.op in ("SpaceToDepth", "DepthToSpace"):
                return 2 + len(step.attributes.get("kernel_shape", "HW"))
            if step.op == "Transpose" and "perm" in step.attributes:
                return len(step.attributes["perm"])
            if step.op in RECURRENT and slot == 0:
                return 3
            if step.op in _SHAPE_OPERANDS and slot > 0:
                return 1
            if step.op in ("If", "Range") or (step.op == "Loop" and slot < 2):
                return 0
        return 2

    def _free_axes(self) -> list[tuple[str, int, Symbol]]:
        return [
            (name, axis, size)
            for name, template in self.templates.items()
            for axis, size in enumerate(template)
            if isinstance(size, Symbol)
        ]

    def _usual_layout(self, name: str) -> Layout:
        """Guess a layout from an input's shape and name.

        It is for an input whose axes cannot be followed to an operator that tells.
        """
        match self.templates[name]:
            case [_, _, _, 1 | 2 | 3 | 4]:
                return Layout(0, 3, (1, 2))
            case [_, _, _, _]:
                return Layout(0, 1, (2, 3))
            case [3, _, _] if any(step.op in CONVOLUTIONS for step in self._flat_graph.steps):
                return Layout(None, 0, (1, 2))  # as torchvision's detectors take a picture
            case [_, _, 3] if _PICTURE.search(name):
                return Layout(None, 2, (0, 1))
            case [Symbol(first), Symbol(second), *_] if _NOT_BATCH.fullmatch(first):
                return Layout(1 if _BATCH.fullmatch(second) else 0)
        return Layout(0)

    def _batches(self) -> list[int | Symbol]:
        """The size in the batch's place, for each input with several axes."""
        return [
            1 if layout.batch is None else template[layout.batch]
            for name, layout in self._layouts.items()
            if len(template := self.templates[name]) > 1
        ]

    def _has_fixed_pictures(self) -> bool:
        """Whether the first input is a fixed batch of pictures.

        If it is, other inputs count boxes or points.
        """
        first = next(iter(self._layouts.values()), None)
        is_fixed = all(isinstance(batch, int) for batch in self._batches()[:1])
        return bool(first and first.picture) and is_fixed

    def _mark_states(self) -> None:
        states = state_sizes(self._flat_graph)
        for name, axis, symbol in self._free_axes():
            sizes = states.get(name, [])
            if len(sizes) == len(self.templates[name]) and sizes[axis] > 0:
                self.roles[symbol] = Role.STATE
                self.state_sizes[symbol] = max(sizes[axis], self.state_sizes.get(symbol, 0))
                if BATCH in sizes:
                    self._layouts[name] = Layout(sizes.index(BATCH))

    def _mark_batch(self) -> None:
        free = self._free_axes()
        inner = {symbol for name, axis, symbol in free if axis != self._layouts[name].batch}
        by_name = {s for _, _, s in free if s.named and _BATCH.fullmatch(s.name)}
        # One letter may be the width of a matrix: N anywhere, and B unless it leads the inputs.
        outer = [symbol for name, axis, symbol in free if axis == self._layouts[name].batch]
        by_name -= {s for s in inner if s.name == "N" or (len(s.name) == 1 and s not in outer[:1])}
        self.roles.update(dict.fromkeys(by_name, Role.BATCH))
        if not self._batches() or self._has_fixed_pictures():
            return
        for name, _, symbol in free:
            if symbol in inner or self._is_operand(name):
                continue
            meaningless = not symbol.named or _MADE_UP_NAME.fullmatch(symbol.name)
            if meaningless or not (by_name or _NOT_BATCH.fullmatch(symbol.name)):
                self.roles[symbol] = Role.BATCH

    def _mark_cache(self) -> None:
        free = [entry for entry in self._free_axes() if entry[2] not in self.roles]
        past = {symbol for name, axis, symbol in free if self._is_past(name, axis, symbol)}
        if not past:
            return
        self.roles.update(dict.fromkeys(past, Role.PAST))
        free = [entry for entry in free if not _OF_ENCODER.search(entry[0] + entry[2].name)]
        masks = [
            (name, axis, symbol)
            for name, axis, symbol in free
            if ("mask" in name.lower() and axis == len(self.templates[name]) - 1)
            or "total" in symbol.name.lower()
        ]
        for name, axis, symbol in free:
            is_new = len(self.templates[name]) <= 3 or self._is_appended(name, axis)
            if is_new and (name, axis, symbol) not in masks:
                self.roles.setdefault(symbol, Role.NEW)
        for name, axis, symbol in masks:
            if self.roles.setdefault(symbol, Role.TOTAL) is not Role.TOTAL:
                # Some exports give the mask the name of the sequence, though it is longer.
                template = list(self.templates[name])
                template[axis] = own = _unnamed(name, axis)
                self.templates[name], self.roles[own] = tuple(template), Role.TOTAL

    def _is_past(self, name: str, axis: int, symbol: Symbol) -> bool:
        rank = len(self.templates[name])
        if rank < 3 or "mask" in name.lower() or _OF_ENCODER.search(name):
            return False
        for step, slot in _readers(self._flat_graph, name):
            if slot in _PAST_SLOTS.get(step.op, ()) and axis == rank - 2:
                return True
            returned = slot == 0 and not self._flat_graph.outputs.isdisjoint(step.outputs)
            if _joins_along(step, axis, rank) and (
                _HISTORY.search(name) or (returned and rank > 3)
            ):
                return True
        return symbol.named and symbol.name.lower().startswith("past")

    def _is_appended(self, name: str, axis: int) -> bool:
        rank = len(self.templates[name])
        return any(
            slot and _joins_along(step, axis, rank)
            for step, slot in _readers(self._flat_graph, name)
        )

    def _plain_role(self, name: str, axis: int, symbol: Symbol) -> Role:
        """The role of an axis that is not the batch, and belongs to no state or KV cache."""
        template = self.templates[name]
        if self._is_operand(name):
            return Role.OPERAND
        if len(template) > 4:
            return Role.VOLUME
        is_signal = self._dtypes[name] not in ("int32", "int64", "bool")
        layout = self._layouts[name]
        if is_signal and layout.picture and axis == layout.channels:
            return Role.CHANNELS
        if is_signal and layout.picture and layout.channels is not None:
            channels = template[layout.channels]
            is_image = isinstance(channels, Symbol) or channels in IMAGE_CHANNELS
            return Role.IMAGE if is_image else Role.FEATURE_MAP
        # More than two channels are the bands of a spectrogram, whose frames are far fewer.
        is_waveform = all(isinstance(size, Symbol) or size <= 2 for size in template[1:])
        is_last = axis == len(template) - 1
        if is_signal and is_waveform and is_last and _SAMPLES.search(f"{name} {symbol.name}"):
            return Role.AUDIO
        return Role.LENGTH

    def _is_operand(self, name: str) -> bool:
        return len(self.templates[name]) == 1 and any(
            (step.op in _SHAPE_OPERANDS and slot > 0) or step.op == "ConstantOfShape"
            for step, slot in _readers(self._flat_graph, name)
        )


def _joins_along(step: Step, axis: int, rank: int) -> bool:
    return step.op == "Concat" and step.attributes.get("axis") in (axis, axis - rank)


def _unnamed(name: str, axis: int) -> Symbol:
    return Symbol(f"{name}[{axis}]", named=False)


def _readers(flat_graph: FlatGraph, name: str) -> Iterator[tuple[Step, int]]:
    """The steps that read an input with its axes unchanged."""
    names = {name}
    pending = [name]
    while pending:
        for step, slot in flat_graph.consumers(pending.pop()):
            if step.op in _KEEP_AXES:
                pending += set(step.outputs) - names
                names.update(step.outputs)
            else:
                yield step, slot
