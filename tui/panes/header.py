"""The top line: what is running, where, and in what state."""

import time
from collections.abc import Iterable, Iterator

from onnxtop.profiler import units
from onnxtop.profiler.analysis.noise import has_settled
from onnxtop.profiler.frame import Device, Frame
from onnxtop.profiler.options import Trait
from onnxtop.profiler.settings import OPTIONS, RunSettings, options_without
from onnxtop.profiler.stages import Stage, stage_text
from onnxtop.tui.panes.base import FittedPane
from onnxtop.tui.render.drawing import Line, fit_name, spread
from onnxtop.tui.render.figures import stopwatch
from onnxtop.tui.render.titles import device_title, dim_titles, model_title
from onnxtop.tui.state.session import LiveSession, OverviewSession, SavedSession

HEIGHT_FOR_GAUGES = 14
"""The least height of a screen that has the gauges.

On a lower one the rate pane is hidden, and the header shows the rate.
"""

_LONG_RUN_S = 3
_SHOWN_AS_FLAGS = options_without(Trait.HEADLINE)


class Header(FittedPane):
    def draw(self, width: int, height: int) -> list[Line]:
        session = self.session
        if isinstance(session, OverviewSession) and session.opened is None:
            what, state = session.overview.headline(session.frames)
            state = [("paused", "warning bold")] if session.paused else state
            return [spread([(" ", "text"), *what], [*state, (" ", "text")], width)]
        frame, baseline = session.frame, session.baseline
        state = [*self._state(), (" ", "text")]
        name = model_title(frame.setup) if frame.setup else self._requested_model()
        name = f"{session.host}:{name}" if session.host else name
        name = fit_name(session.opened or name, max(width // 3, 16)).rstrip()
        facts = [(f" {name}  ", "accent bold"), ("  ".join(_facts(frame)), "text")]
        if frame.timing and self.screen.size.height < HEIGHT_FOR_GAUGES:
            unit = "tokens/s" if frame.generation else "inf/s"
            facts.insert(1, (f"{units.rate(frame.timing.rate)} {unit}  ", "text bold"))
        lines = [spread(facts, state, width)]
        if baseline:
            described = [model_title(baseline.setup)] if baseline.setup else ["a report"]
            described += [*_work(baseline), *_differences(baseline, frame)]
            if baseline.taken_at:
                described.append(time.strftime("%b %d %H:%M:%S", time.localtime(baseline.taken_at)))
            lines.append([(" vs pinned  ", "warning"), ("  ".join(described), "muted")])
        return lines

    def _requested_model(self) -> str:
        if isinstance(self.session, LiveSession):
            return self.session.settings.model.rstrip("/").rpartition("/")[2] or "onnxtop"
        return "perf report"

    def _state(self) -> Line:
        frame = self.session.frame
        status = frame.status
        if isinstance(self.session, SavedSession):
            return [(self.session.label, "muted")]
        if self.session.is_choosing:
            return []
        clock = (f"  {stopwatch(status.elapsed_s)}", "muted")
        if self.session.paused:
            return [("paused", "warning bold"), clock]
        if status.failure:
            return [(status.state, "bad bold"), clock]
        if frame.program:
            return [("ended" if status.state == "finished" else "watching", "text"), clock]
        if status.stage or status.state == "starting":
            stage = stage_text(status.stage or Stage.STARTING, status.stage_percent)
            return [(stage, "warning"), (f"  {stopwatch(status.stage_s)}", "muted")]
        if status.stage_s >= _LONG_RUN_S:
            return [(f"{status.stage_s:.0f} s into a run", "text"), clock]
        settled = has_settled(frame)
        words = {True: ("steady", "good"), False: ("unsettled", "warning")}
        return [("measuring", "text") if settled is None else words[settled], clock]


def _differences(pinned: Frame, now: Frame) -> Iterator[str]:
    """What else the pinned run had that this one has not."""
    if not (pinned.setup and pinned.settings and now.setup and now.settings):
        return
    if pinned.setup.device != now.setup.device:
        yield from _place(pinned.setup.device)
    if pinned.settings.threads != now.settings.threads:
        yield _threads(pinned.settings)
    if pinned.settings.prompt != now.settings.prompt:
        yield "another prompt"
    for name, size in () if pinned.generation else pinned.setup.dims.items():
        if now.setup.dims.get(name, size) != size and name not in now.setup.batch_dims:
            yield f"{name} {size}"
    for field in _SHOWN_AS_FLAGS:
        if getattr(pinned.settings, field) != getattr(now.settings, field):
            yield " ".join(pinned.settings.flags(field)) or f"no {OPTIONS[field].flag}"


def _facts(frame: Frame) -> list[str]:
    """What runs and where, in words. The most telling come first, since the end may be cut."""
    if not (setup := frame.setup):
        return _work(frame)
    facts = _work(frame, () if frame.phases else dim_titles(setup))
    if frame.settings and (frame.settings.threads or not setup.device.is_gpu):
        facts.append(_threads(frame.settings))
    return [*facts, *_place(setup.device)]


def _work(frame: Frame, dims: Iterable[str] = ()) -> list[str]:
    facts = [f"batch {frame.batch}", *dims] if frame.batch else [*dims]
    facts += [frame.generation.lengths] if frame.generation else []
    if setup := frame.setup:
        has_tf32 = setup.tf32 and setup.precision not in ("fp16", "bf16")
        facts += [setup.precision + (" (TF32)" if has_tf32 else ""), setup.provider_label]
    return facts


def _threads(settings: RunSettings) -> str:
    return units.counted(settings.threads, "thread") if settings.threads else "auto threads"


def _place(device: Device) -> list[str]:
    return [*([f"GPU {device.ordinal}"] if device.is_gpu else []), device_title(device)]
