"""The source of a user's own program: a frame for each model that it runs."""

import dataclasses
import threading
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from onnxtop.profiler.analysis.findings import find
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats.snapshot.writing import stem_of
from onnxtop.profiler.frame import Device, Frame, Profile
from onnxtop.profiler.hook import wire
from onnxtop.profiler.monitor.program.captures import Capture
from onnxtop.profiler.monitor.program.mailbox import Calls, Mailbox, Worker
from onnxtop.profiler.monitor.program.model_record import ModelRecord
from onnxtop.profiler.monitor.program.process import ProgramProcess
from onnxtop.profiler.monitor.program.shapes import ShapeCalls
from onnxtop.profiler.monitor.program.traces import Survey, TracedCall
from onnxtop.profiler.monitor.program.traffic import BusyTime
from onnxtop.profiler.monitor.sensor_log import SensorPoller
from onnxtop.profiler.monitor.source import SOLE, Source
from onnxtop.profiler.protocol.commands import CaptureFeeds, Command, TakeBurst

MOST_MODELS = 64

_POLL_S = 0.1
_SENSOR_POLL_S = 1.0
_MOST_PROBLEMS = 8


@dataclasses.dataclass
class _Numbers:
    """What one process means by its numbers, and its surveys by the model's."""

    models: dict[int, ModelRecord] = dataclasses.field(default_factory=dict)
    shapes: dict[int, ShapeCalls] = dataclasses.field(default_factory=dict)
    model_of: dict[int, int] = dataclasses.field(default_factory=dict)
    surveys: dict[int, Survey] = dataclasses.field(default_factory=dict)


