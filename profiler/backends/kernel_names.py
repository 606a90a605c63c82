"""Kernel names made readable, and what they tell by the rules of their vendor's backend."""

import ctypes
import functools
import re

from onnxtop.profiler.backends.backend import Backend

_RUNTIME_KERNELS = {"ONNX Runtime": r"^(void )?onnxruntime::"}
_BRACKET = re.compile(r"([<>()])")
# The half types, which demanglers before GCC 13 do not know.
_NEWER_TYPES = {"DF16_": "Dh", "DF16b": "u6__bf16"}


@functools.lru_cache(maxsize=4096)
def demangle(name: str) -> str:
    """The C++ name in full, or `name` itself where it is not mangled or cannot be read."""
    name = name.removesuffix(".kd")
    if not name.startswith("_Z"):
        return name
    older = re.sub("|".join(_NEWER_TYPES), lambda found: _NEWER_TYPES[found[0]], name)
    return _cxa_demangle(name) or _cxa_demangle(older) or name


@functools.lru_cache(maxsize=4096)
def symbol_of(name: str, backend: Backend) -> str:
    """A demangled name without its return type, namespaces, template and arguments."""
    if not _BRACKET.search(name) and "::" not in name:
        return name
    outside, depth = "", 0
    for piece in _BRACKET.split(name):
        depth += piece in ("<", "(")
        outside += "" if depth else piece
        depth -= depth > 0 and piece in (">", ")")
    words = outside.replace("::", " ").split()
    if not words:
        return name
    is_launcher = any(re.fullmatch(pattern, words[-1]) for pattern in backend.kernel_launchers)
    if is_launcher and (launched := re.search(rf"\b{words[-1]}<(?:\w+::)*(\w+)", name)):
        return launched[1]
    if words[-1].lower() == "kernel" and outside.rstrip().endswith(f"::{words[-1]}"):
        return "::".join(words[-2:])  # only its namespace says what it does
    return words[-1]


@functools.lru_cache(maxsize=4096)
def library_of(name: str, backend: Backend) -> str | None:
    """The library that a kernel comes from, where its demangled name shows that beyond doubt."""
    patterns = {**_RUNTIME_KERNELS, **backend.kernel_libraries}
    return next((library for library in patterns if re.search(patterns[library], name)), None)


def _cxa_demangle(name: str) -> str | None:
    if not (library := _cxx_library()):
        return None
    function = library["__cxa_demangle"]
    function.restype = ctypes.c_void_p
    if not (address := function(name.encode(), None, None, None)):
        return None
    try:
        return ctypes.string_at(address).decode(errors="replace")
    finally:
        library.free(ctypes.c_void_p(address))


@functools.cache
def _cxx_library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return None
