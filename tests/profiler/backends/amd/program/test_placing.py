from pathlib import Path

import onnx
import pytest

from onnxtop.profiler.backends.amd.program.tasks import tasks_of
from onnxtop.profiler.model.source.resolving import resolve
from tests.profiler.backends.amd.program import mnist
from tests.profiler.backends.amd.program.placed import Subject
from tests.profiler.backends.amd.program.saved import Saved
from tests.profiler.backends.amd.program.synthetic import Rules
from tests.support import graphs

ZOO = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
DEFAULT, LIBRARIES, UNMERGED = Rules(), Rules(mlir=False, seed=1), Rules(merges=False, seed=2)


@pytest.fixture
def subject(tmp_path):
    return lambda model, **weights: Subject(graphs.write(tmp_path, model, **weights))


@pytest.mark.parametrize("debug_symbols", [True, False])
def test_all_five_kernels_of_mnist_get_their_nodes(subject, debug_symbols):
    model, program = subject(mnist.model()), mnist.saved().program(debug_symbols)
    assert model.nodes(program) == mnist.NODES
    assert {each.is_inferred for each in model.placements(program)} == {not debug_symbols}


def tally(model, rules):
    """How many heavy tasks are placed, of how many, and likewise the others. None may be wrong."""
    saved = model.compiled(rules)
    placed = {True: [], False: []}
    found = model.nodes(saved.program(debug_symbols=False))
    for task, nodes in zip(tasks_of(saved.program()), found, strict=True):
        assert set(nodes) <= set(task.instruction.debug_symbols), task.instruction
        placed[bool(task.products)].append(bool(nodes))
    return [(sum(placed[is_heavy]), len(placed[is_heavy])) for is_heavy in (True, False)]


@pytest.mark.parametrize(
    ("sample", "rules", "heavy", "others"),
    [
        ("resnet50", DEFAULT, (50, 50), (19, 23)),  # the model has no node for four `concat`
        ("resnet50", LIBRARIES, (50, 50), (51, 55)),
        ("resnet50", UNMERGED, (54, 54), (19, 19)),
        ("bert-base", DEFAULT, (61, 61), (31, 31)),
        ("bert-base", LIBRARIES, (73, 73), (68, 68)),
        ("bert-base", UNMERGED, (49, 85), (31, 31)),  # Q, K and V are triplets
    ],
)
def test_the_share_placed_of_a_synthetic_program(sample, rules, heavy, others):
    model = Subject(resolve(f"sample:{sample}", lambda *_: None), batch=2)
    assert tally(model, rules) == [heavy, others]


@pytest.mark.parametrize("name", ["densenet121", "inception_v1", "inception_v2", "shufflenet"])
def test_no_node_is_wrong_in_a_synthetic_program_of_a_model_with_branches(name):
    model = Subject(ZOO / f"light_{name}.onnx")
    for number, step in enumerate(model.graph.steps):
        step.node.name = f"node {number}"
    for rules in (DEFAULT, LIBRARIES):
        (placed, heavy), _ = tally(model, rules)
        assert placed > heavy * 0.6


TWINS = """(float[4, 8] x) => (float[4, 8] y) {
    [left] a = MatMul(x, v)  [right] b = MatMul(x, w)  [product] y = Mul(a, b)
}"""


def twins_program(first=(), second=()):
    saved = Saved()
    x = saved.parameter("x", [4, 8])
    a, b = (
        saved.kernel("mlir_dot", [x, saved.literal([8, 8])], [4, 8], n) for n in (first, second)
    )
    saved.kernel("mul_kernel", [a, b], [4, 8])
    return saved.program()


def test_twins_stay_without_nodes_but_their_work_is_known(subject):
    model = subject(TWINS, v=(8, 8), w=(8, 8))
    assert model.nodes(twins_program()) == [[], [], []]
    assert [part.product.flops for part in model.placements(twins_program())[0].alike] == [512]


def test_debug_symbols_tell_twins_apart_and_lead_on_to_what_has_none(subject):
    model, program = subject(TWINS, v=(8, 8), w=(8, 8)), twins_program(["right"], ["left", "w"])
    assert model.nodes(program) == [["right"], ["left"], ["product"]]
    assert [each.is_inferred for each in model.placements(program)] == [False, False, True]


CHAIN = """(float[4, 8] x) => (float[4, 8] y) {
    [first] a = MatMul(x, v)  [relu] b = Relu(a)  [second] c = MatMul(b, w)  [tanh] y = Tanh(c)
}"""


def chain_program(*kernels, start="x"):
    """Each kernel is a symbol, the sizes of its weights if any, and its debug symbols."""
    saved = Saved()
    x = saved.parameter(start, [4, 8])
    for symbol, weights, *nodes in kernels:
        x = saved.kernel(symbol, [x, saved.literal(weights)] if weights else [x], [4, 8], nodes)
    return saved.program()


