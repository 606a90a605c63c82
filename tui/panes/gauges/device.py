"""The device: power, load, memory, clock and temperature, each with its history."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from onnxtop.profiler import units
from onnxtop.profiler.frame import Frame, Reading, Sensors, Timing
from onnxtop.tui.panes.base import Pane
from onnxtop.tui.render.charts import graph, meter, pillars
from onnxtop.tui.render.drawing import (
    BOX_MARGIN,
    Line,
    box,
    first_that_fits,
    fit,
    joined,
    message_box,
    width_of,
)
from onnxtop.tui.render.figures import change, why_missing

_HOTTEST_C = 100.0
_GIB = 2**30


@dataclass(frozen=True)
class _Gauge:
    """One reading of the device, with what its graph needs."""

    label: str
    field: str
    """The name of its field in `Reading`, to look up why it is missing."""
    text: str | None
    history: Sequence[float]
    full_scale: float | None
    role: str
    plot: Callable[[int, int], list[Line]] | None = None
    """Given a width and a height, it draws something else in place of the history."""


class DevicePane(Pane):
    def draw(self, width: int, height: int) -> list[Line]:
        frame = self.session.frame
        inner, rows = width - BOX_MARGIN, max(height - 2, 0)
        on_cpu = frame.setup is not None and not frame.setup.device.is_gpu
        name = "Host" if on_cpu else "GPU" if frame.setup else "Device"
        if not (sensors := frame.sensors):
            return message_box(name, _why_no_sensors(frame), width, height)
        gauges = _host_gauges(sensors, frame.timing) if on_cpu else _gauges(sensors)
        shown, spare = gauges[:rows], gauges[rows:]
        text_width = max((len(gauge.text or "") for gauge in shown), default=0)
        body: list[Line] = []
        working = _utilisation(sensors.latest)
        metered = working if len(working) <= rows - len(shown) else {}
        extra_rows = rows - len(shown) - len(metered)
        for gauge in shown:
            tall = extra_rows if gauge.history and gauge.text else 0
            extra_rows -= tall
            body += _lines(gauge, sensors.latest, inner, max(text_width, 3), 1 + tall)
            if gauge.field == "busy_percent":
                body += (_meter(*each, inner, max(text_width, 3)) for each in metered.items())
        title = [(name, "text bold")]
        if causes := sensors.latest.throttling:
            title += [(" · ", "muted"), (f"throttled: {', '.join(causes)}", "warning bold")]
        baseline = self.session.baseline
        pinned = baseline.sensors if baseline else None
        per = "/tok" if frame.generation else "/inf"
        corner = _energy(sensors, pinned, per, inner - width_of(title) - 3)
        readings = joined([(gauge.text, "text")] for gauge in spare if gauge.text)
        held = _run_memory(sensors, pinned, inner)
        footnote = (held or readings) if on_cpu else (readings or held)
        if working and not metered:  # it says more than a clock does, so it is the last to go
            brief = [(" ".join(f"{name} {share:.0%}" for name, share in working.items()), "text")]
            footnote = first_that_fits([joined([brief, footnote]), brief], inner)
        return box(body, width, height, title=title, corner=corner, footnote=footnote)


def _utilisation(reading: Reading) -> dict[str, float]:
    percents = {
        "SM": reading.sm_percent,
        "TC": reading.tensor_percent,
        "BW": reading.bandwidth_percent,
    }
    return {name: percent / 100 for name, percent in percents.items() if percent is not None}


def _meter(name: str, share: float, width: int, text_width: int) -> Line:
    figure = fit(f"{share:.0%}", text_width, right=True) + " "
    bar = meter(share, max(width - 6 - len(figure), 0), "kernel")
    return [(fit(f" {name}", 6), "muted"), (figure, "text"), *bar]


def _energy(sensors: Sensors, pinned: Sensors | None, per: str, width: int) -> Line:
    if (joules := sensors.energy_per_inference_j) is None:
        return []
    versus = change(joules, pinned.energy_per_inference_j if pinned else None)
    wordings = [[(units.energy(joules) + unit, "text")] for unit in (per, "")]
    return first_that_fits([joined([wording, versus], " ") for wording in wordings], width)


def _run_memory(sensors: Sensors, pinned: Sensors | None, width: int) -> Line:
    """A line on the memory that this run holds, as against that of all processes."""
    if (held := sensors.run_memory_bytes) is None:
        return []
    line = [(f"this run holds {units.size(held)}", "muted")]
    versus = change(held, pinned.run_memory_bytes if pinned else None)
    return first_that_fits([joined([line, versus], " "), line, []], width)


def power_text(reading: Reading) -> str | None:
    if reading.power_w is None:
        return None
    cap = f"/{reading.power_cap_w:.0f}" if reading.power_cap_w else ""
    return f"{reading.power_w:.0f}{cap} W"


def memory_text(reading: Reading) -> str | None:
    if reading.memory_used_bytes is None:
        return None
    used = reading.memory_used_bytes / _GIB
    total = f"/{reading.memory_total_bytes / _GIB:.0f}" if reading.memory_total_bytes else ""
    return f"{used:.1f}{total} GiB" if used < 10 else f"{used:.0f}{total} GiB"


def with_unit(value: float | None, unit: str) -> str | None:
    return None if value is None else f"{value:.0f}{unit}"


def _host_gauges(sensors: Sensors, timing: Timing | None) -> list[_Gauge]:
    """The cores and the runner's share of them, then what else the host tells."""
    gauges = {gauge.field: gauge for gauge in _gauges(sensors)}
    gauges["memory_used_bytes"] = replace(gauges["memory_used_bytes"], label="RAM")
    busy = replace(gauges.pop("busy_percent"), label="CPU")
    ours = []
    if cores := [percent / 100 for percent in sensors.latest.core_percents]:
        text = f"{busy.text} of {len(cores)}"
        busy = replace(busy, label="Cores", text=text, plot=partial(pillars, cores, role=busy.role))
        if used := timing and timing.cpu and timing.cpu.cores:
            plot = partial(_share, used / len(cores))
            ours.append(_Gauge("Ours", "", f"{used:.1f} cores", (), None, "accent", plot))
    return sorted([busy, *ours, *gauges.values()], key=lambda gauge: gauge.text is None)


