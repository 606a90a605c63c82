import pytest

from onnxtop.profiler.activity import Activity
from onnxtop.profiler.backends.amd.program.aligning import Partition, align, align_partitions
from onnxtop.profiler.backends.amd.program.instructions import Instruction, Shape
from onnxtop.profiler.backends.compiled import MismatchError

GEMM, WINOGRAD = "Cijk_Ailk_Bljk_HHS_BH_MT64x64x32", "miopenSp3AsmConv_v30_3_1"
TRANSPOSE = "batched_transpose_32x32_half"


def program(text):
    """Words with `::` are calls, and the others are code objects."""
    return [
        Instruction(f"@{index}", word, {}, (), Shape("float_type"))
        if "::" in word
        else Instruction(f"@{index}", "gpu::code_object", {"symbol_name": word}, (), Shape("float"))
        for index, word in enumerate(text.split())
    ]


def alone(positions):
    return [[] if each is None else [each] for each in positions]


def run(text):
    kinds = {"copy": "copy", "fill": "fill"}
    return [Activity(kinds.get(name, "kernel"), name, 1, 2) for name in text.split()]


@pytest.mark.parametrize(
    ("listed", "launched", "owners"),
    [
        ("a b a", "a b.kd a", [0, 1, 2]),
        ("a gpu::convolution b", f"a {TRANSPOSE} fill igemm {TRANSPOSE} b", [0, 1, 1, 1, 1, 2]),
        ("gpu::gemm gpu::hip_gemm", f"{GEMM} {GEMM}", [0, 1]),
        ("gpu::gemm gpu::gemm", f"{GEMM} Cijk_SS_PostGSU4 Cijk_S {GEMM}", [0, 0, 1, 1]),
        ("gpu::convolution gpu::gemm", f"{TRANSPOSE} igemm {TRANSPOSE} {GEMM}", [0, 0, 0, 1]),
        ("gpu::gemm gpu::convolution", f"{GEMM} Im2d2Col_v2 {GEMM}", [0, 1, 1]),
        ("gpu::gemm hip::fill a", f"{GEMM} fill a", [0, 1, 2]),
        ("a hip::copy b", "a copy b", [0, 1, 2]),
        ("gpu::gemm a", f"copy {GEMM} a fill copy", [None, 0, 1, None, None]),
        ("", "copy", [None]),
    ],
)
def test_each_launch_goes_to_its_instruction(listed, launched, owners):
    assert align(program(listed), run(launched)) == alone(owners)


@pytest.mark.parametrize(
    "between", [f"{WINOGRAD} {TRANSPOSE} igemm", f"{WINOGRAD} {WINOGRAD} {WINOGRAD}"]
)
def test_launches_that_two_calls_could_claim_go_to_both(between):
    listed = program("a gpu::convolution gpu::convolution b")
    assert align(listed, run(f"a {between} b")) == [[0], [1, 2], [1, 2], [1, 2], [3]]


@pytest.mark.parametrize(
    ("launched", "cause"),
    [
        (f"a {GEMM} a", "@2 b is missing"),
        (f"a {GEMM} b", "@3 a is missing"),
        ("a b a", "@1 gpu::gemm is missing"),
        (f"a {GEMM} b a a", "a ran after the program's last kernel"),
        (f"a {GEMM} b other a", "other ran, and is not in the program"),
        ("", "@0 a is missing"),
    ],
)
def test_a_run_that_differs_is_refused_with_the_first_difference(launched, cause):
    with pytest.raises(MismatchError, match=cause):
        align(program("a gpu::gemm b a"), run(launched))


def partition(listed, upstream):
    return Partition(program(listed), frozenset(upstream))


def test_partitions_are_ordered_by_their_kernels_and_twins_by_what_they_read():
    unlike = [partition("a b", "x"), partition("c gpu::gemm", "y")]
    assert align_partitions(unlike, run(f"c {GEMM} copy a b")) == alone([2, 3, None, 0, 1])
    twins = [partition("a", "xyz"), partition("a", "x"), partition("a", "xy")]
    assert align_partitions(twins, run("a a a")) == alone([1, 2, 0])


@pytest.mark.parametrize(
    ("second", "cause"), [("a", "launch the same kernels"), ("b", "no saved program")]
)
def test_partitions_that_cannot_be_ordered_are_refused(second, cause):
    with pytest.raises(MismatchError, match=cause):
        align_partitions([partition("a", "x"), partition(second, "y")], run("a a"))
