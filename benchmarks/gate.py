"""How often `suite --rounds --beyond-noise` fails an identical build, and what it catches.

The same suite runs again and again, and each result is the baseline of its neighbours.
"""

import json
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from benchmarks.common import ONNXTOP, Options, case_name, heading, row
from onnxtop.profiler.analysis.compare import compare
from onnxtop.profiler.formats.opening import read_frames
from onnxtop.profiler.frame import Frame

_BUILDS = 21
_CAUGHT_SHARE = 0.9

_Pairs = Sequence[tuple[Frame, Frame]]


def run(options: Options) -> None:
    with tempfile.TemporaryDirectory() as folder:
        suite = _write_suite(options, Path(folder))
        builds = [_run_suite(suite, options, Path(folder, str(n))) for n in range(_BUILDS)]
    heading(
        "Model",
        "Spread of the rounds",
        "Identical builds that fail: plain rule",
        "With --beyond-noise",
        "Slowdown caught 9 times in 10",
    )
    for case, frames in zip(options.cases, zip(*builds, strict=True), strict=True):
        pairs = [*pairwise(frames), *pairwise(reversed(frames))]
        plain, gated = (_failures(pairs, beyond_noise=flag) for flag in (False, True))
        row(
            case_name(case),
            f"{statistics.median(map(_spread, frames)):.1%}",
            f"{plain} of {len(pairs)}",
            f"{gated} of {len(pairs)}",
            _smallest_caught(pairs),
        )


def _write_suite(options: Options, folder: Path) -> Path:
    lines = ["[defaults]", f"duration = {options.seconds}", "verify = false"]
    for number, case in enumerate(options.cases):
        model = str(Path(case.model).absolute()) if Path(case.model).exists() else case.model
        lines += ["[[models]]", f'name = "{number}"', f"model = {json.dumps(model)}"]
        lines.append(f"batch = {case.batch}")
    (folder / "suite.toml").write_text("\n".join(lines))
    return folder / "suite.toml"


def _run_suite(suite: Path, options: Options, folder: Path) -> list[Frame]:
    flags = ["--rounds", str(options.rounds), "--output-dir", str(folder)]
    subprocess.run([*ONNXTOP, "suite", str(suite), *flags], check=True, capture_output=True)
    return [read_frames(folder / f"{number}.json")[0] for number in range(len(options.cases))]


def _spread(frame: Frame) -> float:
    assert frame.timing
    return (max(frame.timing.rounds_ms) - min(frame.timing.rounds_ms)) / frame.timing.total_ms


def _failures(pairs: _Pairs, *, beyond_noise: bool) -> int:
    return sum(compare("", *pair, beyond_noise=beyond_noise).mark == "slower" for pair in pairs)


def _smallest_caught(pairs: _Pairs) -> str:
    for tenths in range(1, 3000):
        slowed = [(old, _slowed(new, 1 + tenths / 1000)) for old, new in pairs]
        if _failures(slowed, beyond_noise=True) >= _CAUGHT_SHARE * len(pairs):
            return f"{tenths / 1000:.1%}"
    return "over 300%"


def _slowed(frame: Frame, factor: float) -> Frame:
    """The frame as if each of its rounds had taken that much longer."""
    timing = frame.timing
    assert timing
    rounds_ms = tuple(factor * each for each in timing.rounds_ms)
    slower = replace(
        timing, total_ms=factor * timing.total_ms, rate=timing.rate / factor, rounds_ms=rounds_ms
    )
    return replace(frame, timing=slower, profile=None)
