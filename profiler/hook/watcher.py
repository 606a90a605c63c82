"""Timing each call of a model, and on rare calls doing more."""

import contextlib
import functools
import itertools
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from onnxtop.profiler.backends.registry import backend_with
from onnxtop.profiler.hook import wire
from onnxtop.profiler.hook.channel import Channel
from onnxtop.profiler.hook.feeds import Feed
from onnxtop.profiler.hook.gate import Gate
from onnxtop.profiler.hook.sampling import Sampler
from onnxtop.profiler.hook.tracing import Call, Tracing
from onnxtop.profiler.hook.watched import NEVER, WatchedModel, WatchedSession

Method = Callable[..., Any]
SubjectOf = Callable[[tuple[Any, ...], dict[str, Any]], tuple[WatchedSession, Feed]]
"""Finds the session and the feed in a method's arguments, of which `self` is the first."""

_CLEAN = wire.CLEAN
_now_ns = time.monotonic_ns  # the program may replace it, as tests that freeze time do


class Watcher:
    """The hook of one process. Whatever fails in it turns it off, and never reaches the program."""

    channel: Channel
    orders: wire.Orders

    def __init__(self) -> None:
        self.is_on = True
        self._models: dict[str, WatchedModel] = {}
        self._numbers = itertools.count(1)
        self._start_afresh()
        os.register_at_fork(after_in_child=self._follow_fork)

    def timed(self, original: Method, subject_of: SubjectOf) -> Method:
        """A method that runs a model, with each call recorded.

        The first half is all that most calls go through, so it is written for speed.
        """

        def timed(*args: Any, **keywords: Any) -> Any:
            try:
                watched, feed = subject_of(args, keywords)
                model, channel, gate = watched.model, self.channel, self.gate
                try:  # `key_of` for arrays alone, in half of its time
                    key = [*feed]
                    for value in feed.values():  # which is faster than `map`
                        key.append(value.shape)
                    shape = model.shapes[tuple(key)]
                except (KeyError, AttributeError):  # they may be `OrtValue`s or lists
                    shape = model.shapes[model.key_of(feed)]
                is_usual = model.calls < model.due and not channel.ring[0]
            except Exception:  # such as a new shape
                is_usual = False
            if is_usual and not self.tracing.is_attached:
                gate.inside.append(None)
                try:
                    if not gate.is_shut:
                        began_ns = _now_ns()
                        result = original(*args, **keywords)
                        took_ns = _now_ns() - began_ns
                        model.calls = ordinal = next(model.ordinals)
                        channel.record(began_ns, took_ns, shape, _CLEAN, ordinal)
                        return result
                finally:
                    gate.inside.pop()
            end, has_result = self._begin_if_sound(subject_of, args, keywords), False
            try:
                result, has_result = original(*args, **keywords), True
                return result
            finally:
                end(has_result)

        return timed

    def begin(
        self, watched: WatchedSession, session: Any, feed: Feed, *, is_async: bool = False
    ) -> Callable[[bool], None]:
        """Prepare for a call. Returns what to call when it has ended, with whether it succeeded."""
        model, stack, call = watched.model, contextlib.ExitStack(), None
        with self.guard():
            if self.is_on:
                call = Call(model, self._prepare(watched, session, feed), False, is_async)
                if is_async:  # it will end on a thread that must not hold the session
                    self._advance(model)
                call.is_surveyed = model.is_surveying(session)
                stack.enter_context(self.tracing.around(call))
        began_ns = _now_ns()

        def end(has_result: bool) -> None:
            took_ns = _now_ns() - began_ns
            with self.guard():
                with stack:
                    if call and has_result:
                        call.has_result = True
                        model.calls = ordinal = next(model.ordinals)
                        kind = wire.TRACED if call.is_slowed else wire.CLEAN
                        self.channel.record(began_ns, took_ns, call.shape, kind, ordinal)
                if call and self.is_on and not is_async:
                    self._advance(model)

        return end

    def connect(self) -> wire.Orders:
        """Open this process's channel, if that is still to do, and return the newest orders."""
        with self._lock:
            if not hasattr(self, "channel"):
                self.channel = Channel()
                self.orders = self.channel.read_orders()
            elif self.channel.ring[0]:
                self._obey(self.channel.read_orders())
            return self.orders

    def prepare_for(self, provider: str) -> None:
        """Do what must come before a session on this provider is built."""
        backend, asked = backend_with(provider), self.connect().tracer
        if backend.driver and asked != "none":
            self.tracing.load_tracer(backend.vendor, asked)

    def add_model(self, facts: wire.Model, types: dict[str, str]) -> WatchedModel:
        """The model with these facts, which are kept if it is new."""
        with self._lock:
            if facts.key not in self._models:
                self.prepare_for(facts.provider)
                backend = backend_with(facts.provider)
                vendor = backend.vendor if backend.driver else None
                facts = replace(facts, number=next(self._numbers))
                if gpu := backend.gpu_in_use(facts.device):
                    facts = replace(facts, device_name=gpu[0], pci_address=gpu[1])
                model = self._models[facts.key] = WatchedModel(facts, types, vendor)
                if self.orders.tracer == "none":
                    model.no_tracing = "tracing is off (--tracer none)"
            return self._models[facts.key]

    def count_build(self, model: WatchedModel, took_ns: int) -> None:
        self._announce(model)
        began_ns = _now_ns() - took_ns
        self.channel.record(began_ns, took_ns, model.facts.number, wire.BUILD, len(model.sessions))

    def send(self, message: wire.Message) -> None:
        self.channel.send(message)

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """Turn the hook off if this fails, as it does when onnxtop has gone."""
        try:
            yield
        except Exception as error:
            self.turn_off(error)

    def turn_off(self, error: Exception) -> None:
        was_on, self.is_on = self.is_on, False
        for model in list(self._models.values()):
            model.due = 0
        if was_on:
            with contextlib.suppress(Exception):
                self.tracing.withdraw()
            with contextlib.suppress(Exception):
                self.send(wire.Note(None, f"the hook failed, and counts no more calls: {error!r}"))

    def _begin_if_sound(
        self, subject_of: SubjectOf, args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Callable[[bool], None]:
        """The runtime has its own words for a call that makes no sense."""
        with contextlib.suppress(Exception):
            watched, feed = subject_of(args, keywords)
            if isinstance(feed, Mapping):
                return self.begin(watched, args[0], feed)
        return lambda _: None

    def _start_afresh(self) -> None:
        self.gate = Gate()
        self.tracing = Tracing(self._models.values(), self.gate, self.send)
        self._lock = threading.RLock()
        self._samplers: dict[WatchedModel, Sampler] = {}
        vars(self).pop("channel", None)
        for model in self._models.values():
            model.start_afresh()

    def _follow_fork(self) -> None:
        parents = self.tracing
        self._start_afresh()
        self.tracing.inherit(parents)

    def _announce(self, model: WatchedModel) -> None:
        with self._lock:
            orders = self.connect()
            number, survey = model.facts.number, model.survey
            if not model.is_announced:
                model.is_announced = True
                self.send(model.facts)
                if model.no_tracing:
                    self.send(wire.NoTracing(number, model.no_tracing))
                if orders.samples:
                    self._samplers[model] = Sampler(self.channel, is_endless=True)
            if survey and not survey.destination:
                file = f"{self.channel.name}-{next(self._numbers)}.json"
                survey.destination = self.channel, file
                self.send(wire.Survey(number, file, survey.origin_ns))

    def _obey(self, orders: wire.Orders) -> None:
        earlier, self.orders = self.orders, orders
        for key, model in self._models.items():
            if orders.bursts.get(key) != earlier.bursts.get(key):
                self.tracing.ask_for_burst(model)
            if orders.captures.get(key) != earlier.captures.get(key):
                self._samplers[model] = Sampler(self.channel, is_endless=orders.samples)
            model.due = 0

    def _prepare(self, watched: WatchedSession, session: Any, feed: Feed) -> int:
        """Tell onnxtop what it needs to know of a call, and return the number of its shape."""
        model = watched.model
        with self._lock:
            self._announce(model)
            shape = model.number_of(feed, self._numbers, self.send)
            sampler = self._samplers.get(model)
        if sampler and model.calls >= sampler.due:
            with self.gate.passing(), self._lock:  # a copy from a GPU is work on it
                sampler.take(watched, session, feed)
        return shape

    def _advance(self, model: WatchedModel) -> None:
        self.tracing.advance(model)
        with self._lock:
            sampler = self._samplers.get(model)
            is_busy = self.tracing.is_busy_with(model) or not self.is_on
            model.due = 0 if is_busy else sampler.due if sampler else NEVER


@functools.cache
def the_watcher() -> Watcher:
    return Watcher()
