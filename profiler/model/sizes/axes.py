"""What each free axis of the inputs stands for, read from its name and from what it feeds."""

import re
from collections.abc import Callable

import onnx

from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.protos import type_name
from onnxtop.profiler.model.shapes.layouts import (
    RECURRENT,
    Layout,
    find_layout,
    readers,
    unbatched_detections,
)
from onnxtop.profiler.model.shapes.products import CONVOLUTIONS
from onnxtop.profiler.model.sizes.caches import FreeAxis, decoder_roles
from onnxtop.profiler.model.sizes.states import BATCH, state_sizes
from onnxtop.profiler.model.sizes.steering import roles_of_values
from onnxtop.profiler.model.sizes.symbols import Role, Symbol, Template, own_symbol

IMAGE_CHANNELS = (1, 3)

_NO_NAME = re.compile(r"|\?|\*|-1|None", re.IGNORECASE)
_MADE_UP_NAME = re.compile(r"unk__\d+|[su]\d+|.*dynamic_?(axes|dim).*|.*_dim_?\d+", re.IGNORECASE)
_BATCH = re.compile(r"(?i:.*batch.*|b|bs|bsz)|N")
_NOT_BATCH = re.compile(r".*(seq|len|time|frame|token|sample|node|edge|height|width).*|[lst]", re.I)
_PICTURE = re.compile(r"image|img|pixel|rgb|bgr", re.IGNORECASE)
_SAMPLES = re.compile(r"audio|wav|pcm|input_values|num_samples", re.IGNORECASE)
SAMPLE_RATE = re.compile(r"sr|sampl(e|ing)_?rate", re.IGNORECASE)
"""The name of an input that gives the rate of a waveform."""

