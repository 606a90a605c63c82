"""Reading what ONNX Runtime logs, which Python's `sys.stderr` never sees."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator

from onnxtop.profiler.ort.runtime import load_runtime

_MOST_BYTES = 2**22
_VERBOSE, _WARNING, ERRORS_ONLY = 0, 2, 3


@contextlib.contextmanager
def recording_output() -> Iterator[Callable[[], str]]:
    """Collect what native code writes to stderr, and pass it on afterwards."""
    stderr = os.dup(2)
    with tempfile.TemporaryFile() as file:

        def output() -> str:
            return os.pread(file.fileno(), _MOST_BYTES, 0).decode(errors="replace")

        os.dup2(file.fileno(), 2)
        try:
            yield output
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
            sys.stderr.write(output())


@contextlib.contextmanager
def verbosely() -> Iterator[None]:
    """Have it log all that it can."""
    load_runtime().set_default_logger_severity(_VERBOSE)
    try:
        yield
    finally:
        load_runtime().set_default_logger_severity(_WARNING)
