"""How the time of one run splits into kernels, copies and overhead."""

from onnxtop.profiler import units
from onnxtop.profiler.analysis.findings.program import is_fairly_traced
from onnxtop.profiler.frame import Frame, Profile, Timing
from onnxtop.tui.panes.base import Pane
from onnxtop.tui.render.charts import histogram, meter
from onnxtop.tui.render.drawing import (
    BOX_MARGIN,
    Line,
    box,
    first_that_fits,
    fit,
    joined,
    message_box,
    width_of,
    wrap,
)
from onnxtop.tui.render.figures import change, whole_percent, why_missing

_LABEL_WIDTH = 9
_FIGURE_WIDTH = 10
_ROOM_FOR_FIGURES = 30


class SplitPane(Pane):
    """The box that shows the time of one run, with a bar for each part of it."""

    def draw(self, width: int, height: int) -> list[Line]:
        frame, baseline = self.session.shown, self.session.shown_baseline
        inner = width - BOX_MARGIN
        phase = self.session.phase if frame.generation else None  # a shape's name is too long
        name = (phase or ("mean run" if frame.counted_load else "run")).capitalize()
        if not (timing := frame.timing):
            return message_box(name, why_missing(frame), width, height)
        run_ms = frame.run_ms or 0
        title = [(f"{name} ", "text bold"), (units.duration(run_ms), "text")]
        corner = change(run_ms, baseline.run_ms if baseline else None)
        footnote = _excess(run_ms, frame.profile) if is_fairly_traced(frame) else []
        if width_of(title + corner) + 3 > inner:
            corner, footnote = [], corner or footnote
        body = self._bars(inner) or wrap(_why_no_split(frame), inner, "muted")
        if height - 7 >= 2 and len(timing.samples_ms) > 1:
            runs = "requests" if frame.counted_load else "runs"
            body += [[]] * (3 - len(body)) + [[(f"how long {runs} take", "muted")]]
            body += histogram(timing.samples_ms, inner, height - 8, "accent", timing.median_ms)
        body += [[]] * (height - 3 - len(body)) + [_facts(timing, frame.profile, inner)]
        return box(body, width, height, title=title, corner=corner, footnote=footnote)

    def _bars(self, width: int) -> list[Line]:
        frame, baseline = self.session.shown, self.session.shown_baseline
        parts, pinned = _parts(frame), _parts(baseline) if baseline else {}
        whole = sum(parts.values()) or 1.0
        on_host = frame.profile and frame.profile.clock == "host"
        labels = {"kernel": "nodes" if on_host else "kernels", "copy": "copies"}
        load = self.session.frame.load
        if load and frame.profile and frame.profile.runs_at_once == 1 < load.concurrency:
            labels["overhead"] = "sharing"  # traced alone, so the rest is mostly the others' doing
        lines: list[Line] = []
        for role, ms in parts.items():
            figures: Line = []
            if width >= _ROOM_FOR_FIGURES:
                text, style = (change(ms, pinned.get(role)) or [(units.duration(ms), "muted")])[0]
                figures.append((fit(text, _FIGURE_WIDTH, right=True), style))
            figures.append((fit(whole_percent(ms / whole), 5, right=True), "text"))
            room = width - _LABEL_WIDTH - sum(len(text) for text, _ in figures)
            label = (fit(labels.get(role, role), _LABEL_WIDTH), "text")
            lines.append([label, *meter(ms / whole, room, role), *figures])
        return lines


def _parts(frame: Frame) -> dict[str, float]:
    """The milliseconds in each part of a run, by the part's colour role.

    Traced times can exceed a clean run: overhead is then 0.
    """
    if not (frame.run_ms and frame.profile and is_fairly_traced(frame)):
        return {}
    overhead = max(frame.run_ms - frame.profile.total_ms, 0.0)
    if frame.profile.launches is None:  # on the CPU or in a report's text, copies are not apart
        return {"kernel": frame.profile.total_ms, "overhead": overhead}
    return {"kernel": frame.profile.kernel_ms, "copy": frame.profile.copy_ms, "overhead": overhead}


def _excess(run_ms: float, profile: Profile | None) -> Line:
    """A remark on how far the traced times exceed a clean run, if they do."""
    excess = profile.total_ms / run_ms - 1 if profile and run_ms else 0.0
    return [(f"traced sum {excess:+.0%}", "muted")] if excess >= 0.01 else []


def _facts(timing: Timing, profile: Profile | None, width: int) -> Line:
    facts = []
    if profile and profile.launches:
        facts.append(units.counted(profile.launches, "launch", "launches"))
    if timing.empty_run_ms is not None:
        facts.append(f"empty run {units.duration(timing.empty_run_ms)}")
    choices = [joined([(fact, "text")] for fact in facts[:n]) for n in (2, 1)]
    return first_that_fits(choices, width)


def _why_no_split(frame: Frame) -> str:
    if frame.profile and not is_fairly_traced(frame):
        return f"{units.MISSING}: few shapes were traced"
    if frame.tracing.unavailable:
        return f"{units.MISSING}: no kernel times"
    if frame.status.state == "running":
        return "waiting for the first trace"
    return why_missing(frame)
