"""Findings on where a run loses time."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache

from onnxtop.profiler.analysis.findings.advice import Advice, Flags, first_offer
from onnxtop.profiler.analysis.findings.patterns import computes_shapes, unfused_attention
from onnxtop.profiler.analysis.findings.reliability import (
    count_operators,
    falls_back_to_cpu,
    gpu_processes,
)
from onnxtop.profiler.analysis.findings.serving import switching_is_costly
from onnxtop.profiler.backends.registry import BACKENDS
from onnxtop.profiler.frame import Finding, Frame, Instruction, Kernel, Profile, Setup
from onnxtop.profiler.units import counted, duration, percent

# ResNet-50 on an H100 leaves the GPU idle for 40 to 55% of a run at batch 1, and 4% at batch 64.
IDLE_SHARE = 0.25
# A launch costs the host some microseconds. Far longer gaps have another cause.
LONGEST_LAUNCH_MS = 0.05
CPU_NODE_SHARE = 0.05
LAYOUT_SHARE = 0.10
ELEMENTWISE_SHARE = 0.20
ATTENTION_SHARE = 0.02
# Exports with free sizes commonly have a few such nodes for each layer.
SHAPE_NODE_SHARE, FEWEST_SHAPE_NODES = 1 / 3, 50

_LAYOUT_OPERATORS = frozenset(("Transpose", "ReorderInput", "ReorderOutput"))
_LAYOUT_KERNEL = re.compile(
    "(?i)nchw_?(to|2)_?nhwc|nhwc_?(to|2)_?nchw|transpose|contiguous|^layout_"
)
# These may have a transpose fused into them, which then costs next to nothing.
_FUSED_KERNELS = [pattern for backend in BACKENDS for pattern in backend.fused_kernels]
_COMPUTE_KERNEL = re.compile("|".join(["gemm|conv(?!ert)|dot|add|mul", *_FUSED_KERNELS]), re.I)
_ELEMENTWISE_KERNEL = re.compile("|".join(p for each in BACKENDS for p in each.elementwise_kernels))
_ELEMENTWISE_OPERATORS = frozenset((
    "Abs", "Add", "Cast", "Clip", "Div", "Elu", "Erf", "Exp", "HardSigmoid", "HardSwish",
    "LeakyRelu", "Log", "Max", "Min", "Mul", "Neg", "Pow", "PRelu", "Reciprocal", "Relu",
    "Sigmoid", "Softplus", "Sqrt", "Sub", "Sum", "Tanh", "Where",
))  # fmt: skip


def find_bottlenecks(frame: Frame, setup: Setup) -> Iterator[Finding]:
    if frame.profile and frame.profile.total_ms > 0:
        for check in (
            _idle_gpu,
            _work_on_the_host,
            _layout_changes,
            _unfused_elementwise,
            _unfused_attention,
        ):
            yield from check(frame, setup, frame.profile)


def _idle_gpu(frame: Frame, setup: Setup, profile: Profile) -> Iterator[Finding]:
    if profile.clock != "device" or frame.timing is None or not profile.launches:
        return
    if setup.graph_capture or gpu_processes(frame) > 1:
        return  # a replay is a single launch, and on a shared GPU the gaps may be another's work
    if falls_back_to_cpu(frame):
        return  # the GPU waits for those nodes
    if switching_is_costly(frame) or (frame.load and frame.load.concurrency > 1):
        return  # it waits for a new plan, or works on another request
    run_ms = frame.timing.total_ms
    idle_ms = run_ms - profile.total_ms
    if idle_ms < IDLE_SHARE * run_ms:
        return
    idle = f"GPU is idle for {percent(idle_ms / run_ms)} of a run"
    gap_ms = idle_ms / profile.launches
    evidence = (
        f"It works for {duration(profile.total_ms)} of {duration(run_ms)}, in"
        f" {counted(profile.launches, 'launch', 'launches')}: {duration(gap_ms)} idle for each"
    )
    if gap_ms <= LONGEST_LAUNCH_MS:
        advice = _fewer_launches(Flags(frame, setup), profile)
        yield Finding(
            "launch-bound", f"Launch-bound: the {idle}", evidence, *advice, at_stake_ms=idle_ms
        )
    else:
        look = "Launching does not take that long: find the gaps in the timeline (t on screen)"
        yield Finding("host-bound", f"The {idle}", evidence, look, at_stake_ms=idle_ms)


def _fewer_launches(flags: Flags, profile: Profile) -> Advice:
    """The advice for a launch-bound run."""
    offers = {
        "replay the run as one graph": flags.graph_capture(profile),
        "more work for each launch": flags.larger_batch(),
    }
    advice = ". Or ".join(f"{remedy}: {offer}" for remedy, offer in offers.items() if offer)
    advice = advice or "export the model with a larger batch, or with fused operators"
    return Advice(advice[0].upper() + advice[1:], next(filter(None, offers.values()), ""))


def _work_on_the_host(frame: Frame, setup: Setup, profile: Profile) -> Iterator[Finding]:
    """A graph that is largely arithmetic on shapes, and whatever else stays on the CPU."""
    shapes = list(filter(computes_shapes, profile.instructions))
    total = sum(each.node is not None for each in profile.instructions)
    on_cpu = [each for each in profile.instructions if each.on_cpu]
    if len(shapes) >= max(FEWEST_SHAPE_NODES, SHAPE_NODE_SHARE * total):
        yield _shape_arithmetic(frame, setup, profile, shapes, total)
        on_cpu = [each for each in on_cpu if not computes_shapes(each)]
    yield from _cpu_nodes(frame, setup, profile, on_cpu)


def _shape_arithmetic(
    frame: Frame, setup: Setup, profile: Profile, nodes: list[Instruction], total: int
) -> Finding:
    time_ms = sum(each.host_ms or each.time_ms for each in nodes)
    export = "Export the model with fixed sizes, or with fused attention and position operators"
    advice = first_offer(
        {"{}, which folds them away": Flags(frame, setup).fixed_shapes(profile)}, export
    )
    return Finding(
        "shape-arithmetic",
        f"{len(nodes):,} of {total:,} nodes only do arithmetic on shapes",
        f"{count_operators(nodes)}; they take {duration(time_ms)} while they are being recorded",
        *advice,
        at_stake_ms=_of_a_clean_run(time_ms, frame, profile),
    )


def _cpu_nodes(
    frame: Frame, setup: Setup, profile: Profile, nodes: list[Instruction]
) -> Iterator[Finding]:
    if not nodes or frame.timing is None or falls_back_to_cpu(frame):
        return
    offloads = frame.settings is not None and frame.settings.offload_copy
    copies = [
        kernel
        for each in profile.instructions
        if (each.group.startswith("Memcpy") if each.node else not offloads)
        for kernel in each.kernels
        if kernel.kind == "copy"
    ]
    host_ms = sum(each.host_ms or 0 for each in nodes)
    copy_ms = sum(each.time_ms for each in copies)
    if not copies and host_ms < CPU_NODE_SHARE * frame.timing.total_ms:
        return  # ONNX Runtime keeps cheap arithmetic on shapes there on purpose
    evidence = count_operators(nodes)
    if host_ms:
        evidence += f"; {duration(host_ms)} of host time, measured once at start-up"
    if copies:
        calls = counted(sum(kernel.calls for kernel in copies), "copy", "copies")
        evidence += f"; {calls} a run, taking {duration(copy_ms)}"
    advice = first_offer(
        {"{}, which folds away arithmetic on shapes": Flags(frame, setup).fixed_shapes(profile)},
        f"Export the model with operators and types that the {setup.provider_label} provider has",
    )
    headline = f"{counted(len(nodes), 'node stays', 'nodes stay')} on the CPU"
    at_stake_ms = _of_a_clean_run(host_ms + copy_ms, frame, profile)
    yield Finding("cpu-nodes", headline, evidence, *advice, at_stake_ms=at_stake_ms)


def _layout_changes(frame: Frame, setup: Setup, profile: Profile) -> Iterator[Finding]:
    times: defaultdict[str, float] = defaultdict(float)
    around_convolutions = False
    for each in profile.instructions:
        if each.group in _LAYOUT_OPERATORS:
            times[each.group] += each.time_ms
            continue
        for kernel in each.kernels:
            if _changes_layout(kernel.symbol):
                times[kernel.symbol] += kernel.time_ms
                around_convolutions |= "Conv" in each.group
    share = sum(times.values()) / profile.total_ms
    if share < LAYOUT_SHARE:
        return
    channels_last = Flags(frame, setup).channels_last() if around_convolutions else None
    advice = first_offer(
        {"Keep tensors channels-last: {}": channels_last},
        "See the shapes of these nodes, and export the model in one layout",
    )
    headline = f"{percent(share)} of {profile.clock} time goes to layout changes"
    at_stake_ms = _of_a_clean_run(sum(times.values()), frame, profile)
    yield Finding("layout", headline, _slowest(times), *advice, at_stake_ms=at_stake_ms)


def _unfused_elementwise(frame: Frame, setup: Setup, profile: Profile) -> Iterator[Finding]:
    times: defaultdict[str, float] = defaultdict(float)
    in_convolutions = False
    for each in profile.instructions:
        if not _is_elementwise(each):
            for kernel in filter(_is_elementwise_pass, each.kernels):
                times[f"{kernel.symbol} in {each.group}" if each.node else each.group] += (
                    kernel.time_ms
                )
                in_convolutions |= each.group == "Conv"
        elif each.time_ms and not computes_shapes(each):
            times[each.group] += each.time_ms
    share = sum(times.values()) / profile.total_ms
    if share < ELEMENTWISE_SHARE:
        return
    flags = Flags(frame, setup)
    offers = {
        "Let ONNX Runtime fuse what it can: {}": flags.all_optimisations(),
        "Have the convolutions add their own bias: {}": flags.fused_bias()
        if in_convolutions
        else None,
        "A provider that fuses them, if doctor lists it: {}": flags.fusing_provider(),
        "Halve the bytes that they move: {}": flags.fp16() if setup.precision == "fp32" else None,
    }
    advice = first_offer(
        offers, "See the shapes of these nodes, and export the model with fused operators"
    )
    headline = f"{percent(share)} of {profile.clock} time is unfused elementwise work"
    at_stake_ms = _of_a_clean_run(sum(times.values()), frame, profile)
    yield Finding("elementwise", headline, _slowest(times), *advice, at_stake_ms=at_stake_ms)


def _unfused_attention(frame: Frame, setup: Setup, profile: Profile) -> Iterator[Finding]:
    blocks = unfused_attention(profile.instructions)
    time_ms = sum({step.name: step.time_ms for block in blocks for step in block}.values())
    share = time_ms / profile.total_ms
    if share < ATTENTION_SHARE:
        return
    first = blocks[0]
    assert first[0].node
    scores = f", and writes scores of {list(first[0].node.outputs[0].shape)} to memory"
    advice = first_offer(
        {"A provider that fuses it, if doctor lists it: {}": Flags(frame, setup).fusing_provider()},
        "Fuse it with `python -m onnxruntime.transformers.optimizer`, or export the model with"
        " Attention, MultiHeadAttention or GroupQueryAttention",
    )
    yield Finding(
        "attention",
        f"{percent(share)} of {profile.clock} time is unfused attention",
        f"{counted(len(blocks), 'block runs', 'blocks run')} as separate nodes."
        f" The first is {', '.join(step.group for step in first)}{scores}",
        *advice,
        at_stake_ms=_of_a_clean_run(time_ms, frame, profile),
    )


def _of_a_clean_run(traced_ms: float, frame: Frame, profile: Profile) -> float:
    """A traced time, less its part of whatever the recording added to a run."""
    run_ms = frame.timing.total_ms if frame.timing else profile.total_ms
    return min(traced_ms * min(run_ms / profile.total_ms, 1), run_ms)


def _is_elementwise_pass(kernel: Kernel) -> bool:
    return _ELEMENTWISE_KERNEL.match(kernel.symbol) is not None


def _is_elementwise(instruction: Instruction) -> bool:
    compiled = instruction.compiled
    return compiled.is_elementwise if compiled else instruction.group in _ELEMENTWISE_OPERATORS


def _slowest(times: Mapping[str, float], most: int = 3) -> str:
    names = sorted(times, key=lambda name: -times[name])[:most]
    return ", ".join(f"{name} takes {duration(times[name])}" for name in names)


@lru_cache(maxsize=4096)
def _changes_layout(symbol: str) -> bool:
    return bool(_LAYOUT_KERNEL.search(symbol)) and not _COMPUTE_KERNEL.search(symbol)
