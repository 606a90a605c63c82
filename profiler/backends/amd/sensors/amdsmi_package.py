"""Importing AMD's `amdsmi` package, which works only with the library that it was made for."""

import functools
import importlib.util
import re
import sys
import threading
from pathlib import Path
from types import ModuleType
from typing import Any

from onnxtop.profiler.backends.amd.access import explain_no_gpu
from onnxtop.profiler.backends.amd.rocm_install import loaded_library, package_folder, rocm_roots
from onnxtop.profiler.backends.sensor import SensorUnavailableError

_CURE = "Add it to ROCm with `sudo apt install amd-smi-lib` (or dnf), or set ROCM_PATH"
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
    own_copies = [root / "share" / "amd_smi" / "amdsmi" for root in rocm_roots()]
    problems = []
    for folder in filter(None, [*own_copies, package_folder("amdsmi")]):
        if not (folder / "amdsmi_wrapper.py").is_file():
            continue
        try:
            package = _import(folder)
        except Exception as error:  # anything, as it binds each symbol of the library at import
            problems.append(f"the amdsmi in {folder} does not load: {error}")
        else:
            return _initialise(package)
    raise SensorUnavailableError(f"{'; '.join(problems) or 'amdsmi was not found'}. {_CURE}")


def _import(folder: Path) -> Any:
    for name in [name for name in sys.modules if name.startswith(_PACKAGE)]:
        del sys.modules[name]  # left by a copy that failed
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
    """Raise `ImportError` if the package was made for another ROCm than its library.

    Structures change with each ROCm: a mismatch gives wrong figures, or overruns memory.
    """
    library = loaded_library("libamd_smi.so")
    record = library.parent.parent / ".info" / "version" if library else None
    made_for = re.match(r"(\d+)\.\d+", version)
    if record and record.is_file() and made_for and int(made_for[1]) < _FIRST_LIBRARY_VERSION:
        found = record.read_text().strip()
        if not found.startswith(f"{made_for[0]}."):
            raise ImportError(f"it is for ROCm {made_for[0]}, and the library is from ROCm {found}")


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
