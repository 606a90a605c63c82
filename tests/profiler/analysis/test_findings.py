import pytest
from msgspec.structs import replace

from onnxtop.profiler.analysis.findings import describe_stake, find
from onnxtop.profiler.backends.registry import provider_named
from onnxtop.profiler.frame import CpuUse, Placement, Tensor, Tracing
from onnxtop.profiler.settings import RunSettings
from tests.support import frames


def found(frame):
    return {finding.kind: finding for finding in find(frame)}


def convolutions(kernel_ms, run_ms, provider="cuda", launches=219, others=(), **fields):
    kernels = [frames.kernel("implicit_gemm", kernel_ms / launches)]
    nodes = [frames.node(f"conv{index}", "Conv", kernels=kernels) for index in range(launches)]
    return frames.frame_of([*nodes, *others], run_ms, provider, **fields)


def with_reading(**fields):
    sensors = frames.gpu_sensors()
    return convolutions(
        10, 10.5, sensors=replace(sensors, latest=replace(sensors.latest, **fields))
    )


def layout_frame(provider="cuda", symbol="nchwToNhwcKernel", **fields):
    change = frames.node("first", "Conv", kernels=[frames.kernel(symbol, 2.0)])
    return convolutions(8, 10.5, provider, others=[change], **fields)


@pytest.mark.parametrize(
    ("kernel_ms", "run_ms", "kinds"),
    [
        (0.82, 1.4, ["launch-bound"]),
        (0.82, 1.8, ["launch-bound"]),
        (0.805, 0.827, []),
        (10.6, 11.07, []),
        (10.6, 60.0, ["host-bound"]),
    ],
)
def test_an_idle_gpu(kernel_ms, run_ms, kinds):
    assert list(found(convolutions(kernel_ms, run_ms))) == kinds


def test_launch_bound_gives_its_evidence_and_needs_a_device_clock():
    evidence = found(convolutions(0.82, 1.77))["launch-bound"].evidence
    assert evidence == "It works for 820 µs of 1.770 ms, in 219 launches: 4.34 µs idle for each"
    assert found(convolutions(0.82, 1.77, "cpu")) == {}


def test_graph_capture_is_advised_where_the_provider_surely_has_it():
    def advice(provider):
        return found(convolutions(0.82, 1.77, provider))["launch-bound"].advice

    for provider in ("cuda", "rocm"):
        assert f"--provider-option {provider_named(provider).graph_capture_option}=1" in advice(
            provider
        )
    assert advice("migraphx") == "More work for each launch: --batch 8"


def test_gaps_are_not_blamed_on_launches_in_a_replay_or_on_a_shared_gpu():
    assert found(convolutions(0.82, 1.77, setup=frames.setup(graph_capture=True))) == {}
    shared = with_reading(processes=2).sensors
    assert list(found(convolutions(0.82, 1.77, sensors=shared))) == ["shared-gpu"]


def test_nodes_on_the_cpu_and_their_copies():
    finding = found(frames.cpu_nodes_frame())["cpu-nodes"]
    assert finding.headline == "1 node stays on the CPU"
    assert finding.evidence.endswith("2 copies a run, taking 300 µs")
    assert "--fixed-shapes" not in finding.advice


def test_a_large_share_on_the_cpu_is_the_one_cause_given_for_an_idle_gpu():
    def with_det(host_ms):
        det = frames.node("d", "Det", 0.0, on_cpu=True, host_ms=host_ms)
        placement = Placement("CUDA", {"Det": 1}, host_ms)
        return found(convolutions(4, 10, others=[det], placement=placement))

    assert list(with_det(2.0)) == ["launch-bound", "cpu-nodes"]
    (finding,) = with_det(6.0).values()
    assert (finding.kind, finding.headline) == (
        "cpu-fallback",
        "About 60% of a run is on the CPU, and not on the GPU",
    )
    assert finding.evidence.startswith("CUDA left 1 node (1 Det) there: 6.000 ms of host time")


def test_arithmetic_on_shapes_counts_only_when_it_costs():
    def with_gather(host_ms):
        gather = frames.shape_node("g", host_ms=host_ms)
        return found(convolutions(10, 11.5, others=[gather]))

    assert with_gather(0.01) == {}
    assert "--fixed-shapes" in with_gather(1.0)["cpu-nodes"].advice


def test_layout_changes():
    finding = found(layout_frame())["layout"]
    assert finding.headline == "20% of device time goes to layout changes"
    assert "--provider-option prefer_nhwc=1" in finding.advice
    already = RunSettings(model="m", provider_options={"prefer_nhwc": "1"})
    for frame in (layout_frame(settings=already), layout_frame("rocm", "batched_transpose_32x32")):
        assert "prefer_nhwc" not in found(frame)["layout"].advice
    assert found(layout_frame("migraphx", "mlir_transpose_dot")) == {}


def test_unfused_elementwise_work():
    finding = found(frames.gpu_frame())["elementwise"]
    assert finding.evidence == "Relu takes 1.541 ms, Add takes 1.507 ms"
    assert found(frames.fused_frame()) == {}


