"""Frames for tests. Their figures are made up, in the proportions of real runs.

`gpu_frame()`, `launch_bound_frame()`, `fused_frame()`, `cpu_frame()` and `large_frame(count)` are
whole frames, findings included. Change one with `changed(frame, timing=timing(2.0))`.
"""

import math
import random

from msgspec.structs import replace

from onnxtop.profiler.analysis.findings import find
from onnxtop.profiler.formats.report.frames import frame_of_report
from onnxtop.profiler.formats.report.parsing import parse_reports
from onnxtop.profiler.formats.report.writing import write_report
from onnxtop.profiler.frame import (
    Device,
    Failure,
    Frame,
    Input,
    Instruction,
    Kernel,
    Node,
    Profile,
    Reading,
    Sensors,
    Setup,
    Span,
    Status,
    Tensor,
    Timing,
    Tracing,
)
from onnxtop.profiler.settings import RunSettings

TAKEN_AT = 1_790_000_000.0
TRACED_RUNS = 12
H100 = Device("nvidia", "NVIDIA H100 80GB HBM3", 0, "0000:18:00.0")
MI300X = Device("amd", "AMD Instinct MI300X", 0, "0000:c1:00.0")
HOST = Device("cpu", "AMD EPYC 9654")

_PROVIDERS = {
    "cuda": ("CUDA", H100, "cupti"),
    "migraphx": ("MIGraphX", MI300X, "rocprofiler-sdk"),
    "rocm": ("ROCm", MI300X, "roctracer"),
    "cpu": ("CPU", HOST, "nodes"),
}
_DTYPES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16", "i8": "int8"}


def wobble(value, count, spread=0.01, seed=0):
    """`count` values within `spread` of `value`, always the same ones."""
    generator = random.Random(seed)
    return tuple(round(value * (1 + generator.uniform(-spread, spread)), 9) for _ in range(count))


def timing(total_ms, batch=1, *, spread=0.005, seed=0, **fields):
    samples = wobble(total_ms, 128, spread, seed)
    ordered = sorted(samples)
    whole = Timing(
        total_ms=total_ms,
        rate=batch * 1000 / total_ms,
        runs=len(samples),
        min_ms=ordered[0],
        max_ms=ordered[-1],
        mean_ms=sum(samples) / len(samples),
        median_ms=(ordered[63] + ordered[64]) / 2,
        p90_ms=ordered[114],
        p95_ms=ordered[120],
        p99_ms=ordered[125],
        samples_ms=samples,
        drift=0.001,
        settled=True,
        empty_run_ms=0.012,
    )
    return replace(whole, **fields)


def kernel(symbol, time_ms, *, name=None, kind="kernel", calls=1.0, library=None):
    launch = {"grid": (392, 1, 1), "block": (256, 1, 1)} if kind == "kernel" else {}
    samples = wobble(time_ms, TRACED_RUNS)
    return Kernel(name or symbol, symbol, kind, calls, time_ms, samples, library, **launch)


def node(name, op_type, time_ms=None, *, kernels=(), on_cpu=False, host_ms=None, **fields):
    """An instruction that is a node. Its time is that of its kernels, unless one is given."""
    if time_ms is None:
        time_ms = sum(each.time_ms for each in kernels)
    return Instruction(
        name=name,
        group=op_type,
        time_ms=time_ms,
        samples_ms=wobble(time_ms, TRACED_RUNS),
        node=Node(name, op_type, module=name.rpartition("/")[0], **fields),
        kernels=tuple(kernels),
        on_cpu=on_cpu,
        host_ms=host_ms,
    )


def shape_node(name, op_type="Gather", host_ms=None):
    """Arithmetic on a shape, which stays on the CPU in a GPU run."""
    sizes = {"inputs": (Tensor("int64", (4,)),), "outputs": (Tensor("int64", ()),)}
    return node(name, op_type, 0.0, on_cpu=True, host_ms=host_ms, **sizes)


