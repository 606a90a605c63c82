"""What the program asks of a session, and what it gets."""

import contextlib
import hashlib
import os
import re
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from onnxtop.profiler.backends.registry import GPU_PROVIDER_NAMES
from onnxtop.profiler.hook import wire
from onnxtop.profiler.hook.feeds import type_name
from onnxtop.profiler.hook.survey import Survey
from onnxtop.profiler.hook.watched import WatchedSession
from onnxtop.profiler.hook.watcher import the_watcher
from onnxtop.profiler.hook.wrapping import argument

_FOLDER = os.environ[wire.FOLDER_VARIABLE]
_SUFFIX = "ExecutionProvider"
_CPU = "CPU"
_IDLE_PROVIDER = "Azure"  # every build lists it first, and it takes no ordinary node
# An operator that runs a subgraph many times, as a node's `op_type` is stored. Nodes come before
# the weights in a file.
_LOOP = re.compile(rb'"(\x04Loop|\x04Scan|\nBeamSearch|\x11WhisperBeamSearch|\x0cGreedySearch)')
_HEAD_BYTES = 8 << 20
_ATTRIBUTES = (
    "enable_cpu_mem_arena", "enable_mem_pattern", "enable_mem_reuse", "execution_mode",
    "execution_order", "inter_op_num_threads", "use_deterministic_compute",
)  # fmt: skip


@dataclass
class _Additions:
    """What has been added to some `SessionOptions`, which cannot list it."""

    entries: dict[str, str] = field(default_factory=dict)
    libraries: list[str] = field(default_factory=list)
    loan: threading.Lock = field(default_factory=threading.Lock)
    """Held while they have our profiler on. Nobody waits for it."""


_additions: weakref.WeakKeyDictionary[Any, _Additions] = weakref.WeakKeyDictionary()
_surveyed: set[tuple[str, ...]] = set()


def note_entry(options: Any, key: str, value: str) -> None:
    if "." in key:  # as all have that the runtime reads
        _additions.setdefault(options, _Additions()).entries[key] = value


def note_library(options: Any, path: str) -> None:
    _additions.setdefault(options, _Additions()).libraries.append(os.path.abspath(path))


def request_in(
    runtime: ModuleType, args: tuple[Any, ...], keywords: dict[str, Any]
) -> "Request | None":
    """What the arguments of `InferenceSession` ask for. None if it will refuse them."""
    names = ("path_or_bytes", "sess_options", "providers", "provider_options")
    source, options, providers, given = (argument(args, keywords, *at) for at in enumerate(names))
    if not isinstance(options, runtime.SessionOptions | None):
        return None
    try:
        asked = _providers_in(providers, given)
        if isinstance(source, bytes):
            name = f"model-{hashlib.sha256(source).hexdigest()[:8]}.onnx"
            return Request(runtime, name, source, options, asked)
        return Request(runtime, os.path.abspath(os.fsdecode(source)), None, options, asked)
    except (TypeError, ValueError, AttributeError):
        return None


