"""Importing AMD's `amdsmi` package, which works only with the library that it was made for."""

import contextlib
import ctypes
import functools
import importlib.util
import re
import sys
import threading
from pathlib import Path
from types import ModuleType
from typing import Any

from onnxtop.profiler.backends.amd.access import explain_no_gpu
from onnxtop.profiler.backends.amd.rocm_install import (
    how_to_add,
    loaded_library,
    package_folder,
    release_of,
    rocm_roots,
)
from onnxtop.profiler.backends.sensor import SensorUnavailableError

_OWN_COPY = "share/amd_smi/amdsmi"
_PACKAGE = "_onnxtop_amdsmi"  # a name of our own leaves the caller's `import amdsmi` alone
_WRAPPER = f"{_PACKAGE}.amdsmi_wrapper"
_FIRST_LIBRARY_VERSION = 23  # AMD's copies go by the library's version, and PyPI's by ROCm's

_lock = threading.Lock()


def load_amdsmi() -> Any:
    """The package, initialised. It is never shut down, as that would end every open sensor."""
    with _lock:
        return _load()


@functools.cache
def _load() -> Any:
    own_copies = [root / _OWN_COPY for root in rocm_roots()]
    problems = []
    for folder in filter(None, [*own_copies, package_folder("amdsmi")]):
        if not (folder / "amdsmi_wrapper.py").is_file():
            continue
        try:
            return _initialise(_import(folder))
        except SensorUnavailableError:  # the library spoke, and no other copy would fare better
            raise
        # A lack of the library shows at import, or from ROCm 7.14 on at the first call.
        except (Exception, SystemExit) as error:
            problems.append(f"the amdsmi in {folder} does not load: {error}")
    problem = "; ".join(problems) or "amdsmi was not found"
    raise SensorUnavailableError(f"{problem}. {how_to_add('amd-smi-lib')}")


def _import(folder: Path) -> Any:
    for name in [name for name in sys.modules if name.startswith(_PACKAGE)]:
        del sys.modules[name]  # left by a copy that failed
    # From ROCm 7.14 on, the wrapper leaves it to the linker to find the library of its own ROCm.
    if folder.match(_OWN_COPY):
        for library in folder.parents[2].glob("lib/libamd_smi.so*"):
            with contextlib.suppress(OSError):
                ctypes.CDLL(str(library))
    # The wrapper prints why it has no library, and then raises KeyError. Only its own `print` is
    # replaced, since another thread may be drawing on stdout.
    printed: list[object] = []
    try:
        wrapper = _execute(_WRAPPER, folder / "amdsmi_wrapper.py", print=printed.append)
    except KeyError as error:
        raise ImportError(printed[0] if printed else f"{error} is missing") from None
    package = _execute(_PACKAGE, folder / "__init__.py", amdsmi_wrapper=wrapper)
    _refuse_other_rocm(getattr(package, "__version__", ""))
    return package


def _execute(name: str, file: Path, **names: object) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise ImportError(f"{file} is not Python")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    vars(module).update(names)
    spec.loader.exec_module(module)
    return module


def _refuse_other_rocm(version: str) -> None:
    """Raise `ImportError` if the package is PyPI's, and may be for another ROCm than its library.

    Structures change with each ROCm: a mismatch gives wrong figures, or overruns memory.
    """
    made_for = re.match(r"(\d+)\.\d+", version)
    if not made_for or int(made_for[1]) >= _FIRST_LIBRARY_VERSION:
        return
    library = loaded_library("libamd_smi.so")
    found = library and release_of(library)
    if not (found and found.startswith(f"{made_for[0]}.")):
        source = f"ROCm {found}" if found else "an unknown release"
        raise ImportError(f"it is for ROCm {made_for[0]}, and the library is from {source}")


def _initialise(package: Any) -> Any:
    try:
        package.amdsmi_init()
    except package.AmdSmiException as error:
        cause = explain_no_gpu() or describe_error(error)
        raise SensorUnavailableError(f"amdsmi does not start: {cause}") from None
    return package


def describe_error(error: Exception) -> str:
    """An error on one line. amdsmi puts the error's number on a line of its own."""
    return " ".join(str(error).rpartition("|")[2].split()) or type(error).__name__