def _share(share: float, width: int, height: int) -> list[Line]:
    return [meter(share, width, "accent")]


def _gauges(sensors: Sensors) -> list[_Gauge]:
    now = sensors.latest
    return [
        _Gauge(
            "Power", "power_w", power_text(now), sensors.power_history_w, now.power_cap_w, "power"
        ),
        _Gauge(
            "Busy",
            "busy_percent",
            with_unit(now.busy_percent, "%"),
            sensors.busy_history_percent,
            100,
            "kernel",
        ),
        _Gauge(
            "VRAM",
            "memory_used_bytes",
            memory_text(now),
            sensors.memory_history_bytes,
            now.memory_total_bytes,
            "copy",
        ),
        _Gauge(
            "Clock",
            "clock_mhz",
            with_unit(now.clock_mhz, " MHz"),
            sensors.clock_history_mhz,
            None,
            "accent",
        ),
        _Gauge(
            "Temp",
            "temperature_c",
            with_unit(now.temperature_c, "°C"),
            sensors.temperature_history_c,
            _HOTTEST_C,
            "warning",
        ),
    ]


def _lines(gauge: _Gauge, reading: Reading, width: int, text_width: int, height: int) -> list[Line]:
    label = (fit(gauge.label, 6), "muted")
    if gauge.text is None:
        reason = reading.missing.get(gauge.field)
        return [[label, (f"{units.MISSING}: {reason}" if reason else units.MISSING, "muted")]]
    margin = len(label[0]) + text_width + 1
    high = gauge.full_scale or max(gauge.history, default=1)
    plot = gauge.plot or partial(graph, gauge.history, low=0, high=high, role=gauge.role)
    first, *rest = plot(max(width - margin, 0), height)
    figure = (fit(gauge.text, text_width, right=True) + " ", "text")
    return [[label, figure, *first], *([(" " * margin, "text"), *line] for line in rest)]


def _why_no_sensors(frame: Frame) -> str:
    if frame.timing and frame.status.state == "running":
        return f"{units.MISSING}: no sensor can be read; 'onnxtop doctor' says why"
    return why_missing(frame)