def chain(name, op_types, time_ms=0.1, keys="keys"):
    """Nodes that each read the one before. The first reads the outputs `queries` and `keys`."""
    results = [Tensor("float32", (1, 8, 64, 64), f"{name}/{n}") for n in range(len(op_types))]
    operands = [Tensor("float32", (1, 8, 64, 32), each) for each in ("queries", keys)]
    makers = (replace(operands[0], name=each) for each in ("queries", "keys"))
    return [node(f"{name}/Split", "Split", 0.0, outputs=tuple(makers))] + [
        node(output.name, op_type, time_ms, inputs=tuple(inputs), outputs=(output,))
        for op_type, inputs, output in zip(
            op_types, [operands, *([each] for each in results)], results, strict=False
        )
    ]


def launch(index, symbol, time_ms, **fields):
    """An instruction that is one kernel launch, as under a provider that fuses the graph."""
    only = kernel(symbol, time_ms, **fields)
    return Instruction(f"{symbol} #{index}", symbol, time_ms, 1.0, only.samples_ms, None, (only,))


def profile(instructions, clock="device", *, gap_ms=0.001, **fields):
    """A profile whose totals and timeline agree with its instructions."""
    spans, now = [], gap_ms
    for index, each in enumerate(instructions):
        parts = [(k.time_ms, k.kind, position) for position, k in enumerate(each.kernels)]
        if not parts and each.time_ms:
            parts = [(each.time_ms, "kernel", None)]
        for time_ms, kind, position in parts:
            spans.append(Span(now, time_ms, kind, index, position))
            now += time_ms + gap_ms
    whole = Profile(
        clock=clock,
        instructions=tuple(instructions),
        kernel_ms=sum(span.duration_ms for span in spans if span.kind == "kernel"),
        copy_ms=sum((span.duration_ms for span in spans if span.kind != "kernel"), 0.0),
        launches=float(len(spans)) if clock == "device" else None,
        timeline=tuple(spans),
        traced_run_ms=now,
        traced_runs=TRACED_RUNS,
        bursts=3,
    )
    return replace(whole, **fields)


def setup(provider="cuda", batch=1, **fields):
    label, device, _ = _PROVIDERS[provider]
    whole = Setup(
        model_name="resnet50.onnx",
        model_path="/models/resnet50.onnx",
        provider=provider,
        provider_label=label,
        runtime_version="1.30.0",
        device=device,
        precision="fp32",
        inputs=(Input("input", "float32", (batch, 3, 224, 224), "random in [-1, 1)"),),
        dims={"batch": batch},
        batch_dims=("batch",),
        batch_is_free=True,
        tf32=provider == "cuda",
        fused=provider == "migraphx",
        visible_devices=(device,),
    )
    return replace(whole, **fields)


def gpu_sensors(source="nvml", power_w=569.0, rate=5781.0, **fields):
    used = 3_328_599_654
    latest = Reading(power_w, 700.0, 81_234.5, 99.0, used, 80 * 2**30, 1980.0, 2619.0, 71.0, (), 1)
    whole = Sensors(
        source=source,
        latest=latest,
        mean_power_w=power_w,
        energy_per_inference_j=power_w / rate,
        energy_source="counter",
        throttled_share=0.0,
        run_memory_bytes=2_791_728_742,
        power_history_w=wobble(power_w, 60, 0.04, 1),
        busy_history_percent=wobble(98, 60, 0.02, 2),
        memory_history_bytes=(used,) * 60,
        clock_history_mhz=(1980.0,) * 60,
        temperature_history_c=wobble(71, 60, 0.01, 3),
    )
    return replace(whole, **fields)


def host_sensors():
    missing = dict.fromkeys(("power_w", "energy_j"), "the host has no power sensor")
    latest = Reading(
        busy_percent=87.0,
        memory_used_bytes=9 * 2**30,
        memory_total_bytes=64 * 2**30,
        missing=missing,
    )
    return Sensors(
        "psutil",
        latest,
        run_memory_bytes=412 * 2**20,
        busy_history_percent=wobble(87, 60, 0.1),
        memory_history_bytes=(9 * 2**30,) * 60,
    )


