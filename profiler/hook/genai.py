"""Wrapping onnxruntime-genai, which calls ONNX Runtime's C library and so hides its sessions."""

import functools
import os
import weakref
from types import ModuleType
from typing import Any

from onnxtop.profiler.hook import wire
from onnxtop.profiler.hook.feeds import Step
from onnxtop.profiler.hook.watched import WatchedSession
from onnxtop.profiler.hook.watcher import the_watcher
from onnxtop.profiler.hook.wrapping import observe, time_calls

_STEPS = ("append_tokens", "set_inputs", "generate_next_token")


def install(genai: ModuleType) -> None:
    watcher = the_watcher()
    folders: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
    watched: weakref.WeakKeyDictionary[Any, WatchedSession] = weakref.WeakKeyDictionary()

    def note_folder(config: Any, path: str) -> None:
        folders[config] = os.path.abspath(path)

    def add_model(model: Any, source: Any) -> None:
        folder = (
            os.path.abspath(source) if isinstance(source, str) else folders.get(source, "genai")
        )
        label, version = str(model.device_type), f"genai {genai.__version__}"
        facts = wire.Model(0, folder, version, label, is_genai=True)
        added = watcher.add_model(facts, {})
        if not added.vendor:
            added.no_tracing = added.no_tracing or "onnxruntime-genai hides its nodes"
        watched[model] = WatchedSession(added)
        watcher.count_build(added, took_ns=0)

    def add_generator(generator: Any, model: Any, *_: Any) -> None:
        watched[generator] = watched[model]

    def subject_of(step: Step, args: tuple[Any, ...], _: object) -> tuple[WatchedSession, Step]:
        return watched[args[0]], step

    with watcher.guard():
        watcher.connect()
        observe(genai.Config, "__init__", note_folder)
        observe(genai.Model, "__init__", add_model)
        observe(genai.Generator, "__init__", add_generator)
        for name in _STEPS:
            time_calls(genai.Generator, name, functools.partial(subject_of, Step(name)))
