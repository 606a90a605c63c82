"""Which build of ONNX Runtime is installed, and which one fits this machine.

`scripts/install` runs this module before anything is installed, so it needs only the standard
library. It then prints the extra to install, or nothing if ONNX Runtime is there already.
"""

import importlib.util
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from onnxtop.profiler.backends.backend import Backend
from onnxtop.profiler.backends.driver import ROOT
from onnxtop.profiler.backends.registry import BUILDS, PROVIDER_NAMES, gpu_backends

# These have no backend, but unpack into the same folder as the builds that have.
_OTHER_PACKAGES = [f"onnxruntime-{name}" for name in ("openvino", "qnn", "training", "webgpu")]


def installed_runtimes() -> dict[str, str]:
    """The version of each package of ONNX Runtime in the folder that it is imported from."""
    from importlib import metadata  # slow to import, and a runner never needs it

    spec = importlib.util.find_spec("onnxruntime")
    folders = [str(Path(spec.origin).parents[1])] if spec and spec.origin else sys.path
    return {
        name: package.version
        for name in sorted([*(build.package for build in BUILDS.values()), *_OTHER_PACKAGES])
        for package in metadata.distributions(name=name, path=folders)
    }


def fitting_provider(gpus: Sequence[Backend], installed: Collection[str] = ()) -> str:
    """The best provider for the first of `gpus`.

    A login node has no GPU, and there the `installed` packages tell what the other nodes have.
    """
    for_gpus = [name for backend in gpus for name in backend.builds]
    in_use = [name for name, build in BUILDS.items() if build.package in installed]
    return (for_gpus or in_use or PROVIDER_NAMES[-1:])[0]


def provider_to_install(root: Path = ROOT) -> str:
    """The provider for a first install. A GPU whose driver is not running is not worth its size."""
    return fitting_provider(
        [each for each in gpu_backends(root) if each.driver and each.driver.is_running(root)]
    )


def install_command(provider: str) -> str:
    """The shell command that installs the build with this provider."""
    build = BUILDS[provider]
    comment = f"  # {build.caveat}" if build.caveat else ""
    return f"pip install {build.requirements or build.package}{comment}"


def reinstall_command(installed: Collection[str], gpus: Sequence[Backend]) -> str:
    """The shell command that replaces the `installed` packages with the build that fits."""
    removal = f"pip uninstall -y {' '.join(installed)} && " if installed else ""
    return removal + install_command(fitting_provider(gpus, installed))


if __name__ == "__main__" and not importlib.util.find_spec("onnxruntime"):
    print(extra := provider_to_install())
    if caveat := BUILDS[extra].caveat:
        print(f"{BUILDS[extra].package} is {caveat}", file=sys.stderr)
