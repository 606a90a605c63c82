"""What a batch command says on stderr while a model is being measured."""

from collections.abc import Callable

from onnxtop.profiler import units
from onnxtop.profiler.frame import Frame
from onnxtop.tui.console.output import Progress


def show_progress(
    progress: Progress, label: str = "", *, with_notes: bool = True
) -> Callable[[Frame], None]:
    """Make an `on_progress` for `measure`. It prints each of the set-up's notes once."""
    prefix = f"{label}: " if label else ""
    told: set[str] = set()

    def show(frame: Frame) -> None:
        for note in frame.setup.notes if frame.setup and with_notes else ():
            if note not in told:
                told.add(note)
                progress.note(prefix + note)
        stage, detail = _activity(frame)
        progress.show_stage(prefix + stage, frame.status.stage_percent, detail)

    return show


def _activity(frame: Frame) -> tuple[str, str]:
    status, timing = frame.status, frame.timing
    if status.failure:
        return "waiting", f"({status.failure.message})"
    if status.stage:
        return status.stage, f"{status.stage_s:.0f} s"
    figures = f", {timing.runs} runs of {units.duration(timing.total_ms)}" if timing else ""
    return "measuring", f"{status.elapsed_s:.0f} s{figures}"
