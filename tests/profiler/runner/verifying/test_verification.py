import itertools

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.monitor.jobs import NoReferenceError, verify
from onnxtop.profiler.protocol.verdicts import Verify
from onnxtop.profiler.settings import RunSettings

WEIGHTS = np.random.default_rng(0).normal(size=(32, 32)).astype(np.float32)
ROUNDED = np.round(WEIGHTS * 30).astype(np.int8)
STEP = np.float32(1 / 30)
SIGNATURE = "g (float[16, 32] x) => (float[16, 32] y)"


@pytest.fixture
def model(tmp_path):
    numbers = itertools.count()

    def save(body, signature=SIGNATURE, external=False, **constants):
        head = '<ir_version: 9, opset_import: ["": 17, "mine": 1]>'
        proto = onnx.parser.parse_model(f"{head} {signature} {{ {body} }}")
        for name, value in constants.items():
            array = np.float32(value) if isinstance(value, float) else value
            proto.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        path = tmp_path / f"{next(numbers)}.onnx"
        onnx.save(proto, path, save_as_external_data=external)
        return str(path)

    return save


def judged(model, against=None, layers=False, **settings):
    settings = RunSettings(model=model, provider="cpu", **settings)
    return verify(Verify(settings, None, against, layers), lambda stage: None)


# The conversion clamps the factor to 65504, so every value comes out a fifth too low.
TOO_LARGE = {"factor": 8.2e4, "small": 1e-3}
SCALED = "b = Mul(a, small)  y = Mul(b, factor)"


@pytest.mark.parametrize(
    "product",
    [
        "w = DequantizeLinear(q, step)  a = MatMul(x, w)",
        """xq, scale, zero = DynamicQuantizeLinear(x)  n = MatMulInteger(xq, q, zero)
        f = Cast<to = 1>(n)  both = Mul(scale, step)  a = Mul(f, both)  t = Tanh(a)""",
    ],
)
def test_int8_that_both_sides_share_excuses_no_ruined_conversion(model, product):
    scaled = SCALED if "Tanh" not in product else SCALED.replace("(a,", "(t,")
    path = model(f"{product}  {scaled}", q=ROUNDED, step=STEP, **TOO_LARGE)
    assert judged(path).status == "passed"
    verdict = judged(path, fp16=True)
    assert (verdict.status, verdict.overflow) == ("failed", None)
    assert verdict.tolerance < 0.1


def test_a_deep_quantised_model_is_allowed_what_its_own_flips_do(model):
    layers = (
        f"""q{n}, s{n}, z{n} = DynamicQuantizeLinear(h{n})
        d{n} = DequantizeLinear(q{n}, s{n}, z{n})  m{n} = MatMul(d{n}, w)  h{n + 1} = Tanh(m{n})"""
        for n in range(8)
    )
    body = f"h0 = Add(x, shift) {' '.join(layers)} y = Neg(h8)"
    verdict = judged(*(model(body, w=WEIGHTS / 2, shift=shift) for shift in (5e-4, 0.0)))
    assert (verdict.status, verdict.precision) == ("passed", "int8")
    assert verdict.outputs[0].error > 0.02
    assert "quantises as it runs" in verdict.notes[-1]


def test_fp16_weights_excuse_nothing_but_fp16_arithmetic_does(model):
    half = WEIGHTS.astype(np.float16)
    stored = model("w = Cast<to = 1>(h)  y = MatMul(x, w)", h=half)
    computed = model("n = Cast<to = 10>(x)  p = MatMul(n, h)  y = Cast<to = 1>(p)", h=half)
    assert (judged(stored).precision, judged(computed).precision) == ("fp32", "fp16")


def test_a_quantised_model_is_judged_by_its_original(model):
    original = model("y = MatMul(x, w)", w=WEIGHTS, external=True)
    sound, shuffled = (
        model("w = DequantizeLinear(q, step)  y = MatMul(x, w)", q=q, step=STEP)
        for q in (ROUNDED, ROUNDED[::-1].copy())
    )
    assert judged(shuffled).status == "passed"
    assert judged(shuffled, original).status == "failed"
    verdict = judged(sound, original)
    assert (verdict.status, verdict.precision, verdict.against) == ("passed", "int8", original)


def test_weights_that_both_files_hold_excuse_nothing(model):
    body = "w = DequantizeLinear(q, step)  p = MatMul(x, w)  y = Mul(p, gain)"
    right, wrong = (model(body, q=ROUNDED, step=STEP, gain=gain) for gain in (1.0, 0.8))
    assert judged(wrong, right).status == "failed"


def test_both_models_get_the_same_values_whatever_their_types_and_free_sizes(model):
    original = model("y = Exp(x)", "g (float[rows, columns] x) => (float[?, ?] y)")
    half = model("y = Exp(x)", "g (float16[3, 5] x) => (float16[3, 5] y)")
    assert judged(half, original).status == "passed"


