"""Findings on a GPU that is busy, from how much of it the driver says is working."""

import re
from collections.abc import Iterator

from onnxtop.profiler.analysis.findings.advice import Flags, first_offer
from onnxtop.profiler.analysis.findings.reliability import gpu_processes
from onnxtop.profiler.frame import Finding, Frame, Instruction, Profile, Setup
from onnxtop.profiler.units import percent

# ResNet-50 on an H200 takes 45% of the bandwidth at batch 64. Its kernels fill 90% of the SMs
# there, and 43% at batch 1.
SATURATED_BANDWIDTH = 0.70
FILLED_SMS = 0.50
PRODUCT_SHARE, TENSOR_SHARE_OF_PRODUCTS = 0.40, 0.25
_LEAST_FLOPS_A_BYTE = 50  # with fewer, as in decoding, a product waits for memory

_PRODUCT = re.compile("Conv|MatMul|Gemm|Attention")


def find_poor_utilisation(frame: Frame, setup: Setup) -> Iterator[Finding]:
    """At most one finding. The counters are the whole card's, so they must be the run's alone."""
    sensors, profile, timing = frame.sensors, frame.profile, frame.timing
    if not (sensors and profile and timing) or profile.clock != "device":
        return
    if gpu_processes(frame) > 1 or profile.total_ms <= 0:
        return
    shares = {field: value / 100 for field, value in sensors.utilisation.items()}
    flags, run_ms = Flags(frame, setup), timing.total_ms
    busy = min(profile.total_ms / run_ms, 1)
    evidence = f"Kernels run for {percent(busy)} of the time; {sensors.describe_utilisation()}"
    fp16 = flags.fp16() if setup.precision == "fp32" else None
    if (bandwidth := shares.get("bandwidth_percent", 0)) >= SATURATED_BANDWIDTH:
        headline = f"Memory-bound: the GPU's memory is {percent(bandwidth)} busy"
        advice = first_offer({"Halve the bytes: {}": fp16}, "Quantise the model, or fuse operators")
        yield Finding("memory-bound", headline, evidence, *advice, at_stake_ms=bandwidth * run_ms)
    elif (sms := shares.get("sm_percent", 1)) < FILLED_SMS * busy:
        headline = f"The kernels fill only {percent(sms / busy)} of the GPU"
        offers = {"More work for each kernel: {}": flags.larger_batch()}
        advice = first_offer(offers, "Export the model with a larger batch")
        yield Finding(
            "small-kernels", headline, evidence, *advice, at_stake_ms=(busy - sms) * run_ms
        )
    elif (tensor := shares.get("tensor_percent")) is not None:
        products = busy * _product_share(profile)
        if products >= PRODUCT_SHARE and tensor < TENSOR_SHARE_OF_PRODUCTS * products:
            headline = (
                f"Products take {percent(products)} of a run, the tensor cores {percent(tensor)}"
            )
            advice = first_offer(
                {"A type that they are made for: {}": fp16}, "Sizes that are multiples of 8"
            )
            idle_ms = (products - tensor) * run_ms
            yield Finding("idle-tensor-cores", headline, evidence, *advice, at_stake_ms=idle_ms)


def _product_share(profile: Profile) -> float:
    """Of the device time. A node's longest kernel is taken to be the one that multiplies."""
    products = (each for each in profile.instructions if _could_fill_tensor_cores(each))
    longest = (max((kernel.time_ms for kernel in each.kernels), default=0) for each in products)
    return sum(longest) / profile.total_ms


def _could_fill_tensor_cores(instruction: Instruction) -> bool:
    node = instruction.node
    if node and node.flops and node.flops < _LEAST_FLOPS_A_BYTE * (node.bytes_moved or 0):
        return False
    return bool(_PRODUCT.search(instruction.group))