def frame_of(instructions, total_ms, provider="cuda", batch=1, **fields):
    """A running frame round these instructions, or with None an untraced one."""
    whole_runs = timing(total_ms, batch)
    on_gpu = provider != "cpu"
    source = "nvml" if provider == "cuda" else "amdsmi"
    frame = Frame(
        taken_at=TAKEN_AT,
        status=Status("running", elapsed_s=134.0),
        settings=RunSettings(model="/models/resnet50.onnx", batch=batch),
        setup=setup(provider, batch),
        batch=batch,
        timing=whole_runs,
        rate_history=wobble(whole_runs.rate, 60, 0.005, 4),
        latency_history_ms=wobble(total_ms, 60, 0.005, 5),
        tracing=Tracing(unavailable="tracing is off (--tracer none)"),
        sensors=gpu_sensors(source, rate=whole_runs.rate) if on_gpu else host_sensors(),
    )
    if instructions is not None:
        idle_ms = max(0.0, total_ms - sum(each.time_ms for each in instructions))
        gap_ms = idle_ms / (1 + sum(len(each.kernels) or 1 for each in instructions))
        frame = replace(
            frame,
            profile=profile(instructions, "device" if on_gpu else "host", gap_ms=gap_ms),
            tracing=Tracing(_PROVIDERS[provider][2], age_s=0.4, cost=0.019),
        )
    return changed(frame, **fields)


def as_text(frame):
    """What is left of a frame in the text of its report."""
    return frame_of_report(*parse_reports(write_report(frame)))


def changed(frame, **fields):
    """A copy with some fields replaced, and its findings made anew."""
    frame = replace(frame, **fields)
    return frame if "findings" in fields else replace(frame, findings=find(frame))


