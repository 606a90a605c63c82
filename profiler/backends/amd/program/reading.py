"""Reading an `.mxr` file without loading its weights.

The file is one msgpack map. Its weights and GPU code are stepped over by their lengths, and what
is left is small enough to decode.
"""

import os
import re
from typing import Any, BinaryIO

import msgspec

from onnxtop.profiler.backends.amd.program.instructions import (
    CODE_OBJECT,
    Instruction,
    Program,
    Shape,
)
from onnxtop.profiler.backends.amd.program.listing import attribute_text, shape_text
from onnxtop.profiler.errors import InputError

VERSIONS = (7, 8)
"""Of the file's format: 7 up to ROCm 7.2, and 8 from MIGraphX 2.16."""

MAX_LISTING_BYTES = 128 * 2**20
"""The most that a file may hold besides weights and code: some 200,000 instructions."""

# A key, and the start of its array of binary chunks. No UTF-8 text can look like this.
_BINARY = re.compile(rb"(\xa4data|\xabcode_object|\xafsolution_object)([\x91-\x9f])(?=[\xc4-\xc6])")
_LENGTH_WIDTHS = {b"\xc4": 1, b"\xc5": 2, b"\xc6": 4}
_BLOCK, _OVERLAP = 4096, 32
_UNPRINTED = frozenset(("literal", "expected_inputs", "output"))


class _Header(msgspec.Struct):
    version: int


class _Node(msgspec.Struct, gc=False):
    output: str
    name: str
    shape: Shape
    operator: dict[str, Any] | tuple[()] | None = None
    inputs: tuple[str, ...] | None = None
    module_inputs: tuple[str, ...] | None = None
    debug_symbols: tuple[str, ...] | None = None


class _Module(msgspec.Struct):
    nodes: list[_Node] | None = None


class _Context(msgspec.Struct):
    streams: int = 1


class _File(msgspec.Struct):
    modules: dict[str, _Module]
    contexts: list[_Context | tuple[()] | None] | None = None


def without_binary(file: BinaryIO, name: str) -> bytearray:
    """The file's msgpack, with the size of each piece of binary data in place of that.

    `name` is what messages call the file.
    """
    kept = bytearray()
    while block := file.read(_BLOCK):
        if found := _BINARY.search(block):
            file.seek(found.end() - len(block), os.SEEK_CUR)
            size = sum(_skip_chunk(file) for _ in range(found[2][0] & 0xF))
            kept += block[: found.end(1)] + msgspec.msgpack.encode(size)
        else:
            again = _OVERLAP if len(block) == _BLOCK else 0  # a key may straddle two blocks
            file.seek(-again, os.SEEK_CUR)
            kept += block[: len(block) - again]
        if len(kept) > MAX_LISTING_BYTES:
            raise InputError(
                f"{name} is over the limit of {MAX_LISTING_BYTES >> 20} MiB besides its weights, "
                "or is not a MIGraphX program"
            )
    return kept


def decode_program(data: bytes | bytearray, name: str) -> Program:
    """The program in what `without_binary` kept, or raise `InputError` with the cause."""
    try:
        header = msgspec.msgpack.decode(data, type=_Header)
        if header.version not in VERSIONS:
            known = " and ".join(map(str, VERSIONS))
            raise InputError(
                f"{name} is in version {header.version} of MIGraphX's format, "
                f"and onnxtop reads {known}"
            )
        return _program(msgspec.msgpack.decode(data, type=_File))
    except (msgspec.DecodeError, ValueError, LookupError, TypeError, RecursionError) as error:
        fault = "is cut short" if "truncated" in str(error) else "is damaged"
        raise InputError(f"{name} {fault}, or is not a MIGraphX program") from None


def _skip_chunk(file: BinaryIO) -> int:
    size = int.from_bytes(file.read(_LENGTH_WIDTHS.get(file.read(1), 0)))
    file.seek(size, os.SEEK_CUR)
    return size


def _program(file: _File) -> Program:
    modules = {
        name: tuple(map(_instruction, module.nodes or ())) for name, module in file.modules.items()
    }
    streams = [context.streams for context in file.contexts or () if context]
    program = Program(modules, max(streams, default=1))
    defined: set[str] = set()
    for instruction in program.main:
        if not defined.issuperset(instruction.arguments):
            raise LookupError(instruction.name)
        defined.add(instruction.name)
    return program


def _instruction(node: _Node) -> Instruction:
    fields = node.operator if isinstance(node.operator, dict) else {}
    attributes = {
        key: _attribute(key, each) for key, each in fields.items() if key not in _UNPRINTED
    }
    if node.name == "load":
        start = int(attributes["offset"])
        attributes = {"offset": str(start), "end": str(start + node.shape.bytes)}
    elif node.name == CODE_OBJECT and attributes.get("output_arg") == "-1":
        del attributes["output_arg"]
    return Instruction(
        node.output,
        node.name,
        attributes,
        node.inputs or (),
        node.shape,
        node.module_inputs or (),
        node.debug_symbols or (),
    )


def _attribute(key: str, value: object) -> str:
    if key == "shape" and isinstance(value, dict):
        return shape_text(msgspec.convert(value, Shape))
    return f"{{binary_object: {value}}}" if key == "solution_object" else attribute_text(key, value)
