import os
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.formats.report.dialect import percent_of_instructions, percent_of_run
from onnxtop.profiler.formats.report.writing import build_report, write_report
from onnxtop.profiler.frame import Finding, Input, Placement, Tensor, Timing, Tracing
from onnxtop.profiler.settings import RunSettings
from tests.profiler.analysis.load_frames import loaded_frame
from tests.support import frames
from tests.support.reports import only_report

TRAP = "Rate: 1/sec Total time: 2ms\nRate: 3\x1b[2J"


def small_frame(**fields):
    x, y = Tensor("float16", (2, 3, 4), "x"), Tensor("float16", (2, 3, 4), "y")
    scalar, indices = Tensor("float32", (), "k"), Tensor("int64", (2, 1), "i")
    instructions = [
        frames.node("a", "Relu", 0.000095, inputs=(x,), outputs=(y,)),
        frames.node(
            "b", "TopK", 1.5, inputs=(y, scalar), outputs=(scalar, indices), attributes={"p": "[1]"}
        ),
        frames.node("c", "Relu", 0.549905, inputs=(y,), outputs=(x,)),
    ]
    timing = Timing(2.0, 1000.0, 100, 1.9, 3.1234567, 2.1, 2.01, 2.2, 2.3, 2.9, empty_run_ms=0.01)
    return frames.frame_of(instructions, 2.0, "cpu", 2, timing=timing, **fields)


def trapped_frame(name):
    return frames.frame_of(
        [frames.node(name, name, 1.0, inputs=(Tensor(name, (1,), name),), attributes={name: name})],
        2.5,
        batch=4,
        settings=RunSettings(model=name, fill0=(name,)),
        setup=frames.setup(model_name=name, notes=(name,), inputs=(Input(name, "bool", (), name),)),
        findings=(Finding(name, name, name, name),),
    )


def shell(script, text=""):
    done = subprocess.run(
        ["bash", "-c", script], input=text.encode(), capture_output=True, check=True
    )
    return os.fsdecode(done.stdout)


def test_the_dialect_to_the_letter():
    assert write_report(small_frame()).startswith("""\
@0 = Relu(x) -> half_type, {2, 3, 4}, {12, 4, 1} # a: 9.5e-05ms, 1%
@1 = TopK[p={1}](@0,k) -> [float_type, {1}, {0}, int64_type, {2, 1}, {1, 1}] # b: 1.5ms, 74%
@2 = Relu(@0) -> half_type, {2, 3, 4}, {12, 4, 1} # c: 0.549905ms, 27%

Summary:
TopK: 1.5ms / 1 = 1.5ms, 74%
Relu: 0.55ms / 2 = 0.275ms, 27%

Batch size: 2
Rate: 1000 inferences/sec
Total time: 2ms (Min: 1.9ms, Max: 3.12346ms, Mean: 2.1ms, Median: 2.01ms)
Percentiles (90%, 95%, 99%): (2.2ms, 2.3ms, 2.9ms)
Total instructions time: 2.05ms
Overhead time: 0.01ms, -0.05ms
Overhead: 1%, -2%

Measured by onnxtop at 2026-09-21 14:13:20 UTC
""")


def test_rounding():
    assert [percent_of_run(ms, 200) for ms in (1, 5, -1, -5, 0.9)] == [1, 3, -1, -3, 0]
    assert f"{percent_of_run(-0.1, 200):g}" == "-0"
    assert percent_of_instructions(0.1 + 0.2, 0.3) == 100
    assert percent_of_instructions(0, 0) == 0


def test_the_summary_goes_down_by_time_then_count_then_name():
    times = [("A", 1.0), ("B", 1.0), ("C", 0.5), ("C", 0.5), ("D", 0.1), ("E", 2.0)]
    nodes = [frames.node(str(index), op, ms) for index, (op, ms) in enumerate(times)]
    assert [line.name for line in build_report(frames.frame_of(nodes, 6.0)).summary] == [*"ECBAD"]


def test_detailed_groups():
    assert [line.name for line in build_report(small_frame(), detailed=True).summary] == [
        "TopK<tuple_type(2x3x4, 1)>",
        "Relu<half_type(2x3x4)>",
    ]


def test_a_fused_run_lists_each_launch_with_its_library():
    text = write_report(frames.fused_frame())
    assert text.startswith(
        "@0 = gpu::code_object[symbol_name=mlir_convolution_add_relu,global=100352,local=256,"
        "library=MLIR,] -> n/a: 0.21ms, 6%\n"
    )
    assert "\ngpu::code_object::mlir_convolution_add_relu: 3.36ms / 16 = 0.21ms, 82%\n" in text
    assert "\nLibraries: 81% MLIR, 15% MIGraphX, 2.9% hipBLASLt\n" in text


