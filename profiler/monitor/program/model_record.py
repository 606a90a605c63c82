"""All that is known of one model of a program, and the frame that it makes."""

import contextlib
import os
import time
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from onnxtop.profiler.backends.registry import provider_named
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.frame import Device, Frame, Program, Setup, Status
from onnxtop.profiler.hook import wire
from onnxtop.profiler.model.graph.model_file import Model, read_model
from onnxtop.profiler.monitor.program.captures import Capture
from onnxtop.profiler.monitor.program.shapes import ShapeCalls, phases_of
from onnxtop.profiler.monitor.program.traces import Traces
from onnxtop.profiler.monitor.program.traffic import Traffic
from onnxtop.profiler.monitor.sensor_log import SensorLog
from onnxtop.profiler.settings import OptimizationLevel, RunSettings
from onnxtop.profiler.units import MISSING, counted, percent
from onnxtop.profiler.version import VERSION

_MOST_NOTES = 16
_LEVELS = {level: level for level in get_args(OptimizationLevel) if level != "all"}
_GENAI = (
    "onnxruntime-genai hides its sessions: its own calls are timed, and there are no shapes, nodes"
    " or feeds to capture"
)


class ModelRecord:
    def __init__(self, name: str, facts: wire.Model) -> None:
        self.name, self.facts = name, facts
        self.traffic = Traffic()
        self.capture: Capture | None = None
        self.no_tracing: str | None = None
        """The hook's word on why there will be no more kernel times."""
        self._shapes: dict[object, ShapeCalls] = {}
        self._is_bound = False
        self._notes = [_GENAI] if facts.is_genai else []
        model = _read(facts)
        self.setup = _setup(name, facts, model)
        self.traces = Traces(self.setup, model)

    @property
    def settings(self) -> RunSettings:
        """The nearest that a run of onnxtop's own comes to the program's session."""
        facts, setup = self.facts, self.setup
        options = {} if setup.provider == "cpu" else facts.provider_options
        settings = RunSettings(
            model=facts.origin,
            provider=setup.provider,
            device=setup.device.ordinal,
            threads=facts.threads or None,
            session_options=facts.session_options,
            optimization=_LEVELS.get(facts.optimization),
            custom_op_libraries=tuple(facts.custom_op_libraries),
            offload_copy=setup.device.is_gpu and not (self._is_bound or facts.is_genai),
        )
        return replace(settings, **provider_named(setup.provider).settings_for(options))

    def shape(self, shape: wire.Shape) -> ShapeCalls:
        """The calls of a shape, which several processes may have."""
        self._is_bound |= shape.is_bound
        calls = ShapeCalls(shape, self.facts.batched_input)
        key: object = (calls.name, frozenset(calls.inputs))
        if key not in self._shapes and len(self._shapes) >= wire.MOST_SHAPES:
            key, calls.name, calls.is_named = calls.batch, wire.OTHER_SHAPES, True
        return self._shapes.setdefault(key, calls)

    def note(self, text: str) -> None:
        if text not in self._notes and len(self._notes) < _MOST_NOTES:
            self._notes.append(text)

    def frame(self, log: SensorLog, *, is_live: bool) -> Frame:
        traffic = self.traffic
        timing, load, program = traffic.figures(is_live=is_live)
        shapes = [each for each in self._shapes.values() if each.calls]
        commonest = max(shapes, key=lambda each: each.calls, default=None)
        program = replace(
            program,
            shapes=sum(not each.is_named for each in shapes),
            switches=sum(each.switches for each in shapes),
            switching_ms=max(0.0, sum(each.lost_ms for each in shapes)) if shapes[1:] else 0.0,
            traced_share=self.traces.traced_calls / (sum(each.calls for each in shapes) or 1),
            wanted_provider=self.facts.wanted,
            why_not=self.facts.why_not,
        )
        inputs = commonest.inputs if commonest and not commonest.is_named else ()
        tracing = self.traces.tracing()
        unavailable = self.no_tracing or tracing.unavailable or self._why_untraced(is_live)
        span = traffic.span(is_live=is_live)
        elapsed_s = span[1] - traffic.busy.first_ns / 1e9
        return Frame(
            taken_at=time.time(),
            status=Status("running" if is_live else "finished", elapsed_s=elapsed_s),
            settings=self.settings if self.setup.model_path else None,
            setup=replace(self.setup, inputs=inputs, notes=(*self._notes, *self._caveats(program))),
            batch=commonest.batch if commonest else None,
            timing=timing,
            rate_history=tuple(traffic.rate_history),
            latency_history_ms=traffic.latency_history_ms,
            profile=self.traces.profile,
            tracing=replace(tracing, unavailable=unavailable),
            sensors=log.summary(span, None),  # models share the power, so none has an energy
            placement=self.traces.placement,
            phases=phases_of(shapes),
            load=load,
            program=program,
        )

    def _why_untraced(self, is_live: bool) -> str | None:
        return None if is_live or self.traces.profile else "it ended before any call was traced"

    def _caveats(self, program: Program) -> list[str]:
        caveats = []
        if program.calls and not self.traffic.has_clean_calls:
            caveats.append("so few calls are all first or traced ones, which are slower")
        if unread := self.traffic.unread_calls:
            caveats.append(f"{counted(unread, 'call')} went untimed while onnxtop was held up")
        if self.traces.profile and program.traced_share < 1:
            share = percent(program.traced_share)
            caveats.append(f"the instructions are of shapes that make {share} of the calls")
        return caveats


def _read(facts: wire.Model) -> Model | None:
    with contextlib.suppress(InputError):  # the program may have removed it
        if Path(facts.origin).is_absolute() and Path(facts.origin).is_file():
            return read_model(Path(facts.origin))
    return None


def _setup(name: str, facts: wire.Model, model: Model | None) -> Setup:
    provider = provider_named(facts.provider)
    if provider.on_gpu:
        device = Device(
            provider.vendor, facts.device_name or "GPU", facts.device, facts.pci_address
        )
    else:
        (device,) = provider_named("cpu")(RunSettings(model="")).load()
    return Setup(
        model_name=name,
        model_path=facts.origin if Path(facts.origin).is_absolute() else "",
        provider=facts.provider,
        provider_label=facts.label,
        runtime_version=facts.runtime_version,
        device=device,
        precision=model.precision if model else MISSING,
        fused=provider.on_gpu and (provider.hides_nodes or facts.is_genai),
        graph_capture=facts.captures_graph,
        onnxtop_version=VERSION,
        host=os.uname().nodename,
    )