_SHAPE_OPERANDS = ("Reshape", "Expand", "Tile", "Slice", "Squeeze", "Unsqueeze", "TopK")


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
        self.values: dict[str, list[Symbol]] = {}
        """For each input whose values are sizes, a symbol for each value in a row."""
        self._mark_values(model)
        self._mark_states()
        self._mark_batch()
        self._mark_decoder()
        self._mark_rest()

    def batch_symbols(self) -> list[Symbol]:
        return [symbol for symbol, role in self.roles.items() if role is Role.BATCH]

    def holds_integers(self, name: str) -> bool:
        """Whether an input holds ids or flags, and so is no signal."""
        return self._dtypes[name] in ("int32", "int64", "bool")

    def fixed_batch(self, result: Callable[[], int | None]) -> int | None:
        """The batch of a model with no free batch axis, if its inputs agree on one.

        They also agree on a size that each has on some axis, if it is the first of the `result`.
        """
        batches = self._batches()
        match batches[:1] if self._has_fixed_pictures() else list(set(batches)):
            case [int(batch)]:
                return batch
            case [_, _, *_]:
                templates = [each for each in self.templates.values() if len(each) > 1]
                shared = [size for size in batches if all(size in each for each in templates)]
                return size if shared and (size := result()) in shared else None
        return None

    def empty_batch(self) -> str | None:
        """The first input with several axes, or a picture, if its batch is declared as 0."""
        batched = [name for name, template in self.templates.items() if len(template) > 1]
        for name, batch in zip(batched, self._batches(), strict=True):
            if batch == 0 and (name == batched[0] or self._layouts[name].channels is not None):
                return name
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
                template.append(own_symbol(name, axis))
            else:
                template.append(Symbol(dim.dim_param, named=True))
        return tuple(template)

    def _guess_rank(self, name: str) -> int:
        """The rank of an input that declares none, going by the steps that read it."""
        for step, slot in readers(self._flat_graph, name):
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

    def free_axes(self) -> list[FreeAxis]:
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
            case [_, int(channels), Symbol(), int()] if channels not in IMAGE_CHANNELS:
                return Layout(0)  # heads, tokens and their width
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
        for name, axis, symbol in self.free_axes():
            sizes = states.get(name, [])
            if len(sizes) == len(self.templates[name]) and sizes[axis] > 0:
                self.roles[symbol] = Role.STATE
                self.state_sizes[symbol] = max(sizes[axis], self.state_sizes.get(symbol, 0))
                if BATCH in sizes:
                    self._layouts[name] = Layout(sizes.index(BATCH))

    def _mark_batch(self) -> None:
        free = self.free_axes()
        inner = {symbol for name, axis, symbol in free if axis != self._layouts[name].batch}
        by_name = {s for _, _, s in free if s.named and _BATCH.fullmatch(s.name)}
        # One letter may be the width of a matrix: N anywhere, and B unless it leads the inputs.
        outer = [symbol for name, axis, symbol in free if axis == self._layouts[name].batch]
        by_name -= {s for s in inner if s.name == "N" or (len(s.name) == 1 and s not in outer[:1])}
        self.roles.update(dict.fromkeys(by_name, Role.BATCH))
        if not self._batches() or self._has_fixed_pictures():
            return
        for name, _, symbol in free:
            if symbol in inner or self._is_operand(name) or self._is_packed(name):
                continue
            meaningless = not symbol.named or _MADE_UP_NAME.fullmatch(symbol.name)
            if meaningless or not (by_name or _NOT_BATCH.fullmatch(symbol.name)):
                self.roles[symbol] = Role.BATCH

    def _mark_decoder(self) -> None:
        free = [entry for entry in self.free_axes() if entry[2] not in self.roles]
        for (name, axis, symbol), role in decoder_roles(self._flat_graph, self.templates, free):
            if self.roles.setdefault(symbol, role) is not role and role is Role.TOTAL:
                # Some exports give the mask the name of the sequence, though it is longer.
                template = list(self.templates[name])
                template[axis] = own = own_symbol(name, axis)
                self.templates[name], self.roles[own] = tuple(template), Role.TOTAL

    def _mark_rest(self) -> None:
        plain = [
            (symbol, self._plain_role(name, axis, symbol))
            for name, axis, symbol in self.free_axes()
            if symbol not in self.roles
        ]
        # A name that a picture shares with a feature map is the picture's, whichever is first.
        for symbol, role in sorted(plain, key=lambda pair: pair[1] is not Role.IMAGE):
            self.roles.setdefault(symbol, role)

    def _mark_values(self, model: Model) -> None:
        for name, template in self.templates.items():
            count = template[-1] if template else 1
            if isinstance(count, int) and len(template) <= 2:
                for place, role in enumerate(roles_of_values(model, name, count)):
                    symbol = Symbol(f"value {place} of {name}", named=False)
                    self.values.setdefault(name, []).append(symbol)
                    self.roles[symbol] = role

    def _is_packed(self, name: str) -> bool:
        """Whether an input lists the patches of all pictures, while another has their grids."""
        is_rows = len(self.templates[name]) == 2 and not self.holds_integers(name)
        return is_rows and name not in self.values and any(map(self._is_grid, self.values))

    def _is_grid(self, name: str) -> bool:
        return name in self.values and self.roles[self.values[name][-1]] is Role.GRID

    def _plain_role(self, name: str, axis: int, symbol: Symbol) -> Role:
        """The role of an axis that is not the batch, and belongs to no state or KV cache."""
        template = self.templates[name]
        if self._is_operand(name):
            return Role.OPERAND
        if len(template) > 4:
            return Role.VOLUME
        is_signal = not self.holds_integers(name)
        layout = self._layouts[name]
        if is_signal and layout.picture and axis == layout.channels:
            return Role.CHANNELS
        if is_signal and layout.picture and layout.channels is not None:
            channels = template[layout.channels]
            is_image = isinstance(channels, Symbol) or channels in IMAGE_CHANNELS
            return Role.IMAGE if is_image else Role.FEATURE_MAP
        # More than two channels are the bands of a spectrogram, whose frames are far fewer.
        is_waveform = all(isinstance(size, Symbol) or size <= 2 for size in template[1:])
        if not (is_signal and is_waveform and axis == len(template) - 1):
            return Role.LENGTH
        if len(template) <= 2 and any(map(SAMPLE_RATE.fullmatch, self.templates)):
            has_state = any(len(other) > 2 for other in self.templates.values())
            return Role.CHUNK if has_state else Role.AUDIO
        return Role.AUDIO if _SAMPLES.search(f"{name} {symbol.name}") else Role.LENGTH

    def _is_operand(self, name: str) -> bool:
        """Whether an input is a list of axes or sizes, whose length is no batch."""
        if self._is_grid(name) and any(map(self._is_packed, self.templates)):
            return True  # more grids would bring no more patches
        return len(self.templates[name]) == 1 and any(
            (step.op in _SHAPE_OPERANDS and slot > 0) or step.op == "ConstantOfShape"
            for step, slot in readers(self._flat_graph, name)
        )