@pytest.mark.parametrize(
    ("build", "lines"),
    [
        (
            frames.gpu_frame,
            [
                "Provider: CUDA, ONNX Runtime 1.30.0",
                "Device: GPU 0, NVIDIA H100 80GB HBM3, 0000:18:00.0",
                "Input: input, float32 [64, 3, 224, 224], random in [-1, 1)",
                "Instructions: device time, from 12 traced runs of 161 launches",
                "Tracer: cupti, share of wall time 1.9%",
                "Power: 569.0 W mean, cap 700 W, from nvml",
                "Energy: 98.4 mJ per inference, from the counter",
                "Precision: f32 convolutions and matrix products run as TF32",
                "Finding: 29% of device time is unfused elementwise work",
                "Command: onnxtop perf /models/resnet50.onnx --batch 64",
            ],
        ),
        (
            frames.cpu_frame,
            [
                "Instructions: host time, from 12 traced runs",
                "Power: n/a (the host has no power sensor)",
            ],
        ),
        (frames.cpu_frame, ["Runs: 128, host time, untraced"]),
        (
            lambda: frames.cpu_frame(
                timing=frames.timing(24, runs=19),
                profile=frames.profile(frames.resnet(20), "host", traced_runs=1),
            ),
            [
                "Runs: 19, host time, untraced; too few runs for p95, p99",
                "Instructions: host time, from 1 traced run; so few can mislead",
            ],
        ),
        (frames.cpu_nodes_frame, ["On the CPU: 1 node with no device time (1 Det)"]),
        (
            lambda: frames.untraced_frame(placement=Placement("CUDA", {"Det": 2}, 0.1)),
            ["On the CPU: 2 nodes (2 Det)"],
        ),
        (
            lambda: frames.gpu_frame(tracing=Tracing("cupti", lost_runs=2)),
            ["Tracer: cupti, outside the timed runs; 2 runs dropped for lost records"],
        ),
        (
            frames.untraced_frame,
            ["Overhead time: 0.012ms, n/a", "Instructions: n/a (tracing is off (--tracer none))"],
        ),
        (
            frames.failed_frame,
            ["Rate: 5781.39 inferences/sec", "Failure: the runner was killed by SIGSEGV"],
        ),
        (frames.starting_frame, ["Runs: n/a (no run has finished)"]),
    ],
)
def test_our_own_section(build, lines):
    text = write_report(build())
    assert set(lines) <= set(text.splitlines())
    assert text.isascii()
    assert only_report(text).details == build_report(build()).details


def test_what_was_not_measured_has_no_line_for_a_script_to_find():
    assert not re.search("Summary|Total instructions", write_report(frames.untraced_frame()))
    assert not re.search("Rate|Total time", write_report(frames.starting_frame()))


@pytest.mark.parametrize("name", ["plain", TRAP])
@pytest.mark.parametrize(
    ("script", "output"),
    [
        ("grep 'Total time' | awk '{print $3}' | sed 's/ms//g'", "2.5"),
        ("grep Rate | awk '{print $2}' | sed 's#/sec##g'", "1600"),
        ("grep 'Rate: ' | awk -F '[ /]' '{print $2}'", "1600"),
        (r"grep -oE 'Total time:\s*[0-9]+\.?[0-9]*\s*ms'", "Total time: 2.5ms"),
    ],
)
def test_the_scripts_that_teams_use_read_it_unchanged(name, script, output):
    assert shell(script, write_report(trapped_frame(name), detailed=True)) == output + "\n"


@given(
    st.lists(st.sampled_from(["Rate", "Total", " time", "\n", "\x1b", ": ", "\u2028"]) | st.text())
)
def test_no_name_adds_a_line_or_a_word_that_scripts_look_for(pieces):
    text = write_report(trapped_frame("x" + "".join(pieces)), detailed=True)
    assert (text.count("Rate"), text.count("Total time")) == (1, 1)
    assert text.replace("\n", "").isprintable()
    assert text.count("\n") == write_report(trapped_frame("x")).count("\n")


@pytest.mark.parametrize("path", ["Rate.onnx", "my Total time's $(x).onnx", TRAP, "a\udcff\\b'"])
def test_the_command_repeats_the_run_whatever_the_path(path):
    text = write_report(small_frame(settings=RunSettings(model=path)))
    command = text.rpartition("\nCommand: ")[2]
    assert shell(f"onnxtop() {{ printf '%s|' \"$@\"; }}; {command}") == f"perf|{path}|"


def test_a_wait_for_a_turn_is_in_the_total_time_and_not_in_the_overhead():
    prompt, queued = (build_report(loaded_frame(waiting_ms=ms)) for ms in (0, 40))
    assert queued.total_time_ms == prompt.total_time_ms + 40
    assert queued.overhead_ms == prompt.overhead_ms
    assert queued.overhead_percent == prompt.overhead_percent