def test_a_reference_that_cannot_take_the_inputs_or_run_is_named_as_the_cause(model):
    plain = model("y = Neg(x)")
    with pytest.raises(InputError, match="takes the input 'other'"):
        judged(plain, model("y = Neg(other)", "g (float[4] other) => (float[4] y)"))
    with pytest.raises(NoReferenceError, match=r"the reference run on the CPU failed: .*Unknown"):
        judged(plain, model("y = mine.Unknown(x)"))


def test_outputs_of_types_that_numpy_lacks_and_sequences_are_compared(model):
    right, wrong = (
        model(
            """f = Cast<to = 1>(x)  d = Mul(f, gain)
            y = Cast<to = 16>(d)  s = SequenceConstruct(f, d)""",
            "g (bfloat16[1, 3] x) => (bfloat16[1, 3] y, seq(float[1, 3]) s)",
            gain=gain,
        )
        for gain in (2.0, 3.0)
    )
    details = {check.name: check.detail for check in judged(wrong, right, fill1=("x",)).outputs}
    assert details == {"s[0]": "identical"} | dict.fromkeys(
        ["y", "s[1]"], "[0, 0] is 3, expected 2"
    )


GROWS = "[up] a = MatMul({}, big)  [over] b = MatMul(a, big)  [down] {} = MatMul(b, small)"
MASKED = "keep = Greater(x, zero)  m = Where(keep, zero, mask)  s = Add(x, m)  t = Add(s, m)"
RANGE = {"big": WEIGHTS * 200, "small": WEIGHTS / 1000, "zero": 0.0, "mask": -3e38}


@pytest.mark.parametrize(
    "body",
    [
        GROWS.format("x", "y"),
        f"{MASKED}  p = Softmax(t)  {GROWS.format('p', 'y')}",
        f"""go = Equal(zero, zero)  y = If(go) <
            then_branch = a () => (float[16, 32] t) {{ {GROWS.format("x", "t")} }},
            else_branch = b () => (float[16, 32] e) {{ e = Neg(x) }}>""",
    ],
)
def test_an_overflow_inside_fails_and_is_named_though_the_cpu_computes_in_fp32(model, body):
    verdict = judged(model(body, external=True, **RANGE), fp16=True)
    assert (verdict.status, verdict.overflow) == ("failed", "over")
    assert "'over'" in verdict.line


@pytest.mark.parametrize(
    "body",
    [
        f"{MASKED}  y = Softmax(t)",
        "m = Mul(zero, x)  s = Add(m, mask)  k = Mul(s, zero)  y = Add(k, x)",
        "a = MatMul(x, big)  b = MatMul(a, big)  y = Tanh(b)",
    ],
)
def test_masks_and_overflows_that_do_no_harm_pass(model, body):
    assert judged(model(body, **RANGE), fp16=True).status == "passed"


def chain(model, spoiled=None, gain=1.1, rows=16):
    body = " ".join(
        f"[product{n}] p{n} = MatMul(h{n}, w{n})  [bias{n}] b{n} = Add(p{n}, bias)  "
        f"[relu{n}] h{n + 1} = Relu(b{n})"
        for n in range(4)
    )
    weights = {f"w{n}": WEIGHTS / 4 * np.float32(gain if n == spoiled else 1) for n in range(4)}
    signature = f"g (float[{rows}, 32] h0) => (float[{rows}, 32] h4)"
    return model(body, signature, bias=WEIGHTS[0], **weights)


def test_a_spoiled_layer_is_named_and_only_its_fusion_is_undone(model):
    verdict = judged(chain(model, spoiled=2), chain(model), layers=True)
    assert verdict.worst_layer == "product2"
    nodes = [layer.node for layer in verdict.layers]
    assert nodes == ["relu0", "relu1", "product2", "bias2", "relu2", "relu3"]
    assert verdict.layers[2].sqnr_db == pytest.approx(20, abs=0.01)


def test_tensors_too_large_to_hold_together_are_all_compared(model):
    stages = []
    settings = RunSettings(model=chain(model, rows=150_000), provider="cpu")
    verdict = verify(Verify(settings, layers=True), stages.append)
    assert {"relu0", "relu1", "relu2", "relu3"} <= {layer.node for layer in verdict.layers}
    assert "comparing layers 75%" in stages


def test_the_first_nan_is_named(model):
    verdict = judged(chain(model, spoiled=1, gain=np.nan), chain(model), layers=True)
    assert (verdict.status, verdict.first_nan) == ("failed", "product1")


def test_a_tensor_that_is_quantised_and_restored_stands_for_the_original(model):
    original = model("[first] a = Tanh(x)  [second] y = Neg(a)")
    rounded = model(
        """a = Tanh(x)  q = QuantizeLinear(a, step, zero)
        d = DequantizeLinear(q, step, zero)  y = Neg(d)""",
        step=0.5,
        zero=np.int8(0),
    )
    assert judged(rounded, original, layers=True).worst_layer == "first"
