"""Replacing the methods of another package's classes."""

import functools
from collections.abc import Callable
from typing import Any

from onnxtop.profiler.hook.watcher import Method, SubjectOf, the_watcher


def wrap(owner: type, name: str, around: Callable[[Method], Method]) -> None:
    """Replace a method with what `around` makes of it, unless this release has no such method."""
    if original := getattr(owner, name, None):
        setattr(owner, name, functools.wraps(original)(around(original)))


def time_calls(owner: type, name: str, subject_of: SubjectOf) -> None:
    wrap(owner, name, lambda original: the_watcher().timed(original, subject_of))


def observe(owner: type, name: str, then: Callable[..., None]) -> None:
    """After each call of a method that succeeds, call `then` with the same arguments."""
    watcher = the_watcher()

    def around(original: Method) -> Method:
        def observed(*args: Any, **keywords: Any) -> Any:
            result = original(*args, **keywords)
            try:  # as `watcher.guard`, which is too slow for binding before each call
                if watcher.is_on:
                    then(*args, **keywords)
            except Exception as error:
                watcher.turn_off(error)
            return result

        return observed

    wrap(owner, name, around)


def argument(args: tuple[Any, ...], keywords: dict[str, Any], place: int, name: str) -> Any:
    """One argument of a call, by its place or else by its name."""
    return args[place] if len(args) > place else keywords.get(name)
