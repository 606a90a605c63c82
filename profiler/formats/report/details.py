"""Onnxtop's own section of a report: what ran, on what, at what power, and what was found."""

import re
import shlex
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from onnxtop.profiler.analysis.findings import describe_stake
from onnxtop.profiler.analysis.findings.reliability import count_operators, describe_throttling
from onnxtop.profiler.analysis.precision import audit, describe_shares
from onnxtop.profiler.formats.report import generating, memory, program, serving
from onnxtop.profiler.formats.report.dialect import GREPPED_WORDS
from onnxtop.profiler.frame import UTILISATION, Frame, Input, Profile, Sensors, Setup, Tracing
from onnxtop.profiler.layers import fold_layers
from onnxtop.profiler.statistics import FEWEST_TRACED_RUNS, percentiles_beyond
from onnxtop.profiler.units import MISSING, counted, duration, energy, percent, size, tally

HEADING = "Measured by onnxtop"
DEVICE_CLOCK = "device time"
UNDER_A_FINDING = ("At stake", "Evidence", "Try")
LABELS = (
    "Model", "Provider", "Device", "Input", "Failure", "Runs", "Instructions", "Tracer",
    "Libraries", "On the CPU", "Power", "Energy", "Memory", "Throttling", "Precision", "Note",
    "Finding", *UNDER_A_FINDING, "Command", "First input", "Budget", *generating.LABELS,
    *serving.LABELS, *memory.LABELS, *program.LABELS, "Utilisation",
)  # fmt: skip
"""The labels of the section's lines.

Every line after the heading starts with one, so a reader can tell where the section ends.
"""

_VARIES = "runs differ in what they execute, so each call counts as often as it is made"
_MICRO = re.compile(r"(?<=\d )µ(?=[sJ]\b)")  # our own words stay ASCII, for any locale
_Lines = Iterator[tuple[str, str]]


def describe(frame: Frame) -> tuple[str, ...]:
    """The section's lines. There are none for a frame made from someone else's report."""
    if frame.settings is None and frame.setup is None:
        return ()
    heading = HEADING
    if frame.taken_at is not None:
        heading += f" at {datetime.fromtimestamp(frame.taken_at, UTC):%Y-%m-%d %H:%M:%S} UTC"
    lines = [heading, *(f"{label}: {_MICRO.sub('u', text)}" for label, text in _lines(frame))]
    if frame.settings:
        lines.append(f"Command: onnxtop perf {' '.join(map(_quoted, frame.settings.arguments()))}")
    return tuple(lines)


def _lines(frame: Frame) -> _Lines:
    if frame.setup:
        yield from _setup(frame.setup)
    if frame.status.failure:
        yield "Failure", " ".join(frame.status.failure.message.split())
    yield from _workload(frame)
    yield "Runs", _runs(frame)
    if budget := frame.budget:
        budget_ms, share = budget
        counts = "tokens" if frame.generation else "requests" if frame.counted_load else "runs"
        yield "Budget", f"{percent(share)} of {counts} within {duration(budget_ms)}"
    if frame.profile:
        yield from _profile(frame.profile, frame.tracing, frame.traced_depths or _as_served(frame))
    else:
        yield "Instructions", _missing(frame.tracing.unavailable or "no run has been traced")
        if frame.placement and (operators := frame.placement.cpu_operators):
            yield "On the CPU", f"{counted(sum(operators.values()), 'node')} ({tally(operators)})"
    yield from _device(frame)
    yield from memory.memory_lines(frame)
    yield from _precision(frame)
    for note in frame.setup.notes if frame.setup else ():
        yield "Note", note
    for finding in frame.findings:
        yield "Finding", finding.headline
        if stake := describe_stake(finding, frame):
            yield "  At stake", stake
        yield "  Evidence", finding.evidence
        yield "  Try", finding.advice


def _workload(frame: Frame) -> _Lines:
    if frame.generation:
        yield from _inputs("First input", _first_inputs(frame))
        yield from generating.generation_lines(frame, frame.generation)
    if frame.program:
        yield from program.program_lines(frame.program)
    if load := frame.counted_load:
        yield from serving.serving_lines(frame, load)


