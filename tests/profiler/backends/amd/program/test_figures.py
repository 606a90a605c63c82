"""What reports, comparisons, audits and the screen make of a compiled program."""

import pytest
from msgspec.structs import replace

from onnxtop.profiler.activity import Activity
from onnxtop.profiler.analysis.compare import compare
from onnxtop.profiler.analysis.grouping import group
from onnxtop.profiler.analysis.precision import audit
from onnxtop.profiler.backends.amd.program.compiled import MigraphxModel
from onnxtop.profiler.backends.amd.program.listing import listing
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats.report.frames import frame_of_report
from onnxtop.profiler.formats.report.parsing import parse_reports
from onnxtop.profiler.formats.report.writing import write_report
from onnxtop.profiler.frame import Instruction
from onnxtop.profiler.model.cost.configs import list_configs, measured_ms
from onnxtop.profiler.model.cost.problems import find_problems
from tests.profiler.backends.amd.program import mnist
from tests.profiler.backends.amd.program.placed import Subject
from tests.profiler.backends.amd.program.saved import Saved, shape
from tests.support import frames, graphs
from tests.support.screen import in_event_loop, watch

LAYERS = """(float[4, 8] x) => (float[4, 2] y) {
    ["/net/a/MatMul"] a = MatMul(x, v)  ["/net/b/MatMul"] b = MatMul(a, w)
    ["/net/b/Relu"] y = Relu(b)
}"""
FIRST_FLOPS, SECOND_FLOPS, RELU_FLOPS = 2 * 4 * 8 * 16, 2 * 4 * 16 * 2, 4 * 2


@pytest.fixture
def digits(tmp_path):
    return Subject(graphs.write(tmp_path, mnist.model()))


@pytest.fixture
def layers(tmp_path):
    return Subject(graphs.write(tmp_path, LAYERS, v=(8, 16), w=(16, 2)))


def layers_program(first="gpu::gemm", kind="float", columns=16, last="relu_kernel"):
    p = Saved()
    operands = [p.parameter("x", [4, 8], kind), p.literal([8, columns], kind)]
    x = (p.call if "::" in first else p.kernel)(first, operands, [4, 16])
    x = p.call("gpu::gemm", [x, p.literal([16, 2])], [4, 2])
    p.kernel(last, [x], [4, 2])
    return p


def compiled(subject, *programs):
    return MigraphxModel(programs, subject.model, subject.inputs, subject.settings)


def frame_of(subject, saved, launches=None, *, debug_symbols=False, name="model.onnx"):
    """The frame of a run whose launches take 1 ms, 2 ms and so on."""
    run = [Activity("kernel", each, 1, 2) for each in launches or saved.launches()]
    owners = compiled(subject, saved.program(debug_symbols)).owners(run)
    rows = {}
    for ms, (launch, node) in enumerate(zip(run, owners, strict=True), start=1):
        rows.setdefault(node.name, (node, []))[1].append(frames.kernel(launch.name, float(ms)))
    instructions = [
        Instruction(n.name, n.op_type, sum(k.time_ms for k in kernels), 1, (), n, tuple(kernels))
        for n, kernels in rows.values()
    ]
    total_ms = sum(each.time_ms for each in instructions) + 0.1
    setup = frames.setup("migraphx", model_name=name)
    return frames.frame_of(instructions, total_ms, "migraphx", setup=setup)


def test_the_report_has_the_drivers_lines(digits):
    report = write_report(frame_of(digits, mnist.saved(), debug_symbols=True))
    timed = [line.rpartition(": ")[0] for line in report.partition("\n\n")[0].splitlines()]
    assert timed == list(listing(mnist.saved().program()))[1:-2]  # less the heading and `@return`
    assert (
        "\nInstructions: 5 of 5 in the compiled program have nodes, with 100% of the time\n"
        in report
    )


def test_nodes_that_the_compiler_did_not_name_are_marked_as_inferred(digits):
    report = write_report(frame_of(digits, mnist.saved()))
    assert "{10, 1} # Times212, Plus214 (inferred): 5ms, 34%\n" in report
    assert "; all inferred from its structure\n" in report


def test_a_detailed_summary_splits_a_symbol_by_its_arguments(digits):
    report = write_report(frame_of(digits, mnist.saved()), detailed=True)
    assert "\ngpu::code_object::pooling_kernel<float_type(1x8x28x28, 1x8x14x14)>: 2ms / 1" in report
    assert "\ngpu::code_object::pooling_kernel<float_type(1x16x14x14, 1x16x4x4)>: 4ms / 1" in report


def test_each_row_has_its_flops_and_bytes(digits):
    rows = {row.name: row for row in group(frame_of(digits, mnist.saved()).profile, "node")}
    assert rows["Convolution110"].flops == 2 * (16 * 14 * 14) * (8 * 5 * 5)
    assert rows["Times212"].flops == 2 * 256 * 10
    assert rows["Times212"].bytes_moved == 4 * (256 + 2560 + 10 + 10)
    assert rows["Pooling66"].bytes_moved == 4 * (6272 + 1568)


def test_a_group_has_no_flops_if_one_of_its_products_has_none(digits):
    saved = mnist.saved()
    saved.kernel("mlir_convolution_add_relu", ["Input3", saved.literal([3])], [7])
    rows = {row.name: row for row in group(frame_of(digits, saved).profile, "operator")}
    assert rows["mlir_convolution_add_relu"].flops is None
    assert rows["mlir_reshape_dot_add"].flops == 5120


