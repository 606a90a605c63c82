"""`onnxtop perf` as a Python call. Every command imports this file, so it imports little."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsFloat, SupportsIndex

from onnxtop.profiler.errors import InputError

if TYPE_CHECKING:
    from onnxtop.profiler.frame import Frame


class Snapshot:
    """A finished measurement. Only `profile` makes one."""

    def __init__(self, frame: "Frame") -> None:
        assert frame.timing
        assert frame.batch is not None
        self._frame = frame
        self.batch_size: int = frame.batch
        self.rate: float = frame.timing.rate
        """Inferences a second."""
        self.total_time_ms: float = frame.timing.total_ms
        """The trimmed mean of a run."""

    def report(self, *, detailed: bool = False) -> str:
        """The text that `onnxtop perf` prints."""
        from onnxtop.profiler.formats.report.writing import write_report

        return write_report(self._frame, detailed=detailed)

    def to_dict(self) -> dict[str, Any]:
        """The object that `onnxtop perf --json` prints."""
        import json

        from onnxtop.profiler.formats.snapshot.writing import snapshot_json

        return dict(json.loads(snapshot_json(self._frame)))

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the text and its JSON file, never over existing ones. Returns the text's path."""
        from onnxtop.profiler.formats.snapshot.writing import save_snapshot_as

        return save_snapshot_as(self._frame, Path(path))


def profile(
    model: str | os.PathLike[str],
    *,
    iterations: SupportsIndex | None = None,
    duration: SupportsFloat | None = None,
    host: str | None = None,
    remote_command: str | None = None,
    **options: Any,
) -> Snapshot:
    """Measure `model` in a process of its own. `options` are the run options, such as `batch=8`."""
    from onnxtop.profiler.formats.flags import refuse_unknown_choices
    from onnxtop.profiler.monitor.measure import measure
    from onnxtop.profiler.monitor.remote.launchers import launcher_for
    from onnxtop.profiler.settings import RunSettings

    runs, seconds = _plain(iterations), _plain(duration)
    if runs is not None and seconds is not None:
        raise InputError("give iterations or duration, not both")
    if runs is not None and not (isinstance(runs, int) and 0 < runs < 2**63):
        raise InputError(f"iterations must be a whole number from 1, not {runs!r}")
    if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
        raise InputError(f"duration must be a number of seconds above 0, not {seconds!r}")
    settings = RunSettings.checked(**_plain({"model": model, **options}))
    refuse_unknown_choices(settings)
    launcher = launcher_for(host, _plain(remote_command))
    return Snapshot(measure(settings, iterations=runs, duration=seconds, launcher=launcher))


def _plain(value: Any) -> Any:
    """The value with Python's own types in place of NumPy's scalars and arrays, and of paths."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value