def resnet(total_ms, batch=1, *, blocks=16, compute_type="f32", with_kernels=True):
    """Residual blocks and a classifier. Conv takes about 70% of `total_ms`, Relu and Add 29%."""
    dtype = _DTYPES[compute_type]
    steps = []
    for block in range(blocks):
        stage = min(3, block // 4)
        shape = (batch, 64 << stage, 56 >> stage, 56 >> stage)
        module = f"/layer{stage + 1}/layer{stage + 1}.{block - 4 * stage}"
        for step in (1, 2, 3):
            steps.append((f"{module}/conv{step}/Conv", "Conv", 6.0 + step - stage / 2, shape))
            if step == 3:
                steps.append((f"{module}/Add", "Add", 4.4, shape))
            steps.append((f"{module}/relu{step}/Relu", "Relu", 1.5, shape))
    steps.append(("/Flatten", "Flatten", 0.0, (batch, 512)))
    steps.append(("/fc/Gemm", "Gemm", 0.3 * blocks, (batch, 1000)))

    scale = total_ms / sum(weight for _, _, weight, _ in steps)
    instructions, previous = [], Tensor(dtype, (batch, 64, 56, 56), "input")
    for name, op_type, weight, shape in steps:
        output = Tensor(dtype, shape, f"{name}_output_0")
        time_ms = weight * scale
        kernels = _cuda_kernels(op_type, time_ms) if with_kernels else ()
        facts = _facts(op_type, previous, output, compute_type)
        instructions.append(node(name, op_type, time_ms, kernels=kernels, **facts))
        previous = output
    return instructions


def _facts(op_type, source, output, compute_type):
    elements = math.prod(output.shape)
    facts = {
        "inputs": (source,),
        "outputs": (output,),
        "flops": float(elements),
        "bytes_moved": 4 * (math.prod(source.shape) + elements),
        "compute_type": compute_type,
    }
    if op_type == "Conv":
        (n, c, h, w), k = source.shape, output.shape[1]
        facts["inputs"] += (Tensor(source.dtype, (k, c, 3, 3), "weight"),)
        facts["attributes"] = {"kernel_shape": "[3, 3]", "pads": "[1, 1, 1, 1]"}
        facts["flops"] = 2.0 * elements * c * 9
        facts["config"] = (
            f"conv -F 1 -f GNC01 -I NGC01 -O NGC01 -n {n} -c {c} -H {h} -W {w} -k {k}"
            " -y 3 -x 3 -p 1 -q 1 -u 1 -v 1 -l 1 -j 1 -g 1"
        )
    elif op_type == "Gemm":
        facts["flops"] = 2.0 * elements * source.shape[1]
    elif op_type == "Flatten":
        facts |= {"flops": None, "bytes_moved": None, "compute_type": None}
    return facts


def _cuda_kernels(op_type, time_ms):
    def templated(symbol, arguments, share=1.0, library="ONNX Runtime", space="onnxruntime::cuda"):
        name = f"void {space}::{symbol}<{arguments}>(float const*, float*, int)"
        return kernel(symbol, share * time_ms, name=name, library=library)

    if op_type == "Conv":
        return (
            templated("nchwToNhwcKernel", "float, float", 0.1, "cuDNN", "cudnn"),
            kernel("sm90_xmma_fprop_implicit_gemm_tf32f32_nhwc", 0.9 * time_ms, library="cuDNN"),
        )
    if op_type == "Gemm":
        return (kernel("sm90_xmma_gemm_f32f32_tf32f32_tn_n", time_ms, library="cuBLAS"),)
    if op_type == "Add":
        return (templated("_BinaryElementWiseSimple", "float, OP_Add<float>"),)
    return (templated("_UnaryElementWise", "float, OP_Relu<float>"),) if time_ms else ()


def gpu_frame(total_ms=11.07, **fields):
    """ResNet-50 at batch 64 on CUDA: the GPU works for 96% of a run."""
    return frame_of(resnet(total_ms * 10.6 / 11.07, 64), total_ms, "cuda", 64, **fields)


def launch_bound_frame(**fields):
    """ResNet-50 at batch 1 on CUDA: 0.82 ms of kernels in a run of 1.77 ms."""
    return frame_of(resnet(0.82), 1.77, "cuda", 1, **fields)


def cpu_frame(total_ms=24.0, **fields):
    return frame_of(resnet(total_ms * 0.98, with_kernels=False), total_ms, "cpu", 1, **fields)


def fused_frame(**fields):
    """MIGraphX: each launch is an instruction, and no node is known."""
    kernels = [("mlir_convolution_add_relu", 0.21, "MLIR"), ("add_relu_kernel", 0.04, "MIGraphX")]
    kernels = [*kernels * 16, ("Cijk_Alik_Bljk_SB_MT64x64x16", 0.12, "hipBLASLt")]
    launches = [launch(i, name, ms, library=source) for i, (name, ms, source) in enumerate(kernels)]
    launches.append(launch(len(launches), "copy device to device", 0.01, kind="copy"))
    compiled = setup("migraphx", 64, flops_by_type={"f32": 5.2e11})
    return frame_of(launches, 4.3, "migraphx", 64, **{"setup": compiled} | fields)


def cpu_nodes_frame(**fields):
    """A CUDA run in which one node stays on the CPU, with a copy on either side of it."""
    stray = [
        node("Memcpy_0", "MemcpyToHost", kernels=[kernel("copy to host", 0.2, kind="copy")]),
        node("/head/Det", "Det", 0.0, on_cpu=True, host_ms=0.9),
        node("Memcpy_1", "MemcpyFromHost", kernels=[kernel("copy to device", 0.1, kind="copy")]),
    ]
    return frame_of([*resnet(10.6, 64), *stray], 12.3, "cuda", 64, **fields)


def large_frame(count=10_000, **fields):
    """At least `count` instructions."""
    return frame_of(resnet(90.0, blocks=-(-count // 7)), 100.0, **fields)


def untraced_frame(**fields):
    return frame_of(None, 11.07, "cuda", 64, **fields)


def starting_frame(stage="compiling"):
    status = Status("starting", stage=stage, stage_s=12.0)
    return Frame(TAKEN_AT, status, RunSettings(model="/models/resnet50.onnx"))


def failed_frame(**fields):
    """The runner died, and the last data is kept."""
    failure = Failure("the runner was killed by SIGSEGV", 3)
    status = Status("failed", elapsed_s=134.0, failure=failure, log=("Segmentation fault",))
    return gpu_frame(status=status, **fields)