def with_bias_adds(provider, symbol):
    """The proportions of ResNet-50 at batch 64: 28% of the time is the bias, inside Conv."""
    conv = frames.node(
        "c", "Conv", kernels=[frames.kernel("xmma", 4.9), frames.kernel(symbol, 2.8)]
    )
    return found(frames.frame_of([conv, frames.node("r", "Relu", 2.3)], 10.4, provider))


def test_elementwise_kernels_inside_other_operators_count():
    finding = with_bias_adds("cuda", "op_generic_tensor_kernel")["elementwise"]
    assert finding.headline == "51% of device time is unfused elementwise work"
    assert finding.evidence.startswith("op_generic_tensor_kernel in Conv takes 2.800 ms, Relu")
    assert finding.trial == "--provider-option fuse_conv_bias=1 --provider-option prefer_nhwc=1"
    assert finding.at_stake_ms == pytest.approx(5.1)
    assert with_bias_adds("rocm", "OpTensorFwdBias")["elementwise"].headline.startswith("51%")
    other = with_bias_adds("cuda", "splitKreduce_kernel")["elementwise"]
    assert (other.headline[:3], other.trial) == ("23%", "--fp16")


@pytest.mark.parametrize(
    ("op_types", "keys", "is_attention"),
    [
        ("MatMul Softmax MatMul", "keys", True),
        ("FusedMatMul Div Add Cast Softmax Cast MatMul", "keys", True),
        ("Einsum Where Softmax Einsum", "keys", True),
        ("MatMul Add Softmax MatMul", "a weight", False),
        ("MatMul Add Softmax", "keys", False),
        ("MatMul Add MatMul", "keys", False),
        ("MatMul Softmax TopK MatMul", "keys", False),
        ("MultiHeadAttention MatMul", "keys", False),
    ],
)
def test_unfused_attention(op_types, keys, is_attention):
    nodes = frames.chain("a", op_types.split(), keys=keys)
    assert ("attention" in found(convolutions(9, 10, others=nodes))) == is_attention


def test_attention_is_told_block_by_block_where_it_weighs():
    def with_blocks(time_ms):
        blocks = [frames.chain(name, ["MatMul", "Softmax", "MatMul"], time_ms) for name in "ab"]
        return found(convolutions(7, 7 + 6 * time_ms, others=[*blocks[0], *blocks[1]]))

    finding = with_blocks(0.5)["attention"]
    assert finding.headline == "30% of device time is unfused attention"
    assert finding.evidence == (
        "2 blocks run as separate nodes."
        " The first is MatMul, Softmax, MatMul, and writes scores of [1, 8, 64, 64] to memory"
    )
    assert with_blocks(0.01) == {}


def test_a_graph_that_is_largely_arithmetic_on_shapes():
    def with_shapes(count, convs=219):
        nodes = [frames.shape_node(f"s{index}", host_ms=0.004) for index in range(count)]
        return found(convolutions(10, 11.5, launches=convs, others=nodes))

    (finding,) = with_shapes(281).values()  # they are not told again as nodes on the CPU
    assert finding.headline == "281 of 500 nodes only do arithmetic on shapes"
    assert (finding.trial, finding.at_stake_ms) == ("--fixed-shapes", pytest.approx(1.124))
    assert with_shapes(60) == with_shapes(10, convs=2) == {}


def test_fixed_shapes_fold_nothing_without_optimisation():
    nodes = [frames.shape_node(f"s{index}", host_ms=0.004) for index in range(281)]
    frame = convolutions(
        10, 11.5, others=nodes, settings=RunSettings(model="m", optimization="none")
    )
    assert found(frame)["shape-arithmetic"].trial == "--fixed-shapes --optimization all"


def test_work_on_short_lists_of_numbers_is_no_arithmetic_on_shapes():
    small = {"inputs": tensors((4,)), "outputs": tensors((4,))}
    nodes = [frames.node(f"n{index}", "Softsign", 0.01, **small) for index in range(100)]
    assert found(frames.frame_of(nodes, 1.0, "cpu")) == {}


def test_doubt_comes_first_and_the_rest_by_the_time_at_stake():
    changes = [frames.node("t", "Transpose", 2.0), frames.node("r", "Relu", 5.0)]
    frame = convolutions(3, 14, others=changes, sensors=frames.gpu_sensors(throttled_share=1))
    assert [(f.kind, f.at_stake_ms and round(f.at_stake_ms)) for f in frame.findings] == [
        ("throttling", None),
        ("elementwise", 5),
        ("launch-bound", 4),
        ("layout", 2),
    ]
    assert describe_stake(frame.findings[1], frame) == "up to 5.000 ms, which is 36% of a run"


def test_inflated_node_times_do_not_inflate_the_time_at_stake():
    nodes = [frames.node("a", "Add", 15.0), frames.node("c", "Conv", 15.0)]
    assert found(frames.frame_of(nodes, 10.0, "cpu"))["elementwise"].at_stake_ms == pytest.approx(5)


