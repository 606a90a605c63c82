"""Parsing an ONNX file without loading its weights.

Protobuf cannot skip a field, so this walks the wire format. Each large tensor becomes a reference
to external data at its own place in the model file: the result is small, and still a whole model.
"""

import mmap
from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

MAX_NESTING = 24
"""How deep graphs may lie within graphs. Protobuf itself gives up at about 32."""
LARGEST_KEPT = 4096

_MAX_FIELDS = 3_000_000
_LENGTH_DELIMITED = 2
_FIXED_WIDTHS = {1: 8, 5: 4}

# For each message of onnx.proto that can hold a tensor: the fields that lead to one, by number.
_LEADS_TO = {
    "model": {7: "graph"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
    "tensor": {},
}
_PLAIN_DATA = (4, 9, 10)  # float_data, raw_data and double_data are all little-endian arrays


class MalformedError(Exception):
    """The bytes are not an ONNX model."""


class TruncatedError(MalformedError):
    """A field runs past the end of the file."""


class TooComplexError(Exception):
    """The graph is nested too deeply, or has too many parts, to be worth walking."""


def read_without_weights(path: Path) -> onnx.ModelProto:
    """Parse a model, leaving each large tensor as a reference to its place in the file."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        content = _Stripper(data, path.name).strip("model", 0, len(data), nesting=0)
    try:
        return onnx.ModelProto.FromString(content)
    except DecodeError as error:
        raise MalformedError from error


def external_reference(location: str, offset: int, length: int) -> onnx.TensorProto:
    """The fields that say where a tensor's data is, to be merged into it."""
    tensor = onnx.TensorProto(data_location=onnx.TensorProto.EXTERNAL)
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))
    return tensor


class _Stripper:
    """Copies a model's bytes, with a reference in place of the data of each large tensor."""

    def __init__(self, data: mmap.mmap, file_name: str) -> None:
        self._data = data
        self._file_name = file_name
        self._fields_left = _MAX_FIELDS

    def strip(self, message: str, start: int, end: int, nesting: int) -> bytes:
        """The message in this range of the file, without its large tensors."""
        if nesting > MAX_NESTING + 1:
            raise TooComplexError(f"graphs nested more than {MAX_NESTING} deep")
        parts, references = [], []
        kept_from = start
        for number, first, body, last in self._large_fields(start, end):
            if message == "tensor" and number in _PLAIN_DATA:
                parts.append(self._data[kept_from:first])
                references.append(external_reference(self._file_name, body, last - body))
                kept_from = last
            elif inner := _LEADS_TO[message].get(number):
                content = self.strip(inner, body, last, nesting + (inner == "graph"))
                header = _encode_varint(number << 3 | _LENGTH_DELIMITED) + _encode_varint(
                    len(content)
                )
                parts += [self._data[kept_from:first], header, content]
                kept_from = last
        parts.append(self._data[kept_from:end])
        # Last, so as to override a `data_location` that the tensor states itself.
        return b"".join(parts + [reference.SerializeToString() for reference in references])

    def _large_fields(self, position: int, end: int) -> Iterator[tuple[int, int, int, int]]:
        """Find the large fields in a range of the file.

        Yields each one's number, and where it, its body and the next field start.
        """
        while position < end:
            self._fields_left -= 1
            if self._fields_left < 0:
                raise TooComplexError(f"more than {_MAX_FIELDS:,} nodes, tensors and values")
            first = position
            tag, position = self._decode_varint(position)
            number, wire_type = divmod(tag, 8)
            if number == 0 or wire_type not in (0, _LENGTH_DELIMITED, *_FIXED_WIDTHS):
                raise MalformedError
            if wire_type in _FIXED_WIDTHS:
                length = _FIXED_WIDTHS[wire_type]
            else:
                value, position = self._decode_varint(position)
                length = value if wire_type == _LENGTH_DELIMITED else 0
            body, position = position, position + length
            if position > end:
                raise TruncatedError if end == len(self._data) else MalformedError
            if length > LARGEST_KEPT:
                yield number, first, body, position

    def _decode_varint(self, position: int) -> tuple[int, int]:
        """The number at a position, and the position after it."""
        value = 0
        for index, byte in enumerate(self._data[position : position + 10]):
            value |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return value, position + index + 1
        raise TruncatedError if position + 10 > len(self._data) else MalformedError


def _encode_varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])
