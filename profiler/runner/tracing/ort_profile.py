"""Taking the profile that ONNX Runtime writes from a session."""

from pathlib import Path

from onnxtop.profiler.backends.tracer import TracerUnavailableError
from onnxtop.profiler.ort.node_profile import ProfiledRun, parse_profile
from onnxtop.profiler.ort.runtime import OrtObject


def discard_profile(session: OrtObject) -> None:
    """Turn a session's profiler off."""
    Path(session.end_profiling()).unlink(missing_ok=True)


def take_profile(session: OrtObject, least: int = 1) -> list[ProfiledRun]:
    """Turn a session's profiler off, and read the runs that it recorded: at least `least`."""
    origin_ns = session.get_profiling_start_time_ns()
    return take_file(Path(session.end_profiling()), origin_ns, least)


def take_file(path: Path, origin_ns: int, least: int = 1) -> list[ProfiledRun]:
    """Read the runs of a profile, and remove it."""
    try:
        text = path.read_bytes()
        path.unlink()
    except OSError as error:
        raise TracerUnavailableError(f"cannot read the node profile: {error.strerror}") from None
    if not text[-8:].rstrip().endswith(b"]"):
        raise TracerUnavailableError(f"the node profile is cut off: is {path.parent} full?")
    if len(runs := parse_profile(text, origin_ns)) < least:
        raise TracerUnavailableError("a run executes too many nodes to record")
    return runs
