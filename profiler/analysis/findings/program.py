"""Findings that only a real program shows."""

from collections.abc import Iterator

from onnxtop.profiler.activity import DEVICE_TO_HOST, HOST_TO_DEVICE
from onnxtop.profiler.analysis.findings.serving import SWITCHING_SHARE
from onnxtop.profiler.frame import Finding, Frame, Program
from onnxtop.profiler.units import counted, duration, percent

FEWEST_REPLACED_SESSIONS = 3
BUILDING_SHARE = 0.20
"""The share of a model's time, in calls and builds together, from which building counts."""
MANY_SHAPES = 10
SWITCHED_CALLS = 0.20
"""The share of the calls that must follow another shape for many shapes to count."""
COPY_SHARE = 0.20
IDLE_GPU_SHARE = 0.50
BUSY_HOST = 0.75
"""The CPU time that a process must use for each second that the GPU waits. An idle one does not."""
FAIR_SAMPLE = 0.90
"""The share of the calls whose shapes must have been traced, to set kernels against a call."""

_FEWEST_CALLS = 20
_LEAST_SWITCHING_MS = 100  # less may be one stall of the host
_OF_THE_MEAN_CALL = ("launch-bound", "host-bound", "inflated-nodes")


def find_in_program(frame: Frame, program: Program) -> Iterator[Finding]:
    for check in (_cpu_fallback, _rebuilt_sessions, _changing_shapes, _copies, _waiting_gpu):
        yield from check(frame, program)


def is_fairly_traced(frame: Frame) -> bool:
    """Whether its profile can be set against its times. A program's may be of a few shapes."""
    return not (frame.program and frame.is_mix) or frame.program.traced_share >= FAIR_SAMPLE


def holds_for(finding: Finding, program: Program) -> bool:
    """Whether a finding that was made for a run of our own means the same in a program."""
    if finding.kind in _OF_THE_MEAN_CALL:
        return program.traced_share >= FAIR_SAMPLE
    return finding.kind != "empty-work"  # the data is real


def _cpu_fallback(frame: Frame, program: Program) -> Iterator[Finding]:
    if wanted := program.wanted_provider:
        yield Finding(
            "cpu-fallback",
            f"The model runs on the CPU, and not on {wanted}",
            f"The session went on without {wanted}: {program.why_not}",
            "Name the provider, and check session.get_providers(). In the program's environment,"
            " onnxtop doctor says what is missing",
        )


def _rebuilt_sessions(frame: Frame, program: Program) -> Iterator[Finding]:
    if program.replaced_sessions < FEWEST_REPLACED_SESSIONS or not program.calls:
        return
    if (share := program.build_ms / (program.build_ms + program.call_ms)) >= BUILDING_SHARE:
        yield Finding(
            "session-rebuilt",
            f"The session is built again and again: {percent(share)} of the model's time",
            f"{counted(program.sessions, 'session')} for {counted(program.calls, 'call')}, each"
            f" taking {duration(program.build_ms / program.sessions)} to build",
            "Build one session at start-up, and keep it: threads can share it",
        )


def _changing_shapes(frame: Frame, program: Program) -> Iterator[Finding]:
    if program.calls < _FEWEST_CALLS or program.shapes < 2:
        return
    switched, share = program.switches / program.calls, program.switching_ms / program.call_ms
    evidence = (
        f"{counted(program.shapes, 'shape')} in {counted(program.calls, 'call')}, of which"
        f" {percent(switched)} follow another shape"
    )
    if share >= SWITCHING_SHARE and program.switching_ms >= _LEAST_SWITCHING_MS:
        yield Finding(
            "shape-switching",
            f"Changing shapes takes {percent(share)} of the time in calls",
            f"{evidence}. Those and first calls took {duration(program.switching_ms)} more than"
            " steady ones",
            "Pad requests to a few sizes, and run each once at start-up",
            at_stake_ms=share * (frame.run_ms or 0),
        )
    elif program.shapes >= MANY_SHAPES and switched >= SWITCHED_CALLS:
        yield Finding(
            "shape-switching",
            f"Shapes keep changing: {program.shapes:,} so far",
            f"{evidence}. For those that came again, that cost {percent(share)} of the time",
            "A GPU provider may search or compile for each new shape. Replaying captured feeds"
            " times each alone, and says what padding would gain",
            at_stake_ms=share * (frame.run_ms or 0),
        )


def _copies(frame: Frame, program: Program) -> Iterator[Finding]:
    if not (frame.profile and frame.run_ms) or program.traced_share < FAIR_SAMPLE:
        return
    times = {
        direction: sum(
            kernel.time_ms
            for each in frame.profile.instructions
            if not each.group.startswith("Memcpy")  # those serve nodes that stay on the CPU
            for kernel in each.kernels
            if kernel.name == direction
        )
        for direction in (HOST_TO_DEVICE, DEVICE_TO_HOST)
    }
    if (copy_ms := min(sum(times.values()), frame.run_ms)) >= COPY_SHARE * frame.run_ms:
        yield Finding(
            "copies",
            f"{percent(copy_ms / frame.run_ms)} of a call goes to copying inputs and outputs",
            f"{duration(times[HOST_TO_DEVICE])} to the GPU and {duration(times[DEVICE_TO_HOST])}"
            f" back, of {duration(frame.run_ms)}",
            "Keep tensors on the GPU with IO binding, ask only for the outputs that are used, or"
            " feed a smaller type",
            at_stake_ms=copy_ms,
        )


def _waiting_gpu(frame: Frame, program: Program) -> Iterator[Finding]:
    idle, cores = program.gpu_idle_share or 0, program.cores or 0
    if program.calls >= _FEWEST_CALLS and idle >= IDLE_GPU_SHARE and cores >= BUSY_HOST * idle:
        yield Finding(
            "python-bound",
            f"The GPU waits for Python {percent(idle)} of the time",
            f"No call of any model was under way, while a process kept {cores:.1f} cores busy",
            "Prepare the next inputs in another thread or worker during a call, or batch requests",
        )