class ProgramSource(Source):
    """Follows a program that has been started. `stop` ends the watching, and not the program."""

    commands = (TakeBurst, CaptureFeeds)

    def __init__(
        self, program: ProgramProcess, mailbox: Mailbox, feeds_dir: Path, burst_s: float | None
    ) -> None:
        """`burst_s` is the time between bursts, if they are to repeat."""
        self.program = program
        self.problems: list[str] = []
        """What the user should know of the program as a whole."""
        self.captures: list[tuple[str, Capture]] = []
        self._mailbox, self._feeds_dir, self._burst_s = mailbox, feeds_dir, burst_s
        self._records: dict[str, ModelRecord] = {}
        self._numbers: dict[Worker, _Numbers] = {}
        self._pollers: dict[Device, SensorPoller] = {}
        self._gpu_busy = BusyTime()
        self._cores: float | None = None
        self._last_burst = time.monotonic()
        self._is_live = True
        self._lock = threading.RLock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="program", daemon=True)

    @property
    def has_loaded_runtime(self) -> bool:
        return self._mailbox.was_used

    @property
    def is_live(self) -> bool:
        """False once the frames are final."""
        return self._is_live

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def frames(self) -> Mapping[str, Frame]:
        with self._lock:
            return {each.name: self._frame(each) for each in self._records.values()}

    def frame(self, name: str = SOLE) -> Frame:
        with self._lock:
            return next(map(self._frame, self._named(name)), Frame())

    def profile(self, name: str = SOLE) -> Profile | None:
        return next((each.traces.profile for each in self._named(name)), None)

    def send(self, command: Command, name: str | None = None) -> None:
        with self._lock:
            records, orders = self._named(name), self._mailbox.orders
            if isinstance(command, CaptureFeeds):
                for record in records:
                    self._start_capture(record)
            counts = orders.captures if isinstance(command, CaptureFeeds) else orders.bursts
            counts.update({each.facts.key: counts.get(each.facts.key, 0) + 1 for each in records})
            try:
                self._mailbox.order(orders)
            except OSError as error:
                self._tell(f"cannot reach the program: {error.strerror}")

    def _named(self, name: str | None) -> list[ModelRecord]:
        return [each for each in list(self._records.values()) if name in (None, each.name)]

    def _frame(self, record: ModelRecord) -> Frame:
        frame = record.frame(self._pollers[record.setup.device].log, is_live=self._is_live)
        assert frame.setup
        assert frame.program
        setup = replace(frame.setup, notes=(*frame.setup.notes, *self.problems))
        program, gpu = frame.program, self._gpu_busy
        if setup.device.is_gpu and gpu.span_ns:
            idle_share = 1 - gpu.busy_ns / gpu.span_ns
            program = replace(program, gpu_idle_share=idle_share, cores=self._cores)
        frame = replace(frame, setup=setup, program=program)
        return replace(frame, findings=find(frame))

    def _follow(self) -> None:
        try:
            while self._is_live:
                is_over = self._stopping.wait(_POLL_S) or self.program.status is not None
                with self._lock:
                    self._poll(is_last=is_over)
                    self._is_live = not is_over
        except Exception as error:  # the program goes on, and keeps its exit status
            self._tell(f"no more is being read from the program: internal error: {error!r}")
            self._is_live = False
        for poller in self._pollers.values():
            poller.wait_for_reading()
            poller.stop()

    def _poll(self, *, is_last: bool) -> None:
        for worker in self._mailbox.workers():
            self._read(worker, is_last=is_last)
        if failure := self._mailbox.failure():
            self._tell(f"the hook could not be loaded into the program: {failure}")
        now = time.monotonic()
        for record in self._records.values():
            record.traffic.mark_time()
            record.traces.reweigh(exactly=is_last)
        if self._burst_s and now - self._last_burst >= self._burst_s:
            self._last_burst = now
            self.send(TakeBurst())

    def _read(self, worker: Worker, *, is_last: bool) -> None:
        numbers = self._numbers.setdefault(worker, _Numbers())
        # A profile is written after the messages of its calls, so it is looked for before them.
        written = [model for model, survey in numbers.surveys.items() if survey.path.exists()]
        messages, calls = worker.receive()
        traced: dict[int, list[TracedCall]] = {}
        for message in messages:
            self._apply(message, numbers, traced)
        self._add_calls(worker, calls, numbers)
        for model in list(numbers.surveys) if worker.has_ended or is_last else written:
            survey = numbers.surveys.pop(model)
            numbers.models[model].traces.add(survey.calls, survey.take_runs())
        for model, burst in traced.items():
            numbers.models[model].traces.add(burst)
        if worker.has_ended or is_last:
            for record in numbers.models.values():
                record.traffic.retire(worker)
            del self._numbers[worker]
            self._mailbox.forget(worker)

    def _apply(
        self, message: wire.Message, numbers: _Numbers, traced: dict[int, list[TracedCall]]
    ) -> None:
        match message:
            case wire.Model():
                if record := self._record_of(message):
                    numbers.models[message.number] = record
            case wire.Note(model=None):
                self._tell(message.text)
            case wire.Traced():
                if model := numbers.model_of.get(message.shape):
                    # Another session's calls wait for the survey too, which tells their nodes.
                    survey = numbers.surveys.get(model)
                    waits = survey and (message.is_surveyed or survey.calls)
                    calls = survey.calls if survey and waits else traced.setdefault(model, [])
                    calls.append((numbers.shapes[message.shape], message))
            case wire.Feed():
                self._keep_feed(message, numbers.models.get(message.model))
            case _ if message.model in numbers.models:
                self._apply_to(numbers.models[message.model], message, numbers)

    def _apply_to(self, record: ModelRecord, message: wire.Message, numbers: _Numbers) -> None:
        match message:
            case wire.Shape():
                numbers.shapes[message.number] = record.shape(message)
                numbers.model_of[message.number] = message.model
            case wire.Survey():
                path = self._mailbox.folder / message.file
                numbers.surveys[message.model] = Survey(path, message.origin_ns)
            case wire.NoTracing():
                record.no_tracing = message.cause
            case wire.Note():
                record.note(message.text)
                self._tell(f"{record.name}: {message.text}")

    def _add_calls(self, worker: Worker, records: Calls, numbers: _Numbers) -> None:
        subjects, of_row = np.unique(records["subject"], return_inverse=True)
        models = np.array([numbers.model_of.get(each, each) for each in subjects.tolist()], int)
        for model in numbers.models.keys() & set(models.tolist()):
            record, own = numbers.models[model], records[models[of_row] == model]
            is_build = own["kind"] == wire.BUILD
            if is_build.any():
                record.traffic.add_builds(worker, own[is_build])
            if not is_build.all():
                record.traffic.add(worker, own[~is_build], numbers.shapes)
                if record.setup.device.is_gpu:
                    self._gpu_busy.add(own[~is_build])
                    self._cores = max((each.cores or 0 for each in self._numbers), default=0)

    def _record_of(self, facts: wire.Model) -> ModelRecord | None:
        if facts.key not in self._records:
            if len(self._records) >= MOST_MODELS:
                self._tell(f"only the program's first {MOST_MODELS} models are shown")
                return None
            record = ModelRecord(self._name_for(facts), facts)
            if (device := record.setup.device) not in self._pollers:
                self._pollers[device] = SensorPoller(device, _SENSOR_POLL_S)
            if self._mailbox.orders.samples:
                self._start_capture(record)
            self._records[facts.key] = record
        return self._records[facts.key]

    def _name_for(self, facts: wire.Model) -> str:
        """The name of its file, with as much more as tells it from the models before it."""
        path, records = Path(facts.origin), self._records.values()
        has_twin = any(each.facts.origin == facts.origin for each in records)
        suffix = f" on {facts.label}" if has_twin else ""
        names = (f"{Path(*path.parts[-parts:])}{suffix}" for parts in range(1, len(path.parts) + 1))
        taken = {each.name for each in records}
        return next((name for name in names if name not in taken), facts.key)

    def _start_capture(self, record: ModelRecord) -> None:
        is_endless = self._mailbox.orders.samples
        record.capture = Capture(self._feeds_dir, stem_of(record.name), is_endless=is_endless)
        self.captures.append((record.name, record.capture))

    def _keep_feed(self, feed: wire.Feed, record: ModelRecord | None) -> None:
        file = self._mailbox.folder / feed.file
        model_file = self._mailbox.folder / feed.model_file if feed.model_file else None
        try:
            if record and record.capture is not None:
                record.capture.add(file, model_file, record.settings)
        except InputError as error:
            self._tell(str(error))
        for each in filter(None, (file, model_file)):
            each.unlink(missing_ok=True)

    def _tell(self, problem: str) -> None:
        if problem not in self.problems and len(self.problems) < _MOST_PROBLEMS:
            self.problems.append(problem)
