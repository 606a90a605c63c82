"""Finding ROCm's libraries.

A node may hold several ROCm versions, and a process that mixes two of them crashes. So the
libraries are those that ONNX Runtime's provider names, and a tracer is the one beside its HIP.
"""

import ctypes
import importlib.util
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from onnxtop.profiler.backends.amd.elf import Needs, read_needs

HIP_LIBRARY = "libamdhip64"
PLUGIN_PACKAGE = "onnxruntime_ep_migraphx"

_MAX_DEPTH = 16
_PACKAGES_FROM_7_14 = {
    "amd-smi-lib": "amdrocm-amdsmi",
    "migraphx": "amdrocm-migraphx",
    "rocprofiler-sdk": "amdrocm-profiler-base",
    "roctracer": "amdrocm-profiler-base",
}


class LibraryNotFoundError(OSError):
    """No such file is in any of the places searched, as against one that fails to load."""


def rocm_roots() -> list[Path]:
    """Where ROCm may be: named by the user, installed by pip, or installed for the system."""
    named = [Path(path) for name in ("ROCM_PATH", "ROCM_HOME") if (path := os.environ.get(name))]
    return [*named, *_from_pip("_rocm_sdk_*"), Path("/opt/rocm")]


def how_to_add(package: str) -> str:
    """The cure for a missing part of ROCm, by the name that its package had up to ROCm 7.2."""
    later = _PACKAGES_FROM_7_14.get(package)
    others = f"or dnf; {later} from ROCm 7.14 on" if later else "or dnf"
    return f"Add it to ROCm with `sudo apt install {package}` ({others}), or set ROCM_PATH"


def package_folder(package: str) -> Path | None:
    """The folder of an installed Python package, without importing it."""
    spec = importlib.util.find_spec(package)
    return Path(spec.origin).parent if spec and spec.origin else None


def provider_library(name: str) -> Path | None:
    """The library of a provider built into ONNX Runtime, if this build has it."""
    if runtime := package_folder("onnxruntime"):
        library = runtime / "capi" / f"libonnxruntime_providers_{name}.so"
        return library if library.exists() else None
    return None


def loaded_library(prefix: str) -> Path | None:
    """The file of a library in this process, by the start of its name."""
    for line in Path("/proc/self/maps").read_text(errors="surrogateescape").splitlines():
        _, slash, path = line.partition("/")
        if path.rpartition("/")[2].startswith(prefix):
            return Path(slash + path)
    return None


def load_needed(name: str, needs: Needs) -> ctypes.CDLL:
    """Load a library for a provider, which then finds it in the process. Raises `OSError`."""
    try:
        return ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        return _load([name], _folders(needs))


def load_tracer_library(names: Sequence[str], mode: int = ctypes.RTLD_LOCAL) -> ctypes.CDLL:
    """Load the first of `names` that the provider's ROCm has. Raises `OSError`."""
    return _load(names, _tracer_folders(), mode)


def find_tracer_library(names: Sequence[str]) -> Path | None:
    """The file that `load_tracer_library` would load, unless it would ask the linker."""
    return _find(names, _tracer_folders())


def release_of(library: Path) -> str | None:
    """The release of the ROCm that a library is in, such as `7.2.1`, if that records it."""
    try:
        text = (library.resolve().parents[1] / ".info" / "version").read_text(errors="replace")
    except OSError:
        return None
    return text.strip().partition("-")[0]


def _tracer_folders() -> list[Path]:
    needs = _installed_provider_needs()
    folders = _folders(needs)
    hip = [name for name in needs.libraries if name.startswith(HIP_LIBRARY)]
    if found := _find(hip, folders):
        # A wheel may bundle its own HIP, and no tracer with it.
        folders = [found.parent] if _is_rocm_folder(found.parent) else folders
    return folders


def _installed_provider_needs() -> Needs:
    libraries = [provider_library("migraphx"), provider_library("rocm")]
    if plugin := package_folder(PLUGIN_PACKAGE):
        libraries += sorted(plugin.glob("*.so*"))
    return next((read_needs(library) for library in libraries if library), Needs())


def _is_rocm_folder(folder: Path) -> bool:
    return any(folder.glob(f"{HIP_LIBRARY}.so*"))


def _folders(needs: Needs) -> list[Path]:
    # The linker path comes first, as it does for the linker: a private build of MIGraphX is there.
    linker = [Path(path) for path in os.environ.get("LD_LIBRARY_PATH", "").split(":") if path]
    *chosen, system = [root / "lib" for root in rocm_roots()]
    return [*linker, *_from_pip("migraphx_libs"), *chosen, *needs.folders, system]


def _from_pip(pattern: str) -> list[Path]:
    return [folder for entry in sys.path for folder in sorted(Path(entry).glob(f"{pattern}/"))]


def _find(names: Sequence[str], folders: Sequence[Path]) -> Path | None:
    files = (folder / name for folder in folders for name in names)
    return next((file for file in files if os.access(file, os.F_OK)), None)


def _load(
    names: Sequence[str], folders: Sequence[Path], mode: int = ctypes.RTLD_LOCAL
) -> ctypes.CDLL:
    if file := _find(names, folders):
        return _load_file(file, folders, mode)
    for name in names:
        try:
            return ctypes.CDLL(name, mode)  # from the linker's cache
        except OSError as error:
            if not str(error).startswith(f"{name}: cannot open"):
                raise
    raise LibraryNotFoundError(f"{' or '.join(names)} was not found")


def _load_file(file: Path, folders: Sequence[Path], mode: int, depth: int = 0) -> ctypes.CDLL:
    """Load a library, and first whatever it lacks: those from pip often cannot find each other."""
    tried = set()
    while True:
        try:
            return ctypes.CDLL(str(file), mode)
        except OSError as error:
            lacking = _find([str(error).partition(": cannot open")[0]], folders)
            if lacking is None or lacking in tried or depth == _MAX_DEPTH:
                raise
            tried.add(lacking)
            _load_file(lacking, folders, ctypes.RTLD_LOCAL, depth + 1)
