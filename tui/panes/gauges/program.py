"""The box that a program's model has in place of the load's."""

from onnxtop.profiler import units
from onnxtop.tui.panes.base import Pane
from onnxtop.tui.render.charts import meter
from onnxtop.tui.render.drawing import BOX_MARGIN, Line, box, first_that_fits, fit, joined, spread
from onnxtop.tui.render.figures import whole_percent

_LABEL_WIDTH = 8
_SHARE_WIDTH = 5


class CallsPane(Pane):
    def draw(self, width: int, height: int) -> list[Line]:
        program, load = self.session.frame.program, self.session.frame.load
        if not (program and load):
            return []
        inner, share = width - BOX_MARGIN, program.share_in_run or 0
        per_s = [(units.rate(load.achieved_rate or 0), "text"), ("/s", "muted")]
        body = [
            spread([(f"{program.calls:,}", "text")], per_s, inner),
            [
                (fit("in run", _LABEL_WIDTH), "muted"),
                *meter(share, inner - _LABEL_WIDTH - _SHARE_WIDTH, "kernel"),
                (fit(whole_percent(share), _SHARE_WIDTH, right=True), "text"),
            ],
        ]
        if program.first_ms is not None:
            first = [(units.duration(program.first_ms), "text")]
            body.append(spread([("first call", "muted")], first, inner))
        facts = [[(fact, "muted")] for fact in program.tallies()[1:]]
        footnote = first_that_fits([joined(facts[:count]) for count in (3, 2, 1)], inner)
        return box(body, width, height, title=[("Calls", "text bold")], footnote=footnote)