@pytest.mark.parametrize(
    ("kernels", "nodes"),
    [
        ([("mlir_dot_relu", [8, 8]), ("mlir_dot_tanh", [8, 8])], ["first relu", "second tanh"]),
        ([("mlir_dot_relu_dot", [8, 8]), ("tanh_kernel", None)], ["first relu second", "tanh"]),
        (
            [("mlir_dot", [8, 8]), ("contiguous_kernel", None), ("relu_kernel", None)],
            ["first", "", "relu"],
        ),
        ([("mlir_dot_tanh", [8, 8])], ["first"]),
        ([("mlir_convolution_relu", [8, 8])], [""]),
        ([("mlir_dot_relu", [8, 7])], [""]),
        ([("mlir_dot", [8, 8]), ("abs_kernel", None), ("relu_kernel", None)], ["first", "", ""]),
        # One more product than the model has: any of them may be the stranger.
        ([("mlir_dot", [8, 8])] * 3, ["", "", ""]),
        # Debug symbols spread to a neighbour.
        (
            [
                ("mlir_dot", [8, 8], "first", "relu", "second"),
                ("relu_kernel", None, "relu", "tanh"),
            ],
            ["first", "relu"],
        ),
    ],
)
def test_a_task_gets_only_what_its_name_and_sizes_bear_out(subject, kernels, nodes):
    found = subject(CHAIN, v=(8, 8), w=(8, 8)).nodes(chain_program(*kernels))
    assert [" ".join(each) for each in found] == nodes


def test_a_partition_starts_where_its_input_is_made(subject):
    model, kernel = subject(CHAIN, v=(8, 8), w=(8, 8)), ("mlir_dot_tanh", [8, 8])
    assert model.nodes(chain_program(kernel, start="b")) == [["second", "tanh"]]
    assert model.nodes(chain_program(kernel, start="a name that the model lacks")) == [[]]


def test_towers_of_the_same_sizes_are_told_by_their_inputs(subject):
    text = TWINS.replace("[4, 8] x", "[4, 8] x, float[4, 8] z").replace("(x, w)", "(z, w)")
    program = chain_program(("mlir_dot", [8, 8]), start="z")
    assert subject(text, v=(8, 8), w=(8, 8)).nodes(program) == [["right"]]


def test_a_node_with_several_products_may_have_several_tasks(subject):
    model = subject(
        """(float[1, 6, 8] x) => (float[1, 6, 8] y) {
            [attend] y = com.microsoft.Attention<num_heads = 2>(x, w, b)
        }""",
        w=(8, 24),
        b=(24,),
    )
    saved = Saved()
    x = saved.parameter("x", [1, 6, 8])
    x = saved.call("gpu::gemm", [x, saved.literal([8, 24])], [1, 6, 24])
    saved.kernel("mlir_slice_dot_mul_softmax_dot", [x], [1, 2, 6, 4])
    assert model.nodes(saved.program()) == [["attend"], ["attend"]]
    flops = [[p.product.flops for p in each.alike] for each in model.placements(saved.program())]
    assert flops == [[2 * 6 * 8 * 24], [2 * 2 * 6 * 6 * 4] * 2]


SQUARES = """(float[4, 8] x) => (float[4, 8] y, float[4, 8] z) {
    [bias] a = Add(x, b)  [square] y = Mul(a, a)  [odd] c = Softplus(a)  [gate] z = Mul(c, a)
}"""
COPIES = """(float[2, 8] x) => (float[2, 8] y, float[2, 8] z) {
    [one] y = Abs(x)  [other] z = Abs(x)
}"""
CAST = "(float[4, 8] x) => (int32[4, 8] y) { [cast] y = Cast<to = 6>(x) }"
SCALED = """(float[4, 8] x) => (float[4, 8] y) {
    [dot] a = MatMul(x, w)  [bias] c = Add(a, b)  [scale] y = Mul(c, b)
}"""


@pytest.mark.parametrize(
    ("model", "kernels", "nodes"),
    [
        (SQUARES, [("add_kernel", [8]), ("mul_kernel", None)], ["bias", "square"]),
        # Past a word that nothing explains, in the same task or in the one before.
        (SQUARES, [("add_kernel", [8]), ("exp_log_mul_kernel", None)], ["bias", ""]),
        (SQUARES, [("add_exp_log_kernel", [8]), ("mul_kernel", None)], ["bias", ""]),
        (COPIES, [("abs_kernel", None)], [""]),  # their sizes add up, but they are not merged
        (CAST, [("convert_kernel", None)], [""]),
        # A scale after a bias may have been folded into either task.
        (SCALED, [("mlir_dot", [8, 8]), ("add_mul_kernel", [8])], ["dot", "bias scale"]),
        (
            SCALED,
            [("mlir_dot", [8, 8]), ("add_kernel", [8]), ("mul_kernel", [8])],
            ["dot", "bias", ""],
        ),
    ],
)
def test_an_elementwise_node_in_doubt_is_left_out(subject, model, kernels, nodes):
    found = subject(model, w=(8, 8), b=(8,)).nodes(chain_program(*kernels))
    assert [" ".join(each) for each in found] == nodes