def drivers_report(gemm_ms, kernel="relu_kernel", gemm="gpu::gemm"):
    text = f"""Summary:
{gemm}: {gemm_ms}ms / 2 = {gemm_ms / 2}ms, 50%
gpu::code_object::{kernel}: 3ms / 1 = 3ms, 50%
load: 0.001ms / 3 = 0.0003ms, 1%

Batch size: 1
Total time: {gemm_ms + 3.1}ms
"""
    return frame_of_report(parse_reports(text)[0])


@pytest.mark.parametrize("read", [lambda frame: frame, frames.as_text], ids=["frame", "text"])
def test_compare_pairs_our_groups_with_the_drivers(layers, read):
    ours = read(frame_of(layers, layers_program()))
    row = compare("t", drivers_report(gemm_ms=1), ours)
    assert [(each.name, each.old_ms, each.new_ms) for each in row.causes] == [("gpu::gemm", 1, 3)]
    assert any("host time (old) against device time (new)" in each for each in row.warnings)
    assert compare("t", drivers_report(1, "tanh_kernel", "gpu::pooling"), ours).causes == ()


@pytest.mark.parametrize(
    ("first", "kind", "time_shares", "warns"),
    [
        ("gpu::gemm", "float", {"f32": 1}, True),
        ("mlir_dequantizelinear_dot", "float", {"f32": 1}, True),
        ("mlir_quant_dot_dequantizelinear", "int8", {"f32": 5 / 6, "i8": 1 / 6}, False),
    ],
)
def test_an_int8_label_is_judged_by_what_was_compiled(layers, first, kind, time_shares, warns):
    found = audit(frame_of(layers, layers_program(first, kind), name="model_int8.onnx"))
    assert found.time_shares == pytest.approx(time_shares)
    assert bool(found.warnings) == warns
    assert found.flop_shares.get("i8", 0) == (
        0 if warns else FIRST_FLOPS / (FIRST_FLOPS + SECOND_FLOPS + RELU_FLOPS)
    )


def test_where_flops_are_unknown_the_label_is_judged_by_time(layers):
    saved = layers_program("mlir_quant_dot", "int8", columns=15)
    found = audit(frame_of(layers, saved, name="model_int8.onnx"))
    assert found.flop_shares == {}
    assert found.warnings[0].endswith("is 67% f32, 33% i8")


@pytest.mark.parametrize(
    ("last", "kinds"),
    [("relu_kernel", ["elementwise"]), ("layout_kernel", ["layout"]), ("reduce_sum_kernel", [])],
)
def test_findings_go_by_the_compiled_kernels(layers, last, kinds):
    frame = frame_of(layers, layers_program(last=last))
    assert [each.kind for each in frame.findings] == kinds


def test_problem_configs_get_the_times_of_their_kernels(digits):
    configs = list_configs(find_problems(digits.model, digits.inputs, digits.settings))
    times = measured_ms(configs, frame_of(digits, mnist.saved()).profile)
    assert {each.flops: times[each.line] for each in configs} == {313_600: 1, 1_254_400: 3, 5120: 5}


def test_calls_that_cannot_be_told_apart_share_a_row(layers):
    frame = frame_of(layers, layers_program(), ["Cijk_A"] * 3 + ["relu_kernel"])
    both, relu = frame.profile.instructions
    assert (both.name, both.group) == ("/net/a/MatMul + /net/b/MatMul", "gpu::gemm")
    assert (both.time_ms, both.node.flops) == (6, FIRST_FLOPS + SECOND_FLOPS)
    assert (both.node.module, relu.node.module) == ("/net", "/net/b")
    assert "{16, 1} # timed with @8: 0ms, 0%\n@6 = " in write_report(frame)


def test_a_program_for_other_sizes_is_passed_over(layers):
    other = Saved()
    other.kernel("relu_kernel", [other.parameter("x", [64, 8])], [64, 8])
    saved = layers_program()
    run = [Activity("kernel", name, 1, 2) for name in saved.launches()]
    owners = compiled(layers, other.program(), saved.program()).owners(run)
    assert [each.compiled.line.name for each in owners] == ["@5", "@8", "@10"]


def test_a_program_whose_order_is_not_fixed_is_refused(layers):
    saved = layers_program()
    with pytest.raises(InputError, match="runs on 2 streams"):
        compiled(layers, replace(saved.program(), streams=2))
    saved.add("if", ["x"], shape([1]), module_inputs=["then", "else"])
    with pytest.raises(InputError, match="has branches or loops"):
        compiled(layers, saved.program())


@pytest.mark.parametrize("debug_symbols", [True, False])
@in_event_loop
async def test_the_screen_names_the_nodes_and_says_if_they_are_inferred(digits, debug_symbols):
    async with watch(frame_of(digits, mnist.saved(), debug_symbols=debug_symbols)) as user:
        await user.press("l")
        assert "FLOP/B" in user.text
        await user.press("escape", "g")
        assert ("by node (inferred)" in user.text) != debug_symbols
        await user.press("enter")
        assert "MatMul Times212, Add Plus214" in user.text
        assert ("Plus214 (inferred)" in user.text) != debug_symbols