def _setup(setup: Setup) -> _Lines:
    yield "Model", f"{setup.model_name}, {setup.precision}"
    captured = ", graph capture" if setup.graph_capture else ""
    yield "Provider", f"{setup.provider_label}, ONNX Runtime {setup.runtime_version}{captured}"
    device = setup.device
    number = f"GPU {device.ordinal}, " if device.is_gpu else ""
    yield "Device", number + ", ".join(filter(None, (device.name, device.pci_address)))
    yield from _inputs("Input", setup.inputs)


def _inputs(label: str, inputs: Iterable[Input]) -> _Lines:
    facts = ((each.name, f"{each.dtype} {list(each.shape)}, {each.fill}") for each in inputs)
    for names, text in fold_layers(facts):
        yield label, f"{names}, {text}"


def _first_inputs(frame: Frame) -> list[Input]:
    """What a generation starts from, less an empty cache and what its last phase is fed too."""
    if not frame.phases:
        return []
    stated = set(frame.phases[-1].inputs)
    return [each for each in frame.phases[0].inputs if each not in stated and 0 not in each.shape]


def _runs(frame: Frame) -> str:
    timing = frame.timing
    if timing is None:
        return _missing("no run has finished")
    text = "host time, untraced" if timing.runs is None else f"{timing.runs:,}, host time, untraced"
    if frame.setup and frame.setup.device.is_gpu and frame.settings:
        text += f", {'with' if frame.settings.offload_copy else 'without'} input and output copies"
    if beyond := percentiles_beyond(timing.runs):
        text += f"; too few runs for {', '.join(beyond)}"
    if rounds_ms := timing.rounds_ms:
        span = f"{duration(min(rounds_ms))} to {duration(max(rounds_ms))}"
        text += f"; the median of {counted(len(rounds_ms), 'round')}, which took {span}"
    if timing.empty_run_ms is None:
        text += f"; empty run {_missing('not measured')}"
    return text


def _as_served(frame: Frame) -> str | None:
    """What a profile is of, where requests differ or overlap."""
    is_crowded = frame.load and frame.load.concurrency > 1
    is_alone = is_crowded and frame.profile and frame.profile.runs_at_once == 1
    remarks = ["of the mean request"] * frame.is_mix + ["each traced alone"] * bool(is_alone)
    return ", ".join(remarks) or None


def _profile(profile: Profile, tracing: Tracing, remark: str | None) -> _Lines:
    text = DEVICE_CLOCK if profile.clock == "device" else "host time"
    text += f", from {counted(profile.traced_runs, 'traced run')}"
    if profile.launches and profile.clock == "device":
        text += f" of {counted(profile.launches, 'launch', 'launches')}"
    if profile.traced_runs < FEWEST_TRACED_RUNS:
        text += "; so few can mislead"
    if profile.varies or remark:
        text += f"; {remark or _VARIES}"
    if profile.unattributed_ms:
        text += f"; {duration(profile.unattributed_ms)} could not be given to a node"
    yield "Instructions", text
    if profile.is_compiled:
        yield "Instructions", _placed(profile)

    if tracing.tracer:
        cost = "outside the timed runs"
        if tracing.cost is not None:
            cost = f"share of wall time {percent(tracing.cost)}"
        text = f"{tracing.tracer}, {cost}"
        if tracing.lost_runs:
            text += f"; {counted(tracing.lost_runs, 'run')} dropped for lost records"
        if tracing.residual is not None:
            text += f"; it cannot detach, which slows later runs by {percent(tracing.residual)}"
        yield "Tracer", text + (f"; stopped: {tracing.unavailable}" if tracing.unavailable else "")

    if libraries := _library_shares(profile):
        yield "Libraries", describe_shares(libraries)
    if on_cpu := [each for each in profile.instructions if each.on_cpu]:
        nodes = counted(len(on_cpu), "node")
        yield "On the CPU", f"{nodes} with no device time ({count_operators(on_cpu)})"


