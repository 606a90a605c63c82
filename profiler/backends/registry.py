"""Execution providers. Safe to import in the front process."""

from onnxtop.profiler.backends.amd.providers.migraphx import MigraphxProvider
from onnxtop.profiler.backends.amd.providers.rocm import RocmProvider
from onnxtop.profiler.backends.cpu.provider import CpuProvider
from onnxtop.profiler.backends.nvidia.provider import CudaProvider
from onnxtop.profiler.backends.provider import Provider

PROVIDERS: dict[str, type[Provider]] = {
    provider.name: provider
    for provider in (MigraphxProvider, RocmProvider, CudaProvider, CpuProvider)
}
"""Best first."""
