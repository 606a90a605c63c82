import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.protocol.channel import Inbox, Outbox, pack
from onnxtop.profiler.protocol.messages import Message, Notice


@pytest.fixture
def pipe():
    reading, writing = os.pipe()
    with os.fdopen(reading), os.fdopen(writing, "wb", buffering=0) as file:
        yield Inbox(reading, Message), file


@given(st.lists(st.text().map(Notice), max_size=5), st.integers(1, 30))
def test_messages_arrive_whole_however_the_bytes_are_cut(pipe, messages, piece):
    inbox, file = pipe
    data, received = b"".join(map(pack, messages)), []
    for start in range(0, len(data), piece):
        file.write(data[start : start + piece])
        received += inbox.receive(0)
    assert received == messages


def test_a_reader_that_has_stopped_holds_up_nothing_and_loses_nothing(pipe):
    inbox, file = pipe
    outbox, large = Outbox(file.fileno()), Notice("y" * (3 << 20))
    outbox.send(large)
    assert outbox.is_congested()
    received = []
    while not received:
        outbox.is_congested()
        received = inbox.receive(0)
    assert received == [large]


def test_a_name_that_is_not_utf8_is_escaped(pipe):
    inbox, file = pipe
    file.write(pack(Notice(os.fsdecode(b"caf\xe9"))))
    assert inbox.receive(0) == [Notice("caf\\udce9")]


def test_the_end_of_the_sender_is_noticed(pipe):
    inbox, file = pipe
    file.close()
    with pytest.raises(EOFError):
        inbox.receive(0)
