"""Typed messages over a pipe, each preceded by its length."""

import os
import select
import struct
from typing import Any, Generic, TypeVar

import msgspec

from onnxtop.profiler.protocol.messages import Message

_T = TypeVar("_T")
_LENGTH = struct.Struct("<Q")
_READ_BYTES = 1 << 20


def pack(message: msgspec.Struct) -> bytes:
    body = encode(message)
    return _LENGTH.pack(len(body)) + body


def encode(message: msgspec.Struct) -> bytes:
    try:
        return msgspec.msgpack.encode(message)
    except UnicodeEncodeError:  # a path with bytes that are not UTF-8
        return msgspec.msgpack.encode(_escaped(msgspec.to_builtins(message, builtin_types=[bytes])))


def _escaped(value: object) -> object:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {_escaped(key): _escaped(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_escaped(item) for item in value]
    return value


class Inbox(Generic[_T]):
    """The reading end of a pipe."""

    def __init__(self, descriptor: int, message_type: Any) -> None:
        self.descriptor = descriptor
        self._decoder = msgspec.msgpack.Decoder(message_type)
        self._buffer = bytearray()

    def receive(self, timeout: float | None) -> list[_T]:
        """The messages that have arrived whole. Raises `EOFError` once the sender has gone."""
        if select.select([self.descriptor], [], [], timeout)[0]:
            if not (data := os.read(self.descriptor, _READ_BYTES)):
                raise EOFError
            self._buffer += data
        messages = []
        while len(self._buffer) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(self._buffer)[0]
            if len(self._buffer) < end:
                break
            messages.append(self._decoder.decode(self._buffer[_LENGTH.size : end]))
            del self._buffer[:end]
        return messages


class Outbox:
    """The runner's writing end. A reader that has stopped never holds up the model."""

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor = descriptor
        self._backlog = bytearray()

    def send(self, message: Message) -> None:
        self._backlog += pack(message)
        self._write()

    def is_congested(self) -> bool:
        """Whether the reader has fallen behind. What can be dropped should then not be sent."""
        self._write()
        return bool(self._backlog)

    def drain(self, timeout: float | None = None) -> None:
        """Wait while the reader takes what is left, unless it pauses for `timeout`."""
        while self.is_congested() and select.select([], [self._descriptor], [], timeout)[1]:
            pass

    def _write(self) -> None:
        try:
            while self._backlog:
                del self._backlog[: os.write(self._descriptor, self._backlog)]
        except BlockingIOError:
            pass