@dataclass
class Request:
    """A session that is about to be built."""

    runtime: ModuleType
    origin: str
    content: bytes | None
    options: Any
    asked: dict[str, dict[str, str]]
    """The options of each provider, by its label."""
    _prefix: str = ""
    _no_survey: str = ""

    @contextlib.contextmanager
    def surveying(
        self, args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Iterator[tuple[tuple[Any, ...], dict[str, Any]]]:
        """Give the arguments to build it with. A model's first session has its profiler on."""
        watcher, key = the_watcher(), (self.origin, *self.asked)
        for label in self.asked:
            watcher.prepare_for(label.lower())
        is_first = watcher.connect().tracer != "none" and key not in _surveyed
        _surveyed.add(key)
        options = self.options or self.runtime.SessionOptions()
        loan = _additions.setdefault(options, _Additions()).loan
        with contextlib.ExitStack() as stack:
            self._no_survey = self._why_no_survey() if is_first else ""
            if is_first and not self._no_survey and not loan.acquire(blocking=False):
                self._no_survey = "another thread was building a session with its options"
            if is_first and not self._no_survey:
                stack.callback(loan.release)
                self._prefix = f"{watcher.channel.name}-{os.urandom(4).hex()}"
                stack.callback(setattr, options, "profile_file_prefix", options.profile_file_prefix)
                options.profile_file_prefix = str(watcher.channel.folder / self._prefix)
                stack.callback(setattr, options, "enable_profiling", False)
                options.enable_profiling = True
                if len(args) > 1:
                    args = (args[0], options, *args[2:])
                else:
                    keywords = keywords | {"sess_options": options}
            yield args, keywords

    def watch(self, session: Any) -> WatchedSession:
        """Start to watch the session that has been built."""
        watcher, options = the_watcher(), session.get_session_options()
        added = (self.options and _additions.get(self.options)) or _Additions()
        facts = wire.Model(
            0,
            self.origin,
            self.runtime.__version__,
            threads=options.intra_op_num_threads,
            optimization=_level_of(options),
            session_options=self._changed_attributes() | added.entries,
            custom_op_libraries=list(added.libraries),
            batched_input=_batched_input(session),
        )
        types = {each.name: type_name(each.type) for each in session.get_inputs()}
        model = watcher.add_model(_placed(facts, self.runtime, session, self.asked), types)
        if self._prefix and not (model.survey or model.is_warm or model.no_tracing):
            model.survey = Survey(session, self._prefix)
        elif (
            self._no_survey
            and not model.is_announced
            and (_has_own_profiler(options) or not model.vendor)
        ):
            model.no_tracing = self._no_survey
        return WatchedSession(model, self.content)

    def _changed_attributes(self) -> dict[str, str]:
        usual = self.runtime.SessionOptions()
        values = {name: getattr(self.options or usual, name, None) for name in _ATTRIBUTES}
        return {
            name: str(getattr(value, "name", value)).lower().removeprefix("ort_")
            for name, value in values.items()
            if value != getattr(usual, name, None)
        }

    def _why_no_survey(self) -> str:
        if self.options and _has_own_profiler(self.options):
            return "the program uses ONNX Runtime's profiler"
        with contextlib.suppress(OSError):  # the runtime will say so
            if self.content is None and not Path(self.origin).is_file():
                return "its file cannot be read twice"
            if _LOOP.search(self.content[:_HEAD_BYTES] if self.content else _head(self.origin)):
                return "profiling its loop could take gigabytes from the program; a replay is safe"
        return ""


def clear_profiler(runtime: ModuleType, session: Any) -> None:
    """Take our profiler out of a new session's options, and end it unless it is a survey's."""
    options, watched = session.get_session_options(), getattr(session, "_onnxtop", None)
    if options.profile_file_prefix.startswith(_FOLDER):
        options.enable_profiling = False
        options.profile_file_prefix = runtime.SessionOptions().profile_file_prefix
        if not (watched and watched.model.is_surveying(session)):
            session.end_profiling()


def moved(
    runtime: ModuleType, session: Any, old: WatchedSession, providers: Any, options: Any
) -> WatchedSession:
    """A session after `set_providers`, which the runtime also calls when a provider has failed."""
    model = old.model
    has_failed = providers is getattr(session, "_fallback_providers", None)
    asked = {model.facts.label: {}} if has_failed else _providers_in(providers, options)
    facts = _placed(model.facts, runtime, session, asked)
    if has_failed and facts.wanted:
        facts = replace(facts, why_not="it failed in a call")
    model.sessions.discard(old)
    new = the_watcher().add_model(facts, model.types)
    if not (new.vendor or new.is_announced):
        new.no_tracing = new.no_tracing or "its session was built again by set_providers"
    return WatchedSession(new, old.content)


def _has_own_profiler(options: Any) -> bool:
    return options.enable_profiling and not options.profile_file_prefix.startswith(_FOLDER)


def _placed(
    facts: wire.Model, runtime: ModuleType, session: Any, asked: dict[str, dict[str, str]]
) -> wire.Model:
    """The facts, with where the session runs."""
    label, first = _labels(session.get_providers())[0], next(iter(asked), None)
    offered = _labels(runtime.get_available_providers())
    wanted, why_not = None, ""
    if label == _CPU and first not in (None, _CPU):
        wanted = first
        why_not = (
            "it did not start" if first in offered else "this ONNX Runtime is built without it"
        )
    elif label == _CPU and not asked:
        wanted = next((each for each in offered if each.lower() in GPU_PROVIDER_NAMES), None)
        why_not = "the program names no provider" if wanted else ""
    options = asked.get(label, {}) | session.get_provider_options().get(label + _SUFFIX, {})
    return replace(
        facts,
        label=label,
        wanted=wanted,
        why_not=why_not,
        provider_options=asked.get(label, {}),
        captures_graph=any(
            "_graph" in key and value.lower() in ("1", "true") for key, value in options.items()
        ),
        device=int(options.get("device_id", 0)),
    )


def _providers_in(providers: Any, options: Any) -> dict[str, dict[str, str]]:
    """Options that do not fit the providers are no error: the runtime falls back to the CPU."""
    providers, options = (a if isinstance(a, list | tuple) else () for a in (providers, options))
    asked = {}
    for place, each in enumerate(providers):
        given = options[place] if place < len(options) else {}
        name, own = each if isinstance(each, tuple) else (each, given)
        asked[name.removesuffix(_SUFFIX)] = {str(key): str(value) for key, value in own.items()}
    asked.pop(_IDLE_PROVIDER, None)
    return asked


def _labels(providers: list[str]) -> list[str]:
    return [*_providers_in(providers, None)] or [_CPU]


def _level_of(options: Any) -> str:
    level: str = options.graph_optimization_level.name.lower()
    return "none" if "disable" in level else level.removeprefix("ort_enable_")


def _batched_input(session: Any) -> str | None:
    """The first input that has rows of something, if their number is free or all agree on it."""
    shapes = {each.name: each.shape for each in session.get_inputs() if len(each.shape or ()) > 1}
    is_agreed = len({shape[0] for shape in shapes.values()}) == 1
    return next(
        (name for name, shape in shapes.items() if is_agreed or not isinstance(shape[0], int)), None
    )


def _head(path: str) -> bytes:
    with Path(path).open("rb") as file:
        return file.read(_HEAD_BYTES)
