"""Whatever a file holds, it is read or refused with a cause."""

import copy
import random

import msgspec
import onnx
import pytest

from onnxtop.profiler.activity import Activity
from onnxtop.profiler.backends.amd.program.compiled import MigraphxModel
from onnxtop.profiler.backends.amd.program.file import ProgramFile
from onnxtop.profiler.backends.compiled import MismatchError
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.frame import Node
from tests.profiler.backends.amd.program import mnist
from tests.profiler.backends.amd.program.placed import Subject

ROUNDS = 400
ODD_VALUES = [
    *(None, True, -1, 0, 2**63, 0.5, float("nan"), "", "_", "x_type", "@1", "\x1b[2J", b"x"),
    *([], [0], [2**62] * 40, [[]], ["@1"], [b"x"], {}, {"type": "tuple_type"}),
    *("gpu::gemm", "gpu::convolution", "gpu::", "hip::fill", "load", "@param", "@literal"),
    *("mlir_dot_dot", "mlir_quant_convolution", "gather_kernel", "fp4x2_type", "bool_type"),
]


def with_other_bytes(chance, saved):
    data = bytearray(saved.encoded())
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(data))
        size = chance.choice([1, 1, 1, 1, 1, 4, 300])
        data[start : start + size] = chance.randbytes(chance.choice([0, size, size, size]))
    return data


def with_other_values(chance, saved):
    document = copy.deepcopy(saved.document(streams=1))
    nodes = document["modules"]["main"]["nodes"]
    if chance.random() < 0.5:
        for node in nodes:
            node.pop("debug_symbols", None)
    for _ in range(chance.randint(1, 3)):
        container, key = chance.choice(list(places(chance.choice([*nodes, document]))))
        container[key] = copy.deepcopy(chance.choice(ODD_VALUES))
    return msgspec.msgpack.encode(document)


def places(value):
    """Each container inside a value, with each of its keys."""
    keys = range(len(value)) if isinstance(value, list) else value if type(value) is dict else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("damage", [with_other_bytes, with_other_values])
def test_a_damaged_program_is_read_or_refused(tmp_path, damage):
    onnx.save(mnist.model(), tmp_path / "mnist.onnx")
    subject, saved, path = Subject(tmp_path / "mnist.onnx"), mnist.saved(), tmp_path / "mnist.mxr"
    run = [Activity("kernel", name, 1, 2) for name in saved.launches()]
    followed = 0
    for seed in range(ROUNDS):
        path.write_bytes(damage(random.Random(seed), saved))
        try:
            file = ProgramFile(path)
            assert file.listing()
            model = MigraphxModel([file.program], subject.model, subject.inputs, subject.settings)
            owners = model.owners(run)
        except (InputError, MismatchError):
            continue
        sent = msgspec.msgpack.decode(msgspec.msgpack.encode(owners), type=list[Node])
        assert len(sent) == len(run)
        followed += 1
    assert ROUNDS * 0.1 < followed < ROUNDS * 0.9
