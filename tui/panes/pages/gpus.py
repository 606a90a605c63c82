"""All GPUs of the node, with their load."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from textual.binding import BindingType

from onnxtop.profiler import units
from onnxtop.profiler.frame import Device, Poll
from onnxtop.profiler.protocol.commands import WatchGpus
from onnxtop.tui.keys import DEVICE_KEYS
from onnxtop.tui.panes.gauges.device import memory_text, power_text, with_unit
from onnxtop.tui.panes.scrolling import ListPane
from onnxtop.tui.render.charts import meter
from onnxtop.tui.render.drawing import BOX_MARGIN, Line, box, fit, message_box
from onnxtop.tui.state.session import LiveSession

_REDRAW_S = 0.25
_TITLE = "GPUs of this node"
_HEADINGS = ("Busy", "Power", "Memory", "Temp", "Procs")
_WIDTHS = (5, 11, 13, 6, 6)


class GpuList(ListPane):
    """A row for each GPU. They are polled only while it is on screen, since that can be slow."""

    BINDINGS: ClassVar[list[BindingType]] = [*DEVICE_KEYS]

    first_row_y = 2

    def __init__(self, session: LiveSession, move_to: Callable[[Device], None]) -> None:
        super().__init__(session)
        assert session.source
        self._source = session.source
        self._move_to = move_to

    @property
    def _polls(self) -> Sequence[Poll] | None:
        return self._source.gpus

    def on_mount(self) -> None:
        self._source.send(WatchGpus(wanted=True))
        self.set_interval(_REDRAW_S, self.redraw)

    def on_unmount(self) -> None:
        self._source.send(WatchGpus(wanted=False))

    def row_count(self) -> int:
        return len(self._polls or ())

    def action_open(self) -> None:
        if self._polls:
            self._move_to(self._polls[self.cursor].device)

    def draw(self, width: int, height: int) -> list[Line]:
        inner = width - BOX_MARGIN
        if not (polls := self._polls):
            none = "No sensor sees a GPU. 'onnxtop doctor' says why."
            return message_box(_TITLE, "looking for GPUs" if polls is None else none, width, height)
        room = inner - 2 - 9 - sum(_WIDTHS)
        name_width = min(max(len(poll.device.name) for poll in polls) + 15, max(room - 8, 8))
        bar_width = max(room - name_width, 0)
        figures = "".join(fit(h, w, right=True) for h, w in zip(_HEADINGS, _WIDTHS, strict=True))
        headings = f"  {'GPU':<9}{fit('Name', name_width + bar_width)}{figures}"
        rows = [
            self.marked(index, self._row(polls[index], name_width, bar_width))
            for index in self.rows_around_cursor(height - 3)
        ]
        return box(
            [[(headings, "muted")], *rows],
            width,
            height,
            title=[(_TITLE, "text bold")],
            thumb=self.thumb(),
        )

    def _row(self, poll: Poll, name_width: int, bar_width: int) -> Line:
        device, reading, setup = poll.device, poll.reading, self.session.frame.setup
        usable = self.session.visible_device(device)
        is_ours = setup is not None and setup.device == usable
        number = f"{usable.ordinal}{' ● ours' * is_ours}" if usable else "hidden"
        name = f"{device.name}  {device.pci_address or ''}"
        name = name if len(name) < name_width else device.name
        line = [
            (fit(number, 9), "text" if usable else "muted"),
            (fit(name, name_width - 1), "text"),
        ]
        if reading.failure:
            return [*line, (f" {units.MISSING}: {reading.failure}", "muted")]
        texts = (
            with_unit(reading.busy_percent, "%"),
            power_text(reading),
            memory_text(reading),
            with_unit(reading.temperature_c, "°C"),
            with_unit(reading.processes, ""),
        )
        figures = (
            fit(t or units.MISSING, w, right=True) for t, w in zip(texts, _WIDTHS, strict=True)
        )
        load = meter((reading.busy_percent or 0) / 100, bar_width, "kernel")
        return [*line, (" ", "text"), *load, ("".join(figures), "text")]
