"""Settings of the whole process, which every command wants before it imports anything heavy."""

import codecs
import io
import os
import signal
import sys
import traceback
from types import FrameType

USERS_ENVIRONMENT = dict(os.environ)
"""As it was before onnxtop changed it."""

_SPELL_OUT = "onnxtop.spell_out"


def prepare_process() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job ignores it
        signal.signal(signal.SIGINT, _interrupt)
        sys.unraisablehook = _on_lost_error
    # numpy's BLAS reserves memory for a thread on each core, and exits with 1 if it gets none.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    _make_streams_writable()


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Raise `KeyboardInterrupt`, except in an import, which may swallow it or abort on it."""
    stack = traceback.walk_stack(frame) if frame else ()
    if any(each.f_code.co_filename.startswith("<frozen importlib") for each, _ in stack):
        sys.excepthook(KeyboardInterrupt, KeyboardInterrupt(), None)
    raise KeyboardInterrupt


def _on_lost_error(lost: "sys.UnraisableHookArgs") -> None:
    """End on a Ctrl+C that landed in a finaliser, where Python would print it and go on."""
    if issubclass(lost.exc_type, KeyboardInterrupt):
        sys.excepthook(KeyboardInterrupt, KeyboardInterrupt(), None)
    sys.__unraisablehook__(lost)


def _make_streams_writable() -> None:
    """Keep a closed stream, or a locale that cannot spell a name, from ending the command."""
    codecs.register_error(_SPELL_OUT, _spell_out)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_WRONLY), "w"))
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors=_SPELL_OUT)


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].replace("µ", "u")
    return text.encode("ascii", "backslashreplace").decode(), error.end
