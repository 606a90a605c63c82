"""Messages between hosts, as short lines of text that survive any launcher.

Login scripts print on the same stream, and `srun` passes on whole lines, splits long ones and may
put a label before each. So a line is found by its mark, and a message is cut into pieces:

    @onnxtop hello 1 0.2.0     the protocol and the release. This line never changes
    @onnxtop part eJyrVkpU...  base64 of one zlib stream, in which a message ends with
    @onnxtop end yM9LtVKq...   its last piece
"""

import binascii
import zlib
from collections.abc import Iterator
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from onnxtop.profiler.protocol.channel import encode
from onnxtop.profiler.version import VERSION

MARK = "@onnxtop"
PROTOCOL = 1
GREETING = f"{PROTOCOL} {VERSION}"
MAX_MESSAGE_BYTES = 64 << 20

_PIECE_BYTES = 720  # `srun` splits a line at 1,024 bytes
_LONGEST_LINE = 4096
_T = TypeVar("_T")


class ProtocolError(Exception):
    """What has arrived is not what an onnxtop sends."""


class Line(NamedTuple):
    """One line of a stream. Without the mark, it is all `prefix`."""

    prefix: str
    kind: str
    rest: str


def marked(kind: str, rest: str) -> bytes:
    return f"{MARK} {kind} {rest}\n".encode()


class LineReader:
    """Cuts a stream into lines. Of one that is longer than any of ours, it keeps the end."""

    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, data: bytes) -> Iterator[Line]:
        *lines, unfinished = (self._unfinished + data).split(b"\n")
        self._unfinished = unfinished[-_LONGEST_LINE:]
        for line in lines:
            text = line[-_LONGEST_LINE:].decode(errors="replace").rstrip()
            prefix, _, rest = text.partition(f"{MARK} ")
            kind, _, rest = rest.partition(" ")
            yield Line(prefix, kind, rest)


class Encoder:
    """The sending end. What repeats an earlier message costs next to nothing."""

    def __init__(self) -> None:
        self._stream = zlib.compressobj()

    def lines(self, message: msgspec.Struct) -> bytes:
        data = self._stream.compress(encode(message)) + self._stream.flush(zlib.Z_SYNC_FLUSH)
        pieces = (data[at : at + _PIECE_BYTES] for at in range(0, len(data), _PIECE_BYTES))
        *parts, end = (binascii.b2a_base64(piece, newline=False).decode() for piece in pieces)
        return b"".join([*(marked("part", part) for part in parts), marked("end", end)])


class Decoder(Generic[_T]):
    """The receiving end, which trusts nothing."""

    def __init__(self, message_type: Any) -> None:
        self._stream = zlib.decompressobj()
        self._decoder = msgspec.msgpack.Decoder(message_type)
        self._body = bytearray()

    def take(self, line: Line) -> _T | None:
        """The message that this line completes, if any. Raises `ProtocolError`."""
        try:
            data = binascii.a2b_base64(line.rest, strict_mode=True)
            self._body += self._stream.decompress(data)  # a line inflates to 3 MiB at most
            if self._stream.eof:
                raise ProtocolError("its stream has ended")
            if len(self._body) > MAX_MESSAGE_BYTES:
                raise ProtocolError(f"a message is over {MAX_MESSAGE_BYTES >> 20} MiB")
            if line.kind != "end":
                return None
            body, self._body = self._body, bytearray()
            message: _T = self._decoder.decode(body)
        except (ValueError, zlib.error, msgspec.DecodeError, RecursionError) as error:
            raise ProtocolError(str(error)[:200]) from None
        return message
