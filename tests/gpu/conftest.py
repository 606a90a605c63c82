import os

import pytest

from onnxtop.profiler.backends.registry import GPU_PROVIDER_NAMES
from onnxtop.profiler.monitor.jobs import probe


@pytest.fixture(scope="session", autouse=True)
def provider():
    """The name of the GPU provider to test.

    It is `GPU_PROVIDER`, which must work, or else the first that does. With none, all is skipped.
    """
    found, named = probe(), os.environ.get("GPU_PROVIDER")
    wanted = (*GPU_PROVIDER_NAMES, named)
    on_gpu = [each for each in found.providers if each.installed and each.name in wanted]
    if working := [each.name for each in on_gpu if each.devices and named in (None, each.name)]:
        return working[0]
    causes = "; ".join(f"{each.label}: {each.problem}" for each in on_gpu if each.problem)
    if named:
        pytest.fail(causes or f"ONNX Runtime {found.runtime_version} has no GPU provider {named}")
    pytest.skip(causes or f"ONNX Runtime {found.runtime_version} is a build for the CPU")
