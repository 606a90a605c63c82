import pytest

from onnxtop.profiler.monitor.jobs import probe


@pytest.fixture(scope="session", autouse=True)
def provider():
    """The name of the GPU provider that works here. Without one, every test is skipped."""
    found = probe()
    on_gpu = [each for each in found.providers if each.installed and each.name != "cpu"]
    if working := [each.name for each in on_gpu if each.devices]:
        return working[0]
    causes = "; ".join(f"{each.label}: {each.problem}" for each in on_gpu)
    pytest.skip(causes or f"ONNX Runtime {found.runtime_version} is a build for the CPU")
