"""Every flag that a finding advises is one that the run would accept, and does not have yet."""

import ast
import itertools
import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from onnxtop.profiler.activity import HOST_TO_DEVICE
from onnxtop.profiler.analysis import findings
from onnxtop.profiler.backends.registry import PROVIDER_NAMES, provider_named
from onnxtop.profiler.formats.flags import read_flags
from onnxtop.profiler.frame import CpuUse, Input, Load, Placement, Program, Tensor, Tracing
from onnxtop.profiler.settings import OPTIONS
from onnxtop.tui.commands.parser import build_parser
from tests.profiler.analysis.load_frames import mix_frame
from tests.support import frames

SOURCES = {
    path.name: ast.parse(path.read_text()) for path in Path(findings.__file__).parent.glob("*.py")
}
FLAG = re.compile(r"--[a-z][\w-]*")
FIELDS = {option.flag: field for field, option in OPTIONS.items()}
CAPTURE = re.compile("enable_(cuda|hip)_graph")


def troubled(provider, run_ms=3.0, others=(), timing=None, **setup):
    """A run with as many things wrong as can be at once."""
    nodes = [
        frames.node(
            "a",
            "Conv",
            kernels=[frames.kernel("nchwToNhwc", 0.4)],
            flops=1e6,
            compute_type="f32",
        ),
        frames.node("b", "Relu", 0.4),
        frames.node("c", "Gemm", 0.0, outputs=(Tensor("float32", (0, 4)),)),
        frames.shape_node("d", host_ms=9.0),
        *others,
    ]
    made = frames.setup(provider, model_name="net_fp16.onnx", flops_by_type={"f32": 1e6})
    return frames.frame_of(
        nodes,
        run_ms,
        provider,
        profile=frames.profile(nodes, "host" if provider == "cpu" else "device", launches=100),
        setup=replace(
            made, visible_devices=(made.device, replace(made.device, ordinal=1)), **setup
        ),
        timing=timing or frames.timing(run_ms, drift=0.1, settled=False, cpu=CpuUse(2, 0, 0.5)),
        tracing=Tracing("tracer", residual=0.2, untouched_run_ms=1),
        sensors=frames.gpu_sensors(throttled_share=0.5),
    )


def troubled_runs(provider, **setup):
    yield from (troubled(provider, run_ms, **setup) for run_ms in (0.1, 3.0, 100.0))
    frame = troubled(provider, **setup)
    shared = replace(frame.sensors, latest=replace(frame.sensors.latest, processes=2))
    yield frames.changed(frame, sensors=shared)
    for utilisation in ({"bandwidth_percent": 90}, {"sm_percent": 1}, {"tensor_percent": 0}):
        sensors = frames.gpu_sensors(utilisation=utilisation)
        yield frames.changed(troubled(provider, 0.8, **setup), sensors=sensors)
    shapes = [frames.shape_node(f"s{index}", host_ms=0.01) for index in range(50)]
    attention = frames.chain("attention", ["MatMul", "Softmax", "MatMul"])
    bias = frames.node("e", "Conv", kernels=[frames.kernel("op_generic_tensor_kernel", 1.0)])
    yield troubled(provider, others=[*shapes, *attention, bias], **setup)
    late = Load(1, 900.0, 50, achieved_rate=300.0, running_ms=2.0, sender_ms=1.0)
    yield frames.changed(frame, load=late, phases=mix_frame(penalty_ms=9.0).phases)
    copies = [frames.node("f", "Relu", kernels=[frames.kernel(HOST_TO_DEVICE, 2.0, kind="copy")])]
    wasteful = {"replaced_sessions": 99, "build_ms": 900, "gpu_idle_share": 0.7, "cores": 1.0}
    program = Program(100, 1, 0.3, call_ms=300, sessions=100, traced_share=1, **wasteful)
    yield frames.changed(troubled(provider, others=copies, **setup), program=program)
    yield frames.changed(frame, placement=Placement(provider, {"Det": 1}, 2.0))


def advice_of(frame, **fields):
    frame = frames.changed(frame, settings=frame.settings.changed(**fields))
    return " ".join(finding.advice for finding in frame.findings)


def following(advice, settings):
    """For each run option in the advice: its flag, and the settings once it is added."""
    for flag, word in re.findall(rf"({FLAG.pattern})(?: (?!--)([\w.=]*\w))?", advice):
        if field := FIELDS.get(flag):
            is_switch = isinstance(getattr(settings, field), bool)
            parsed = build_parser("perf").parse_args(["m", flag, *[word] * (not is_switch)])
            value = OPTIONS[field].syntax.read(flag, getattr(parsed, field))
            if isinstance(value, dict):
                value = getattr(settings, field) | value
            yield flag, settings.changed(**{field: value})


