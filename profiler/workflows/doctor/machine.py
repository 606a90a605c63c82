"""The checks of `doctor` that need no runner: packages, device files and variables."""

import contextlib
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path

from onnxtop.profiler.backends.backend import Backend
from onnxtop.profiler.version import VERSION
from onnxtop.profiler.workflows.doctor.check import Check


def describe_system() -> str:
    system = platform.system()
    with contextlib.suppress(OSError):
        system = platform.freedesktop_os_release()["PRETTY_NAME"]
    return (
        f"onnxtop {VERSION}, Python {platform.python_version()}, {system}, "
        f"kernel {platform.release()} {platform.machine()}"
    )


def package_versions() -> dict[str, str]:
    """Those of the packages that onnxtop names. What else is installed is the user's affair."""
    versions = {}
    for own in metadata.distributions(name="onnxtop"):
        for name in (re.split(r"[^\w.-]", each)[0] for each in own.requires or ()):
            with contextlib.suppress(metadata.PackageNotFoundError):
                versions[name] = metadata.version(name)
    return versions


def check_packages(runtimes: Mapping[str, str], reinstall: str) -> Iterator[Check]:
    """Check that no more than one package of ONNX Runtime is installed."""
    listed = ", ".join(f"{name} {version}" for name, version in runtimes.items())
    if len(runtimes) > 1:
        detail = f"{listed} share one folder, so the last one installed overwrote the others"
        yield Check("FAIL", "packages", detail, reinstall)
    elif runtimes:
        yield Check("ok", "packages", listed)


def import_problem() -> str | None:
    """Why ONNX Runtime cannot be imported, tried in a process of its own. None if it can."""
    done = subprocess.run(
        [sys.executable, "-P", "-c", "import onnxruntime"],
        env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if not done.returncode:
        return None
    return done.stderr.strip().rpartition("\n")[2] or f"it crashed with status {done.returncode}"


def check_device_files(backend: Backend, root: Path) -> Check:
    subject = f"{backend.label} driver"
    if backend.driver and (fault := backend.driver.fault(root)):
        return Check("FAIL", subject, fault.cause, fault.fix)
    return Check("ok", subject, "its device files are open to this user")


def check_visibility(backend: Backend, environment: Mapping[str, str]) -> Iterator[Check]:
    """Check the variables that hide GPUs, if any is set."""
    names = backend.visibility_variables
    if given := {name: environment[name].strip() for name in names if name in environment}:
        listed = " ".join(f"{name}={value}" for name, value in given.items())
        if fault := backend.visibility_fault(given):
            yield Check("FAIL", "visibility", f"{listed}: {fault.cause}", fault.fix)
        else:
            yield Check("ok", "visibility", listed)
