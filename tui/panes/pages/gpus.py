"""All GPUs of the node, with their load."""

import contextlib
import threading
from collections.abc import Callable
from typing import ClassVar

from textual.binding import BindingType

from onnxtop.profiler import units
from onnxtop.profiler.backends.sensor import Sensor, SensorUnavailableError
from onnxtop.profiler.frame import Device, Reading
from onnxtop.profiler.monitor import sensors
from onnxtop.tui.keys import DEVICE_KEYS
from onnxtop.tui.panes.gauges.device import memory_text, power_text, with_unit
from onnxtop.tui.panes.scrolling import ListPane
from onnxtop.tui.render.charts import meter
from onnxtop.tui.render.drawing import BOX_MARGIN, Line, box, fit, message_box
from onnxtop.tui.state.session import Session

_TITLE = "GPUs of this node"
_POLL_S = 1.0
_HEADINGS = ("Busy", "Power", "Memory", "Temp", "Procs")
_WIDTHS = (5, 11, 13, 6, 6)


class GpuList(ListPane):
    """Reads the sensors in a thread, and only while it is on screen: they can be slow."""

    BINDINGS: ClassVar[list[BindingType]] = [*DEVICE_KEYS]

    first_row_y = 2

    def __init__(self, session: Session, move_to: Callable[[Device], None]) -> None:
        super().__init__(session)
        self._move_to = move_to
        self._readings: list[tuple[Device, Reading | str]] | None = None
        self._closed_event = threading.Event()

    def on_mount(self) -> None:
        threading.Thread(target=self._watch, name="gpu-list", daemon=True).start()

    def on_unmount(self) -> None:
        self._closed_event.set()

    def row_count(self) -> int:
        return len(self._readings or ())

    def action_open(self) -> None:
        if self._readings:
            self._move_to(self._readings[self.cursor][0])

    def draw(self, width: int, height: int) -> list[Line]:
        inner = width - BOX_MARGIN
        if not (readings := self._readings):
            none = "No sensor sees a GPU. 'onnxtop doctor' says why."
            return message_box(
                _TITLE, "looking for GPUs" if readings is None else none, width, height
            )
        room = inner - 2 - 9 - sum(_WIDTHS)
        name_width = min(max(len(device.name) for device, _ in readings) + 15, max(room - 8, 8))
        bar_width = max(room - name_width, 0)
        figures = "".join(fit(h, w, right=True) for h, w in zip(_HEADINGS, _WIDTHS, strict=True))
        headings = f"  {'GPU':<9}{fit('Name', name_width + bar_width)}{figures}"
        rows = [
            self.marked(index, self._row(*readings[index], name_width, bar_width))
            for index in self.rows_around_cursor(height - 3)
        ]
        return box(
            [[(headings, "muted")], *rows],
            width,
            height,
            title=[(_TITLE, "text bold")],
            thumb=self.thumb(),
        )

    def _row(self, device: Device, reading: Reading | str, name_width: int, bar_width: int) -> Line:
        setup = self.session.frame.setup
        usable = self.session.usable(device)
        is_ours = setup is not None and setup.device == usable
        number = f"{usable.ordinal}{' ● ours' * is_ours}" if usable else "hidden"
        name = f"{device.name}  {device.pci_address or ''}"
        name = name if len(name) < name_width else device.name
        line = [
            (fit(number, 9), "text" if usable else "muted"),
            (fit(name, name_width - 1), "text"),
        ]
        if isinstance(reading, str):
            return [*line, (f" {units.MISSING}: {reading}", "muted")]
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

    def _watch(self) -> None:
        with contextlib.ExitStack() as cleanup:
            opened: list[tuple[Device, Sensor | str]] = []
            for device in sensors.list_gpus():
                try:
                    sensor = cleanup.enter_context(contextlib.closing(sensors.open_sensor(device)))
                    opened.append((device, sensor))
                except SensorUnavailableError as error:
                    opened.append((device, str(error)))
            while not self._closed_event.is_set():
                self._readings = [(d, s if isinstance(s, str) else s.read()) for d, s in opened]
                self.call_later(self.redraw)  # posts a message, which any thread may do
                self._closed_event.wait(_POLL_S)
