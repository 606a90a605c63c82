"""The lines of onnxtop's own section that tell of token generation."""

import re
from collections.abc import Iterator

from onnxtop.profiler import units
from onnxtop.profiler.analysis.grouping import group
from onnxtop.profiler.frame import Frame, Generation, Phase, Profile

LABELS = (
    "Generation", "First token", "Each token", "Cache", "Bandwidth", "Phase", "Heaviest", "Text",
)  # fmt: skip

_HEAVIEST = 5
_LONGEST_TEXT = 1000
# What a reader of pasted reports would take for HTML, and a backslash, which starts an escape.
_NEEDS_ESCAPE = re.compile(r"[<&](?=[\w/#])|\\")
_UNFINISHED = f"{units.MISSING} (none has finished)"
_Lines = Iterator[tuple[str, str]]


def generation_lines(frame: Frame, generation: Generation) -> _Lines:
    """Each line's label and text."""
    step = f"; the rate counts tokens, and a run is {frame.phases[-1].name}" if frame.phases else ""
    yield "Generation", generation.lengths + step
    yield "First token", _first_token(generation)
    if generation.new_tokens > 1:
        yield "Each token", _each_token(generation)
        yield "Bandwidth", _bandwidth(generation)
    use = "written in place" if generation.cache_is_shared else "copied at each step"
    yield "Cache", f"{units.size(generation.cache_bytes)} at its fullest, {use}"
    for phase in frame.phases[:-1]:
        yield "Phase", f"{phase.name}, {_times(phase)}"
        if phase.profile and phase.profile.total_ms:
            yield "Heaviest", f"in {phase.name}, {_heaviest(phase.profile)}"
    if generation.text is not None:
        yield "Text", _one_line(generation.text)


def _first_token(generation: Generation) -> str:
    if not (generation.ttft_ms and generation.prefill_tokens_per_s):
        return _UNFINISHED
    rate = units.rate(generation.prefill_tokens_per_s)
    return f"{units.duration(generation.ttft_ms)} (TTFT), prefill at {rate} tokens/s"


def _each_token(generation: Generation) -> str:
    if not (generation.tpot_ms and generation.tokens_per_s):
        return _UNFINISHED
    rate = units.rate(generation.tokens_per_s)
    text = f"{units.duration(generation.tpot_ms)} (TPOT), {rate} tokens/s"
    if len(points := generation.ms_by_depth) > 1:
        ends = (f"{units.duration(ms)} at depth {depth:,}" for depth, ms in (points[0], points[-1]))
        text += f"; from {' to '.join(ends)}"
    return text


def _bandwidth(generation: Generation) -> str:
    step = f"a step reads {units.size(generation.step_bytes)}"
    if not (reached := generation.gigabytes_per_s):
        return step
    share = f"its share is {units.MISSING} (the device's best was not measured)"
    if generation.bandwidth_share and (peak := generation.peak_gigabytes_per_s):
        best = f"{units.significant(peak)} GB/s"
        share = f"{units.percent(generation.bandwidth_share)} of the measured {best}"
    return f"{units.significant(reached)} GB/s, {share}; {step}"


def _times(phase: Phase) -> str:
    if not (timing := phase.timing):
        return _UNFINISHED
    text = units.duration(timing.total_ms)
    if timing.runs:
        text += f" over {units.counted(timing.runs, 'run')}"
    spread = {"min": timing.min_ms, "median": timing.median_ms, "max": timing.max_ms}
    if known := [f"{name} {units.duration(ms)}" for name, ms in spread.items() if ms]:
        text += f" ({', '.join(known)})"
    if rounds_ms := timing.rounds_ms:
        text += (
            f"; rounds took {units.duration(min(rounds_ms))} to {units.duration(max(rounds_ms))}"
        )
    if phase.first_ms:
        text += f"; the very first took {units.duration(phase.first_ms)}"
    return text


def _heaviest(profile: Profile) -> str:
    shares = ", ".join(
        f"{row.name} {units.percent(row.time_ms / profile.total_ms)}"
        for row in group(profile, "operator")[:_HEAVIEST]
    )
    return f"of {units.duration(profile.total_ms)} of {profile.clock} time: {shares}"


def _one_line(text: str) -> str:
    """The start of a text, in quotes. The report spells out its line breaks."""
    start = _NEEDS_ESCAPE.sub(lambda found: f"\\x{ord(found[0]):x}", text[:_LONGEST_TEXT])
    rest = len(text) - _LONGEST_TEXT
    return f'"{start}"' + (f" and {units.counted(rest, 'more character')}" if rest > 0 else "")