def test_no_finding_spells_a_flag_itself():
    spelt = [
        (name, node.value)
        for name, tree in SOURCES.items()
        for node in ast.walk(tree)
        if name != "advice.py" and isinstance(node, ast.Constant) and "--" in str(node.value)
    ]
    assert spelt == []


def test_the_troubled_runs_bring_out_every_finding():
    """A new finding must be added to them, and so comes under the tests below."""
    written = {
        ast.literal_eval(node.args[0])
        for tree in SOURCES.values()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("Finding")
    }
    runs = itertools.chain(*map(troubled_runs, PROVIDER_NAMES))
    assert {finding.kind for frame in runs for finding in frame.findings} == written


@pytest.mark.parametrize("provider", PROVIDER_NAMES)
def test_all_advice_is_accepted_and_changes_the_run_even_once_it_is_followed(provider):
    known = set(FLAG.findall(build_parser("perf").format_help()))
    for frame in troubled_runs(provider):
        first = frame.settings.changed(provider=provider)
        starts = [first, *(changed for _, changed in following(advice_of(frame), first))]
        starts += [first.changed(bf16=True)] * ("bf16" in provider_named(provider).features)
        for settings in starts:
            setup = replace(frame.setup, device=frame.setup.visible_devices[settings.device])
            advice = advice_of(replace(frame, settings=settings, setup=setup, batch=settings.batch))
            assert set(FLAG.findall(advice)) <= known
            for flag, changed in following(advice, settings):
                assert changed != settings, flag
                provider_named(changed.provider)(changed).refuse_ignored_settings()


@pytest.mark.parametrize("provider", PROVIDER_NAMES)
def test_a_trial_is_the_advice_and_can_run_as_it_stands(provider):
    trials = [(f, run) for run in troubled_runs(provider) for f in run.findings if f.trial]
    assert trials
    for finding, run in trials:
        assert finding.trial in finding.advice
        tried = run.settings.extended(**read_flags(finding.trial.split()))
        assert tried != run.settings
        assert not tried.paths()


@pytest.mark.parametrize(
    ("flag", "setup"),
    [
        ("--batch", {"batch_is_free": False}),
        ("--batch", {"batch_is_free": None}),
        ("--fp16", {"model_path": "/models/net.ort"}),
        ("--fixed-shapes", {"dims": {}}),
        ("--inputs", {"inputs": ()}),
        ("_graph", {"inputs": (Input("text", "string", (1,), "words"),)}),
    ],
)
def test_what_the_model_would_refuse_is_not_advised(flag, setup):
    def is_advised(**setup):
        runs = (frame for name in PROVIDER_NAMES for frame in troubled_runs(name, **setup))
        return any(flag in advice_of(frame) for frame in runs if not frame.setup.fused)

    assert (is_advised(), is_advised(**setup)) == (True, False)


@pytest.mark.parametrize("operator", ["If", "Loop", "NonZero", "MemcpyToHost", "SequenceAt"])
def test_a_graph_that_needs_the_host_is_not_to_be_captured(operator):
    assert not CAPTURE.search(advice_of(troubled("cuda", others=[frames.node("e", operator, 0.0)])))


def test_capture_is_advised_with_what_it_needs_and_not_against_other_flags():
    frame = troubled("cuda", others=[frames.node("e", "MemcpyFromHost", 0.0)])
    assert "--fixed-shapes --provider-option enable_cuda_graph=1" in advice_of(frame)
    assert not CAPTURE.search(advice_of(frame, fixed_shapes=True))
    assert not CAPTURE.search(advice_of(frame, offload_copy=True))


def test_a_provider_that_auto_has_passed_over_is_not_advised():
    assert "--provider migraphx" in advice_of(troubled("rocm"), provider="rocm")
    assert "--provider migraphx" not in advice_of(troubled("rocm"), provider="auto")


def test_optimisations_that_were_held_back_are_advised_first():
    assert "--optimization all" in advice_of(troubled("cuda"), optimization="basic")
    assert "--optimization" not in advice_of(troubled("cuda"))


def test_a_provider_with_no_special_description_gets_the_general_advice():
    frame = troubled("cuda")
    for name in ("tensorrt", "openvino"):
        advice = advice_of(replace(frame, setup=replace(frame.setup, provider=name)), provider=name)
        assert ("--batch 8" in advice, "--provider-option" in advice) == (True, False)


def test_a_longer_run_is_longer_than_this_one():
    timing = frames.timing(100.0, runs=600, drift=0.1, settled=False)
    assert set(re.findall(r"--duration (\d+)", advice_of(troubled("cpu", timing=timing)))) == {
        "120"
    }
