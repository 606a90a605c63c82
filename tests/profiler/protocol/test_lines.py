import base64
import random
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.protocol.lines import (
    MAX_MESSAGE_BYTES,
    Decoder,
    Encoder,
    Line,
    LineReader,
    ProtocolError,
)
from onnxtop.profiler.protocol.remote import Report, Working


def received(chunks):
    reader, decoder = LineReader(), Decoder(Report)
    lines = [line for chunk in chunks for line in reader.feed(chunk) if line.kind]
    return list(filter(None, map(decoder.take, lines)))


@given(
    st.lists(st.integers(0, 3000), max_size=4),
    st.binary(max_size=40),
    st.sampled_from([b"\n", b"\r\n"]),
    st.integers(1, 5000),
)
def test_messages_survive_labels_banners_and_any_cutting(sizes, noise, end, step):
    messages, encoder = [Working(random.Random(n).randbytes(n).hex()) for n in sizes], Encoder()
    lines = b"".join(map(encoder.lines, messages)).splitlines()
    stream = b"".join(noise + end + b"12: " + line + end for line in lines)

    assert received(stream[at : at + step] for at in range(0, len(stream), step)) == messages
    assert all(len(line) < 1000 for line in lines)


def test_a_line_with_no_end_is_not_kept_whole():
    reader = LineReader()
    for _ in range(10):
        assert not list(reader.feed(bytes(1 << 20)))
    [line] = reader.feed(b"@onnxtop hello 1 2\n")
    assert (line.kind, line.rest) == ("hello", "1 2")
    assert len(line.prefix) < 5000


@given(st.binary(max_size=60) | st.text(max_size=20))
def test_what_is_no_message_is_a_protocol_error(body):
    text = body if isinstance(body, str) else base64.b64encode(deflated(body)).decode()
    with pytest.raises(ProtocolError):
        Decoder(Report).take(Line("", "end", text))


def test_a_message_that_inflates_without_end_is_refused():
    data, decoder = deflated(bytes(MAX_MESSAGE_BYTES + 1)), Decoder(Report)
    pieces = (base64.b64encode(data[at : at + 720]).decode() for at in range(0, len(data), 720))
    with pytest.raises(ProtocolError, match="over 64 MiB"):
        [decoder.take(Line("", "part", piece)) for piece in pieces]


def deflated(body):
    stream = zlib.compressobj()
    return stream.compress(body) + stream.flush(zlib.Z_SYNC_FLUSH)
