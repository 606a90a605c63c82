"""Profiling a single run of a session, which ONNX Runtime has from 1.25 on, but only in C."""

import ctypes
import functools
import os
import struct
from collections.abc import Callable
from pathlib import Path

from onnxtop.profiler.ort.runtime import OrtObject, load_runtime

_FIRST_VERSION = 25
_ENABLE_PROFILING = 415  # the place of RunOptionsEnableProfiling in OrtApi, which only grows
_LOG_LEVELS = (3, 0x6F6E6E78)  # the first two fields of OrtRunOptions

_Table = ctypes.POINTER(ctypes.c_void_p)
_Enable = Callable[[int, bytes], object]


def can_profile_runs() -> bool:
    return _enable() is not None


def profiling_options(prefix: Path) -> OrtObject:
    """Options under which a run writes its profile, to a file whose name starts so."""
    options, enable = load_runtime().RunOptions(), _enable()
    assert enable
    enable(_address_in_c(options), os.fsencode(prefix))
    return options


def run_profile(prefix: Path) -> Path:
    """The file that such a run wrote. If it wrote none, there is none at the path."""
    return next(prefix.parent.glob(f"{prefix.name}_*.json"), prefix)


@functools.cache
def _enable() -> _Enable | None:
    """The C function, from the wheel's own C library, if it can be used on Python's options."""
    runtime = load_runtime()
    library = Path(runtime.__file__).with_name("capi") / f"libonnxruntime.so.{runtime.__version__}"
    version = tuple(map(int, runtime.__version__.split(".")[:2]))
    try:
        if version < (1, _FIRST_VERSION) or not _layout_is_known():
            return None
        base = ctypes.CDLL(str(library)).OrtGetApiBase
    except OSError:
        return None
    base.restype = _Table
    api = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_uint32)(base()[0])(_FIRST_VERSION)
    function = ctypes.cast(api, _Table)[_ENABLE_PROFILING]
    return ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)(function)


def _address_in_c(options: OrtObject) -> int:
    """pybind11 keeps it right after Python's own header."""
    return ctypes.c_size_t.from_address(id(options) + object.__basicsize__).value


def _layout_is_known() -> bool:
    """Whether that address holds what was set from Python. A wrong one cannot crash this read."""
    options, expected = load_runtime().RunOptions(), struct.pack("2i", *_LOG_LEVELS)
    options.log_severity_level, options.log_verbosity_level = _LOG_LEVELS
    with Path("/proc/self/mem").open("rb", buffering=0) as memory:
        address = _address_in_c(options)
        return address < 2**63 and os.pread(memory.fileno(), len(expected), address) == expected
