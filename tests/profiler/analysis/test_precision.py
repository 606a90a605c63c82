import pytest

from onnxtop.profiler.analysis.precision import audit
from onnxtop.profiler.settings import RunSettings
from tests.support import frames


def audited(name, compute_type, **flags):
    return audit(
        frames.frame_of(
            frames.resnet(1.0, blocks=2, compute_type=compute_type),
            1.0,
            setup=frames.setup(model_name=name),
            settings=RunSettings(model=name, **flags),
        )
    )


def test_shares_of_time_and_of_flops():
    nodes = [
        frames.node("a", "MatMulInteger", 1.0, flops=900.0, compute_type="i8"),
        frames.node("b", "MatMul", 2.0, flops=100.0, compute_type="f32"),
        frames.node("c", "Gather", 1.0),
    ]
    found = audit(frames.frame_of(nodes, 4.0))
    assert found.time_shares == {"f32": 0.5, "i8": 0.25, "other": 0.25}
    assert found.flop_shares == {"i8": 0.9, "f32": 0.1}


@pytest.mark.parametrize(("uncounted_ms", "shares"), [(0.5, {"f32": 1.0}), (9.0, {})])
def test_the_audit_goes_by_time_where_most_products_are_uncounted(uncounted_ms, shares):
    nodes = [
        frames.node("a", "MatMulInteger", uncounted_ms, compute_type="i8"),
        frames.node("b", "MatMul", 1.0, flops=100.0, compute_type="f32"),
    ]
    found = audit(frames.frame_of(nodes, 10.0, setup=frames.setup(model_name="net_int8.onnx")))
    assert (found.flop_shares, bool(found.warnings)) == (shares, bool(shares))


@pytest.mark.parametrize(
    ("name", "compute_type", "flags", "source"),
    [
        ("resnet50_int8.onnx", "f32", {}, "the file name says int8"),
        ("Resnet50FP16.onnx", "bf16", {}, "the file name says fp16"),
        ("mobilenetInt8.onnx", "f32", {}, "the file name says int8"),
        ("model_qint8_avx512.onnx", "f32", {}, "the file name says int8"),
        ("net.onnx", "f32", {"fp16": True}, "--fp16 was given"),
        ("net.onnx", "f16", {"fp16": True, "int8": True}, "--int8 was given"),
        ("net_bf16.onnx", "bf16", {}, None),
        ("net_fp16.onnx", "i8", {"int8": True}, None),
        ("int8/net.onnx", "f32", {}, None),
        ("footprint8_f160.onnx", "f32", {}, None),
    ],
)
def test_a_broken_promise_is_warned_of(name, compute_type, flags, source):
    rest = f"but the arithmetic of convolutions and matrix products is 100% {compute_type}"
    assert audited(name, compute_type, **flags).warnings == (
        (f"{source}, {rest}",) if source else ()
    )


def test_tf32_is_told_only_where_fp32_does_the_work():
    assert (audited("net", "f32").tf32, audited("net", "f16").tf32) == (True, False)


def test_a_fused_run_goes_by_the_graph_and_claims_nothing_about_time():
    setup = frames.setup("migraphx", model_name="x_int8.onnx", flops_by_type={"f16": 3, "i8": 1})
    found = audit(frames.fused_frame(setup=setup))
    assert (found.time_shares, found.flop_shares) == ({}, {"f16": 0.75, "i8": 0.25})
    assert found.warnings[0].endswith("is 75% f16, 25% i8")


def test_no_audit_without_types():
    assert audit(frames.untraced_frame()) is audit(frames.starting_frame()) is None
