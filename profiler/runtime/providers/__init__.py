"""Execution providers. Safe to import in the front process."""

from onnxtop.profiler.runtime.providers.base import Provider
from onnxtop.profiler.runtime.providers.cpu import CpuProvider
from onnxtop.profiler.runtime.providers.cuda import CudaProvider
from onnxtop.profiler.runtime.providers.migraphx import MigraphxProvider
from onnxtop.profiler.runtime.providers.rocm import RocmProvider

PROVIDERS: dict[str, type[Provider]] = {
    provider.name: provider
    for provider in (MigraphxProvider, RocmProvider, CudaProvider, CpuProvider)
}
"""Best first."""
