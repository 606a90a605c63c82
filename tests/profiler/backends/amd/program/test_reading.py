import io

import msgspec
import pytest

from onnxtop.profiler.activity import Activity
from onnxtop.profiler.backends.amd.program import reading
from onnxtop.profiler.backends.amd.program.file import ProgramFile, without_weights
from onnxtop.profiler.backends.amd.program.listing import instruction_text, listing, signature
from onnxtop.profiler.backends.amd.program.tasks import tasks_of
from onnxtop.profiler.errors import InputError
from tests.profiler.backends.amd.program import mnist
from tests.profiler.backends.amd.program.saved import Saved, load, shape


def read(data):
    return load(io.BytesIO(data))


def last_line(saved):
    return instruction_text(saved.program().main[-1])


def test_lines_are_those_that_amd_publishes_for_mnist():
    lines = list(listing(mnist.saved().program()))
    assert lines[:3] == [
        'module: "main"',
        "@0 = check_context::migraphx::gpu::context -> float_type, {}, {}",
        "@1 = hip::hip_allocate_memory[shape=int8_type, {31360}, {1},id=main:scratch]"
        " -> int8_type, {31360}, {1}",
    ]
    assert lines[9:13] == [
        "@8 = load[offset=6272,end=31360](@1) -> float_type, {1, 8, 28, 28}, {6272, 784, 28, 1}",
        "@9 = multibroadcast[out_lens={1, 8, 28, 28},out_dyn_dims={}](@5)"
        " -> float_type, {1, 8, 28, 28}, {0, 1, 0, 0} # Plus30",
        "Input3 = @param:Input3 -> float_type, {1, 1, 28, 28}, {784, 784, 28, 1} # Convolution28",
        "@11 = gpu::code_object[code_object=5632,symbol_name=channelwise_conv_add_relu_kernel,"
        "global=11520,local=480,](Input3,@6,@9,@8)"
        " -> float_type, {1, 8, 28, 28}, {6272, 784, 28, 1} # Convolution28, Plus30, ReLU32",
    ]
    assert lines[20:22] == [
        "@19 = gpu::code_object[code_object=6176,symbol_name=mlir_reshape_dot_add,global=64,"
        "local=64,output_arg=3,](@17,@3,@2,main:#output_0)"
        " -> float_type, {1, 10}, {10, 1} # Plus214, Times212, Times212_reshape0",
        "@20 = @return(@19) # @output_0:Plus214_Output_0",
    ]


def test_fields_are_printed_as_cpp_streams_them():
    saved = Saved()
    x = saved.parameter("x", [1, 4])
    saved.call("gpu::pooling", [x], [1, 2], mode=1, padding=[1, 1], ceil_mode=False, alpha=0.5)
    assert last_line(saved).startswith(
        "gpu::pooling[mode=max,padding={1, 1},ceil_mode=0,alpha=0.5]"
    )
    saved.call("gpu::convolution", [x, x], [1, 2], op={"group": 1}, solution_object=[bytes(300)])
    assert "[op={group=1},solution_object={binary_object: 300}](x,x," in last_line(saved)


def test_a_tuple_and_a_branch_are_listed():
    saved = Saved()
    both = {"type": "tuple_type", "lens": [], "sub_shapes": [shape([2]), shape([3], "half")]}
    saved.add("if", [saved.parameter("c", [1], "bool")], both, module_inputs=["then", "else"])
    assert last_line(saved) == "if(c), [then, else] -> [float_type, {2}, {1}, half_type, {3}, {1}]"


def test_a_program_for_several_sizes_shows_their_ranges():
    saved = Saved()
    sizes = [{"min": 1, "max": 4, "optimals": [2]}, {"min": 3, "max": 3, "optimals": []}]
    dynamic = shape([]) | {"lens": None, "strides": None, "dynamic_dimensions": sizes}
    saved.add("@param", [], dynamic, {"parameter": "x"}, name="x")
    assert last_line(saved) == (
        "@param:x -> dynamic, float_type, {{min=1,max=4,optimals={2}}, {min=3,max=3,optimals={}}}"
    )


