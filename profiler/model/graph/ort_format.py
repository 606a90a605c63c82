"""Reading the graph of an `.ort` file, ONNX Runtime's flatbuffer format, as an ONNX graph.

Field numbers are those of `ort.fbs`. Large weights are left out, as only their shapes are needed.
"""

import mmap
import struct
from pathlib import Path
from typing import Any, Self

import onnx
from onnx import AttributeProto

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.model.graph.lazy_reader import LARGEST_KEPT, MAX_NESTING

_MAX_TABLES = 5_000_000


def read_ort_format(path: Path) -> onnx.ModelProto:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            session = _Table(_Buffer(data), 0)
            return _model(session.required(1))
        except (struct.error, ValueError):
            raise InputError(f"{path} is cut short or damaged") from None


class _Buffer:
    """The bytes of a flatbuffer, with a limit on how many tables are read from them."""

    def __init__(self, data: mmap.mmap) -> None:
        self.data = data
        # Offsets may be shared, so a small file could otherwise unfold without end.
        self.tables_left = min(len(data), _MAX_TABLES)

    def read(self, code: str, position: int) -> Any:
        if position < 0:
            raise ValueError(position)
        return struct.unpack_from(f"<{code}", self.data, position)[0]

    def follow(self, position: int) -> int:
        return position + int(self.read("I", position))

    def string(self, reference: int) -> bytes:
        start = self.follow(reference)
        return bytes(self.read(f"{self.read('I', start)}s", start + 4))


class _Table:
    """One table of a flatbuffer, whose fields are read by number."""

    def __init__(self, buffer: _Buffer, reference: int) -> None:
        buffer.tables_left -= 1
        if buffer.tables_left < 0:
            raise ValueError("too many tables")
        self._buffer = buffer
        self._start = buffer.follow(reference)
        self._layout = self._start - buffer.read("i", self._start)

    def number(self, field: int, code: str) -> Any:
        position = self._position(field)
        return self._buffer.read(code, position) if position else 0

    def table(self, field: int) -> Self | None:
        position = self._position(field)
        return type(self)(self._buffer, position) if position else None

    def required(self, field: int) -> Self:
        if (table := self.table(field)) is None:
            raise ValueError(field)
        return table

    def content(self, field: int) -> bytes:
        position = self._position(field)
        return self._buffer.string(position) if position else b""

    def text(self, field: int) -> str:
        return self.content(field).decode()

    def length(self, field: int) -> int:
        return len(self._elements(field, 1))

    def numbers(self, field: int, code: str) -> list[Any]:
        return [self._buffer.read(code, at) for at in self._elements(field, struct.calcsize(code))]

    def tables(self, field: int) -> list[Self]:
        return [type(self)(self._buffer, at) for at in self._elements(field, 4)]

    def texts(self, field: int) -> list[str]:
        return [self._buffer.string(at).decode() for at in self._elements(field, 4)]

    def _position(self, field: int) -> int:
        """Where a field is in the file, or 0 if it is absent."""
        entry = 4 + 2 * field
        if entry >= self._buffer.read("H", self._layout):
            return 0
        offset = int(self._buffer.read("H", self._layout + entry))
        return offset and self._start + offset

    def _elements(self, field: int, width: int) -> range:
        if not (position := self._position(field)):
            return range(0)
        start = self._buffer.follow(position)
        end = start + 4 + width * self._buffer.read("I", start)
        if end > len(self._buffer.data):
            raise ValueError(end)
        return range(start + 4, end, width)


def _model(table: _Table) -> onnx.ModelProto:
    model = onnx.ModelProto(ir_version=table.number(0, "q"), graph=_graph(table.required(7), 0))
    for opset in table.tables(1):
        model.opset_import.add(domain=opset.text(0), version=opset.number(1, "q"))
    return model


def _graph(table: _Table, nesting: int) -> onnx.GraphProto:
    if nesting > MAX_NESTING:
        raise ValueError(nesting)
    values = {
        value.text(0): onnx.ValueInfoProto(name=value.text(0), type=_type(value.table(2), 0))
        for value in table.tables(1)
    }
    inputs, outputs = (
        [values.get(name, onnx.ValueInfoProto(name=name)) for name in table.texts(field)]
        for field in (5, 6)
    )
    return onnx.GraphProto(
        initializer=[_tensor(tensor) for tensor in table.tables(0)],
        node=[_node(node, nesting) for node in table.tables(2)],
        input=inputs,
        output=outputs,
        value_info=values.values(),
    )


def _node(table: _Table, nesting: int) -> onnx.NodeProto:
    return onnx.NodeProto(
        name=table.text(0),
        domain=table.text(2),
        op_type=table.text(5),
        input=table.texts(8),
        output=table.texts(9),
        attribute=[_attribute(attribute, nesting) for attribute in table.tables(10)],
    )


def _attribute(table: _Table, nesting: int) -> AttributeProto:
    attribute = AttributeProto(name=table.text(0), type=table.number(2, "i"))
    match attribute.type:
        case AttributeProto.FLOAT:
            attribute.f = table.number(3, "f")
        case AttributeProto.INT:
            attribute.i = table.number(4, "q")
        case AttributeProto.STRING:
            attribute.s = table.content(5)
        case AttributeProto.TENSOR:
            attribute.t.CopyFrom(_tensor(table.required(6)))
        case AttributeProto.GRAPH:
            attribute.g.CopyFrom(_graph(table.required(7), nesting + 1))
        case AttributeProto.FLOATS:
            attribute.floats.extend(table.numbers(8, "f"))
        case AttributeProto.INTS:
            attribute.ints.extend(table.numbers(9, "q"))
        case AttributeProto.STRINGS:
            attribute.strings.extend(text.encode() for text in table.texts(10))
    return attribute


def _tensor(table: _Table) -> onnx.TensorProto:
    return onnx.TensorProto(
        name=table.text(0),
        dims=table.numbers(2, "q"),
        data_type=table.number(3, "i"),
        raw_data=table.content(4) if table.length(4) <= LARGEST_KEPT else None,
    )


def _type(table: _Table | None, nesting: int) -> onnx.TypeProto:
    kind = onnx.TypeProto()
    if table is None or nesting > MAX_NESTING or (value := table.table(2)) is None:
        return kind
    match table.number(1, "B"):
        case 1:
            kind.tensor_type.elem_type = value.number(0, "i")
            if (shape := value.table(1)) is not None:
                kind.tensor_type.shape.SetInParent()
                kind.tensor_type.shape.dim.extend(_dim(dim.table(0)) for dim in shape.tables(0))
        case 2:
            kind.sequence_type.elem_type.CopyFrom(_type(value.table(0), nesting + 1))
        case 3:
            kind.map_type.key_type = value.number(0, "i")
            kind.map_type.value_type.CopyFrom(_type(value.table(1), nesting + 1))
    return kind


def _dim(table: _Table | None) -> onnx.TensorShapeProto.Dimension:
    dim = onnx.TensorShapeProto.Dimension()
    if table is not None and table.number(0, "b") == 1:
        dim.dim_value = table.number(1, "q")
    elif table is not None and table.number(0, "b") == 2:
        dim.dim_param = table.text(2)
    return dim
