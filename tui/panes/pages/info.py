"""What was run and how it was measured, in the report's own words, and the runner's log."""

from onnxtop.profiler.formats.report.details import UNDER_A_FINDING, describe
from onnxtop.tui.panes.scrolling import Document
from onnxtop.tui.render.drawing import Line, fit, hanging, section, wrap
from onnxtop.tui.render.figures import NEEDS_JSON, why_missing

_ON_OTHER_PAGES = ("Finding", *UNDER_A_FINDING)


class InfoPage(Document):
    def heading(self) -> Line:
        return [("This run", "text bold")]

    def body(self, width: int) -> list[Line]:
        frame = self.session.frame
        lines: list[Line] = []
        for fact in describe(frame)[1:]:
            label, _, text = fact.strip().partition(": ")
            if label not in _ON_OTHER_PAGES:
                style = "bad bold" if label == "Failure" else "text"
                lines += hanging((fit(label, 14), "muted"), text, width, style)
        if not lines:
            return wrap(why_missing(frame, NEEDS_JSON), width, "muted")
        if setup := frame.setup:  # not in the report, which people paste in public
            origin = {"Host": setup.host, "Driver": setup.driver, "onnxtop": setup.onnxtop_version}
            for label in filter(origin.get, origin):
                lines += hanging((fit(label, 14), "muted"), str(origin[label]), width)
        if frame.sensors and frame.sensors.latest.missing:
            lines += section(f"Not read by {frame.sensors.source}", width)
            for field, reason in frame.sensors.latest.missing.items():
                lines += hanging((fit(field, 20), "muted"), reason, width)
        if frame.program:
            return lines
        lines += section("Runner's log", width)
        return lines + wrap("\n".join(frame.status.log) or "(empty)", width, "muted")