def test_a_signature_gives_the_strides_of_what_is_not_dense():
    task = tasks_of(mnist.saved().program())[0]
    assert (
        signature(task.instruction.shape, task.arguments)
        == "<float_type(1x1x28x28, 8x1x5x5, 1x8x28x28:0x1x0x0, 1x8x28x28)>"
    )


def test_weights_are_never_read():
    saved = Saved()
    for _ in range(4):
        saved.literal([1 << 20], data=b"\xa4data\x91\xc6\xff" * (1 << 19))

    class Counting(io.BytesIO):
        total = 0

        def read(self, size):
            self.total += len(data := super().read(size))
            return data

    file = Counting(saved.encoded())
    assert len(load(file).main) == 6
    assert file.total < 30_000


def test_binary_data_is_found_wherever_a_block_ends():
    for padding in range(3500, 3800):
        saved = Saved()
        x = saved.parameter("x", [1], nodes=["n" * padding])
        saved.kernel("relu_kernel", [x], x, code=70_000)
        assert saved.program().main[-1].attributes["code_object"] == "70000"


def test_a_weight_may_come_in_several_chunks():
    saved = Saved()
    saved.literal([4])
    saved.nodes[-1]["operator"]["literal"]["data"] = [bytes(70_000), bytes(300), b""]
    assert last_line(saved) == "hip::hip_copy_literal[id=main:@literal:2] -> float_type, {4}, {1}"


def test_a_file_less_its_weights_and_code_is_the_same_program(tmp_path):
    (tmp_path / "whole.mxr").write_bytes(mnist.saved().encoded())
    whole = ProgramFile(tmp_path / "whole.mxr")
    (tmp_path / "bare.mxr").write_bytes(bare := without_weights(tmp_path / "whole.mxr"))
    assert b"weights" not in bare
    assert bytes(100) not in bare
    assert ProgramFile(tmp_path / "bare.mxr").listing() == whole.listing()


def test_a_file_says_whether_a_trace_agrees_with_it(tmp_path):
    (tmp_path / "mnist.mxr").write_bytes(mnist.saved().encoded())
    file = ProgramFile(tmp_path / "mnist.mxr")
    run = [Activity("kernel", name, 1, 2) for name in mnist.saved().launches()]
    assert file.disagreement(run) is None
    assert file.disagreement(run[:3] + run[4:]) == "@17 pooling_kernel is missing from the trace"


@pytest.mark.parametrize("version", [7, 8])
def test_both_known_versions_are_read(version):
    program = read(mnist.saved().encoded(version=version, streams=2))
    assert (program.streams, len(program.main)) == (2, 21)


def _reading_ahead():
    saved = Saved()
    saved.add("transpose", ["@9"], shape([1]))
    return saved.encoded()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (msgspec.msgpack.encode({"version": 9, "modules": 1}), "version 9 .* reads 7 and 8"),
        (mnist.saved().encoded()[:9000], "is cut short"),
        (b"", "is cut short"),
        (b"\x08\x09 an ONNX model", "not a MIGraphX program"),
        (msgspec.msgpack.encode({"version": 8, "modules": {}}), "is damaged"),
        (_reading_ahead(), "is damaged"),
        (b"\x81\xa1x" + b"\x91" * 100_000, "not a MIGraphX program"),
    ],
    ids=range(7),
)
def test_what_cannot_be_read_is_refused_with_the_cause(data, cause):
    with pytest.raises(InputError, match=f"^model.mxr .*{cause}"):
        read(data)


def test_a_missing_file_and_an_endless_one_are_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="No such file"):
        ProgramFile(tmp_path / "absent.mxr")
    monkeypatch.setattr(reading, "MAX_LISTING_BYTES", 1 << 20)
    with pytest.raises(InputError, match="over the limit of 1 MiB"):
        read(bytes(2 << 20))