def _placed(profile: Profile) -> str:
    """How much of a compiled program was given to the model's nodes."""
    compiled = [(each.compiled, each.time_ms) for each in profile.instructions if each.compiled]
    placed = [(each, time_ms) for each, time_ms in compiled if each.sources]
    text = f"{len(placed):,} of {len(compiled):,} in the compiled program have nodes"
    if placed and profile.total_ms:
        text += f", with {percent(sum(ms for _, ms in placed) / profile.total_ms)} of the time"
    if inferred := sum(each.is_inferred for each, _ in placed):
        text += f"; {'all' if inferred == len(placed) else inferred} inferred from its structure"
    return text


def _library_shares(profile: Profile) -> dict[str, float]:
    shares: dict[str, float] = {}
    for kernel in (kernel for each in profile.instructions for kernel in each.kernels):
        if kernel.library and profile.total_ms:
            share = kernel.time_ms / profile.total_ms
            shares[kernel.library] = shares.get(kernel.library, 0) + share
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def _device(frame: Frame) -> _Lines:
    if not frame.sensors:
        yield "Power", _missing("no sensor was read")
        return
    no_energy = "a program's models share the power" if frame.program else "too short a run"
    yield from _sensors(frame.sensors, frame.unit, no_energy)
    if frame.setup and frame.setup.device.is_gpu:
        yield "Utilisation", _utilisation(frame.sensors)


def _sensors(sensors: Sensors, unit: str, no_energy: str) -> _Lines:
    latest = sensors.latest
    no_power = _missing(latest.missing.get("power_w", "no reading during the runs"))
    if sensors.mean_power_w is None:
        yield "Power", no_power
    else:
        cap = f", cap {latest.power_cap_w:.0f} W" if latest.power_cap_w else ""
        yield "Power", f"{sensors.mean_power_w:.1f} W mean{cap}, from {sensors.source}"
    if sensors.energy_per_inference_j is None:
        yield "Energy", no_power if sensors.mean_power_w is None else _missing(no_energy)
    else:
        source = f", from the {sensors.energy_source}" if sensors.energy_source else ""
        yield "Energy", f"{energy(sensors.energy_per_inference_j)} per {unit}{source}"
    if sensors.run_memory_bytes is not None:
        yield "Memory", f"{size(sensors.run_memory_bytes)} held by the run"
    if sensors.throttled_share:
        yield "Throttling", describe_throttling(sensors)


def _utilisation(sensors: Sensors) -> str:
    reasons: dict[str, list[str]] = {}
    for field, name in UTILISATION.items():
        if field not in sensors.utilisation:
            reason = sensors.latest.missing.get(field, "no reading during the runs")
            reasons.setdefault(reason, []).append(name)
    lacking = (f"{', '.join(names)} {_missing(reason)}" for reason, names in reasons.items())
    return "; ".join(filter(None, [sensors.describe_utilisation(), *lacking]))


def _precision(frame: Frame) -> _Lines:
    precision = audit(frame)
    if precision is None:
        yield "Precision", _missing("no operator's type is known")
        return
    if frame.hides_nodes:
        time = _missing("compiled kernels do not tell their types")
        flops = f"{describe_shares(precision.flop_shares)}, going by the graph and the flags"
    else:
        time = describe_shares(precision.time_shares) or _missing("no time was measured")
        flops = describe_shares(precision.flop_shares) or _missing("too few were counted")
    yield "Precision", f"of time {time}; of FLOPs {flops}"
    if precision.tf32:
        yield "Precision", "f32 convolutions and matrix products run as TF32"


def _quoted(word: str) -> str:
    """A shell word that still means the same when control characters and `Rate` are kept out."""
    if word.isprintable():
        return GREPPED_WORDS.sub(r"\g<0>''", shlex.quote(word))
    return "$'" + "".join(map(_escaped, word)) + "'"


def _escaped(character: str) -> str:
    """Spell one character for use inside `$'...'`.

    The report's own `\\x52ate` means `Rate` there too.
    """
    code = ord(character)
    if character.isprintable() and character not in "\\'":
        return character
    if code < 0x80 or 0xDC80 <= code <= 0xDCFF:  # the latter is a byte of a name that is not UTF-8
        return f"\\x{code & 0xFF:02x}"
    return f"\\U{code:08x}"


def _missing(reason: str) -> str:
    return f"{MISSING} ({' '.join(reason.split())})"
