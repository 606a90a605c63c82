"""Wrapping ONNX Runtime's classes. Libraries import them by name, so they are changed in place.

What is known of a session or a binding is kept in its attribute `_onnxtop`.
"""

import contextlib
from time import monotonic_ns
from types import ModuleType
from typing import Any

from onnxtop.profiler.hook import sessions
from onnxtop.profiler.hook.feeds import BoundFeed, Feed, Pointer, Value
from onnxtop.profiler.hook.watched import WatchedSession
from onnxtop.profiler.hook.watcher import Method, the_watcher
from onnxtop.profiler.hook.wrapping import argument, observe, time_calls, wrap

_Subject = tuple[WatchedSession, Feed]


def install(runtime: ModuleType) -> None:
    watcher = the_watcher()
    with watcher.guard():
        watcher.connect()
        _wrap_calls(runtime)
        _wrap_set_up(runtime)
        _wrap_bindings(runtime)


def _wrap_calls(runtime: ModuleType) -> None:
    def fed(args: tuple[Any, ...], keywords: dict[str, Any]) -> _Subject:
        return args[0]._onnxtop, args[2] if len(args) > 2 else keywords["input_feed"]

    def in_values(args: tuple[Any, ...], keywords: dict[str, Any]) -> _Subject:
        values = argument(args, keywords, 2, "input_dict_ort_values")
        return args[0]._onnxtop, BoundFeed((name, Value(each)) for name, each in values.items())

    def bound(args: tuple[Any, ...], keywords: dict[str, Any]) -> _Subject:
        return args[0]._onnxtop, (args[1] if len(args) > 1 else keywords["iobinding"])._onnxtop

    def in_vector(args: tuple[Any, ...], keywords: dict[str, Any]) -> _Subject:
        names = argument(args, keywords, 2, "feed_names")
        values = map(runtime.OrtValue, argument(args, keywords, 3, "feeds"))
        return args[0]._onnxtop, BoundFeed(zip(names, map(Value, values), strict=True))

    time_calls(runtime.InferenceSession, "run", fed)
    time_calls(runtime.InferenceSession, "run_with_ort_values", in_values)
    time_calls(runtime.InferenceSession, "run_with_iobinding", bound)
    time_calls(runtime.InferenceSession, "run_with_ortvaluevector", in_vector)
    wrap(runtime.InferenceSession, "run_async", _timed_to_callback)


def _timed_to_callback(original: Method) -> Method:
    def timed(
        self: Any, output_names: Any, input_feed: Any, callback: Any, *args: Any, **keywords: Any
    ) -> Any:
        if not (hasattr(self, "_onnxtop") and isinstance(input_feed, dict) and callable(callback)):
            return original(self, output_names, input_feed, callback, *args, **keywords)
        end = the_watcher().begin(self._onnxtop, self, input_feed, is_async=True)

        def ended(results: Any, user_data: Any, error: str) -> Any:
            end(not error)
            return callback(results, user_data, error)

        try:
            return original(self, output_names, input_feed, ended, *args, **keywords)
        except BaseException:
            end(False)
            raise

    return timed


def _wrap_set_up(runtime: ModuleType) -> None:
    watcher = the_watcher()

    def built(original: Method) -> Method:
        def build(self: Any, *args: Any, **keywords: Any) -> None:
            request = None
            with contextlib.ExitStack() as stack:
                with watcher.guard():
                    if watcher.is_on and (request := sessions.request_in(runtime, args, keywords)):
                        args, keywords = stack.enter_context(request.surveying(args, keywords))
                        stack.enter_context(watcher.gate.passing())
                began_ns = monotonic_ns()
                original(self, *args, **keywords)
                took_ns = monotonic_ns() - began_ns
            with watcher.guard():
                if request and watcher.is_on:
                    self._onnxtop = watched = request.watch(self)
                    watcher.count_build(watched.model, took_ns)
            with watcher.guard():
                sessions.clear_profiler(runtime, self)

        return build

    def follow_providers(self: Any, providers: Any = None, provider_options: Any = None) -> None:
        """The session has been built again: by the program, or since its provider has failed."""
        if watched := getattr(self, "_onnxtop", None):
            self._onnxtop = sessions.moved(runtime, self, watched, providers, provider_options)

    def after_survey(original: Method) -> Method:
        """A method that would have the runtime write our profile."""

        def method(self: Any, *args: Any, **keywords: Any) -> Any:
            watched = getattr(self, "_onnxtop", None)
            if watched and watched.model.is_surveying(self):
                watcher.tracing.end_survey(watched.model)
            return original(self, *args, **keywords)

        return method

    wrap(runtime.InferenceSession, "__init__", built)
    wrap(runtime.InferenceSession, "end_profiling", after_survey)
    wrap(runtime.InferenceSession, "set_providers", after_survey)
    observe(runtime.InferenceSession, "set_providers", follow_providers)
    observe(runtime.SessionOptions, "add_session_config_entry", sessions.note_entry)
    observe(runtime.SessionOptions, "register_custom_ops_library", sessions.note_library)


def _wrap_bindings(runtime: ModuleType) -> None:
    def note_own_copies(*_: Any, **__: Any) -> None:
        the_watcher().tracing.works_outside_calls = True

    def start(self: Any, *_: Any, **__: Any) -> None:
        self._onnxtop = BoundFeed()
        note_own_copies()

    def bind_array(self: Any, name: str, arr_on_cpu: Any) -> None:
        self._onnxtop[name] = arr_on_cpu

    def bind_value(self: Any, name: str, ortvalue: Any) -> None:
        self._onnxtop[name] = Value(ortvalue)

    def bind_pointer(
        self: Any, name: str, device_type: str, device_id: int, element_type: Any, shape: Any,
        buffer_ptr: int,
    ) -> None:  # fmt: skip
        pointer = Pointer(device_type, device_id, element_type, tuple(shape), buffer_ptr)
        self._onnxtop[name] = pointer

    observe(runtime.IOBinding, "__init__", start)
    observe(runtime.IOBinding, "clear_binding_inputs", start)
    observe(runtime.IOBinding, "bind_cpu_input", bind_array)
    observe(runtime.IOBinding, "bind_ortvalue_input", bind_value)
    observe(runtime.IOBinding, "bind_input", bind_pointer)
    observe(runtime.OrtValue, "__init__", note_own_copies)
