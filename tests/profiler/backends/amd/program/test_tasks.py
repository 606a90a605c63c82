import pytest

from onnxtop.profiler.backends.amd.program.tasks import tasks_of
from tests.profiler.backends.amd.program import mnist
from tests.profiler.backends.amd.program.saved import Saved


def last(saved):
    return tasks_of(saved.program())[-1]


def test_only_what_launches_is_a_task_and_each_knows_its_writers():
    tasks = tasks_of(mnist.saved().program())
    assert [each.instruction.name for each in tasks] == ["@11", "@13", "@15", "@17", "@19"]
    assert [each.products for each in tasks] == [
        ("convolution",),
        (),
        ("convolution",),
        (),
        ("dot",),
    ]
    assert [(o.parameter, o.is_constant) for o in tasks[0].operands] == [
        ("Input3", False),
        (None, True),
        (None, True),
    ]
    assert [o.writers for o in tasks[2].operands] == [(1,), (), ()]


def test_a_broadcast_counts_once():
    assert tasks_of(mnist.saved().program())[0].bytes_moved == 4 * (784 + 200 + 8 + 6272)


def test_a_library_product_is_counted_from_its_shapes_less_the_workspace():
    saved = Saved("half")
    x = saved.parameter("x", [2, 6, 8, 8])
    saved.call("gpu::convolution", [x, saved.literal([4, 3, 3, 3])], [2, 4, 8, 8])
    task = last(saved)
    assert (task.flops, task.compute_type) == (2 * 512 * 27, "f16")
    assert task.bytes_moved == 2 * (768 + 108 + 512)
    saved.call("gpu::hip_gemm", [x, saved.literal([8, 5])], [2, 6, 8, 5], beta=1.0)
    assert (last(saved).flops, last(saved).words) == (2 * 480 * 8, ("hip", "dot", "add"))


def test_a_gather_reads_no_more_of_its_table_than_it_writes():
    saved = Saved()
    ids = saved.parameter("ids", [4], "int64")
    saved.kernel("gather_kernel", [saved.literal([30_000, 16]), ids], [4, 16])
    assert last(saved).bytes_moved == 256 + 32 + 256


def test_a_product_of_a_fused_slice_has_no_bytes():
    saved = Saved()
    saved.kernel("mlir_slice_dot", [saved.parameter("x", [8, 24]), saved.literal([8, 8])], [8, 8])
    assert last(saved).bytes_moved is None


@pytest.mark.parametrize(
    ("symbol", "kinds", "result", "expected"),
    [
        ("mlir_quant_dot_dequantizelinear_add", ["float", "int8", "int8"], "float", "i8"),
        ("mlir_quant_convolution", ["fp8e4m3fn", "fp8e4m3fn"], "float", "fp8"),
        ("mlir_dequantizelinear_dot", ["int8", "half"], "half", "f16"),
        ("mlir_dot_convert_add", ["float", "half", "half"], "float", "f16"),
        ("mlir_dot_quantizelinear", ["float", "float"], "int8", "f32"),
        ("mlir_quantizelinear_quantizelinear_quant_dot", ["half", "half"], "float", None),
        ("quantizelinear_kernel", ["bf16"], "int8", "bf16"),
        ("contiguous_kernel", ["int8"], "int8", "i8"),
        ("add_kernel", ["int64"], "int64", None),
    ],
)
def test_the_type_is_that_of_the_arithmetic(symbol, kinds, result, expected):
    saved = Saved()
    arguments = [saved.parameter(f"x{i}", [8, 8], kind) for i, kind in enumerate(kinds)]
    saved.kernel(symbol, arguments, saved.buffer([8, 8], result))
    assert last(saved).compute_type == expected


def test_a_concatenation_that_was_optimised_away_has_all_its_writers():
    saved = Saved()
    x, whole = saved.parameter("x", [4]), saved.buffer([8])
    halves = [saved.kernel(s, [x], saved.view(whole, [4])) for s in ("abs_kernel", "exp_kernel")]
    saved.kernel("add_kernel", [whole, halves[0]], [8])
    assert [operand.writers for operand in last(saved).operands] == [(0, 1), (0,)]