@pytest.mark.parametrize(
    ("processes", "kinds"), [(None, []), (0, []), (1, []), (2, ["shared-gpu"])]
)
def test_another_process(processes, kinds):
    assert list(found(with_reading(processes=processes))) == kinds


def test_throttling_counts_when_it_lasts():
    def throttled(share):
        sensors = frames.gpu_sensors(throttled_share=share, throttle_causes=("power",))
        return found(convolutions(10, 10.5, sensors=sensors))

    assert throttled(0.02) == throttled(None) == {}
    assert throttled(0.6)["throttling"].evidence.startswith("60% of the sensor's polls")


def test_an_unsettled_run():
    def drifting(drift, settled):
        return found(frames.untraced_frame(timing=frames.timing(1.0, drift=drift, settled=settled)))

    assert "8.0% faster" in drifting(-0.08, False)["unsettled"].evidence
    assert drifting(None, None) == drifting(None, False) == drifting(0.001, True) == {}


def test_a_tracer_that_cannot_detach_is_owned_up_to():
    def traced(residual):
        tracing = Tracing("cupti", residual=residual, untouched_run_ms=8)
        return found(frames.gpu_frame(tracing=tracing))

    headline = traced(0.15)["tracer-residual"].headline
    assert headline == "The tracer slows this graph by 15%: 8,000 inferences/sec without"
    assert "tracer-residual" not in traced(0.01)


def test_node_times_that_far_exceed_a_run_are_called_inflated():
    frame = frames.cpu_frame(24)
    assert "inflated-nodes" not in found(frame)
    assert "inflated-nodes" in found(frames.changed(frame, timing=frames.timing(10)))


def test_a_precision_mismatch():
    frame = frames.gpu_frame(setup=frames.setup(model_name="net_int8.onnx"))
    assert found(frame)["precision"].headline == "The heavy operators do not run in i8"


def test_nothing_is_found_before_anything_is_measured():
    assert find(frames.starting_frame()) == find(frames.untraced_frame()) == ()


def tensors(*shapes, dtype="float32"):
    return tuple(Tensor(dtype, shape) for shape in shapes)


def with_node(op_type, inputs, output, dtype="float32", **fields):
    operands = {"inputs": tensors(*inputs, dtype=dtype), "outputs": tensors(output, dtype=dtype)}
    return convolutions(10, 10.5, others=[frames.node("n", op_type, 0.0, **operands)], **fields)


@pytest.mark.parametrize(
    ("op_type", "inputs", "output", "dtype", "is_empty_work"),
    [
        ("FusedConv", [(0, 3, 8, 8), (4, 3, 1, 1)], (0, 4, 8, 8), "float32", True),
        ("MatMul", [(4, 0), (0, 8)], (4, 8), "float32", True),
        ("MatMulNBits", [(1, 0, 32)], (1, 0, 8), "float16", True),
        ("Gather", [(100, 8), (1, 0)], (1, 0, 8), "uint8", True),
        ("MatMul", [(4, 8), (8, 8)], (4, 8), "float32", False),
        ("Concat", [(1, 0, 8), (1, 4, 8)], (1, 4, 8), "float32", False),
        ("Transpose", [(1, 0, 8)], (8, 0, 1), "float32", False),
        ("GroupQueryAttention", [(1, 4, 8), (1, 2, 0, 4)], (1, 4, 8), "float32", False),
        ("Gather", [(2, 1, 0, 8), ()], (1, 0, 8), "float32", False),
        ("Gather", [(4,), (0,)], (0,), "int64", False),
    ],
)
def test_work_on_empty_tensors(op_type, inputs, output, dtype, is_empty_work):
    assert ("empty-work" in found(with_node(op_type, inputs, output, dtype))) == is_empty_work


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({}, "Real data: --inputs FILE.npz"),
        ({"inputs": "real.npz"}, "Data that gives these nodes work"),
        ({"dim_params": {"length": 0}}, "Sizes above 0 for the inputs"),
    ],
)
def test_the_cure_for_empty_work_depends_on_its_cause(fields, advice):
    frame = with_node("Gemm", [(0, 8)], (0, 4), settings=RunSettings(model="m", **fields))
    finding = found(frame)["empty-work"]
    assert finding.evidence == "The inputs left no work for 1 Gemm. The first, n, ran on [0, 4]"
    assert finding.advice == advice


def test_lost_cpu_time_counts_from_a_tenth_and_names_its_cause():
    def losing(*use):
        return found(frames.untraced_frame(timing=frames.timing(1.0, cpu=CpuUse(*use))))

    assert losing(4, 0.04, 0.04) == {}
    shared, limited = losing(3, 0.25, 0)["shared-cpu"], losing(2, 0.1, 0.65)["shared-cpu"]
    assert shared.headline == "Other processes took 25% of the runner's CPU time"
    assert shared.evidence == "Its threads were ready to use 4.0 cores, and got 3.0"
    assert limited.headline == "A CPU quota withheld 65% of the runner's CPU time"
    assert limited.advice.endswith("--threads 2")
