"""The MIGraphX provider, which compiles the graph: built into ONNX Runtime, or as a plugin."""

import ctypes
import functools
import importlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from onnxtop.profiler.backends.amd.access import PCI_VENDOR
from onnxtop.profiler.backends.amd.providers import compiled_models, quantising, unsupported
from onnxtop.profiler.backends.amd.providers.base import GEMM_TWEAKS, TUNING_TWEAK, AmdProvider
from onnxtop.profiler.backends.amd.rocm_install import (
    PLUGIN_PACKAGE,
    loaded_library,
    package_folder,
    provider_library,
)
from onnxtop.profiler.backends.provider import (
    FP16_TWEAK,
    ProviderUnavailableError,
    SessionModel,
    Tweak,
)
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.frame import Device
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.options import Trait
from onnxtop.profiler.ort.runtime import OrtObject, load_runtime
from onnxtop.profiler.settings import options_with

_CACHE_OPTION = "migraphx_model_cache_dir"
_CACHE_OPTIONS = (_CACHE_OPTION, "cache_dir")  # built in, plugin
_CACHE_VARIABLES = ("ORT_MIGRAPHX_MODEL_CACHE_PATH", "ORT_MIGRAPHX_CACHE_DIR")  # built in, plugin
_TEXT_TABLE_SWITCH = "use_native_calibration_table"  # the end of an option's or a variable's name
_COMPILER_VARIABLES = (
    "MIGRAPHX_",
    "ORT_MIGRAPHX_",
    "MIOPEN_",
    "ROCBLAS_",
    "HIPBLASLT_",
    "HSA_OVER",
)


class MigraphxProvider(AmdProvider):
    name = "migraphx"
    label = "MIGraphX"
    runtime_name = "MIGraphXExecutionProvider"
    features = frozenset(
        {"fp16", "bf16", "fp8", "int8", "calibration_table", "exhaustive_tune", "gemm"}
    )
    compiles = compiles_each_shape = converts_precision = hides_nodes = True
    # Only the plugin has it. A frame does not tell which form ran, so it is not among the remedies.
    graph_capture_option = "hip_graph_enable"
    flag_options: ClassVar[Mapping[str, str]] = {
        "device_id": "--device",
        "fp16_enable": "--fp16",
        "bf16_enable": "--bf16",
        "fp8_enable": "--fp8",
        "int8_enable": "--int8",
        "int8_calibration_table_name": "--inputs",
        "exhaustive_tune": "--exhaustive-tune",
    }

    def refuse_ignored_settings(self) -> None:
        super().refuse_ignored_settings()
        if table := self.settings.calibration_table:
            try:
                Path(table).stat()
            except OSError as error:
                raise InputError(f"--calibration-table {table}: {error.strerror}") from None
        for key in _CACHE_OPTIONS:  # the provider would compile, and only then fail to save
            folder = self.settings.provider_options.get(key)
            if folder and not os.path.isdir(folder):  # noqa: PTH112, as Path's raises on a bad name
                raise InputError(f"--provider-option {key}: there is no folder {folder}")

    def is_installed(self) -> bool:
        return super().is_installed() or _is_plugin()

    def load(self) -> tuple[Device, ...]:
        devices = super().load()
        if _is_plugin():
            _register_plugin(self._library())
        return devices

    def options(self, model: SessionModel | None) -> dict[str, str]:
        settings = self.settings
        if settings.bf16:
            self._require_rocm((7, 0), "--bf16")
        if settings.fp8:
            self._require_rocm((6, 4), "--fp8")
        self._prepare_environment()
        options = {"device_id": str(settings.device)} | {
            key: value
            for key, value in settings.provider_options.items()
            if not key.endswith(_TEXT_TABLE_SWITCH)
        }
        if model is None:  # in the user's folder, its program would pass for a part of their model
            return {key: value for key, value in options.items() if key not in _CACHE_OPTIONS}
        options |= self._compiler_options()
        if settings.int8 or settings.fp8:
            options["migraphx_int8_calibration_table_name"] = str(quantising.write_empty_table())
            self._note_scales(model)
        if not self._has_users_cache:
            options[_CACHE_OPTION] = self._cache_folder(model)
        return options

    def saved_programs(self, model: SessionModel) -> list[Path]:
        options = self.options(model)
        folder = options.get("cache_dir") or options.get(_CACHE_OPTION)
        return sorted(Path(folder).glob("*.mxr")) if folder else []

    def why_it_takes_nothing(self, model: Model, open_session: Callable[[], object]) -> str:
        if _is_plugin():  # it takes whatever it supports
            return super().why_it_takes_nothing(model, open_session)
        return unsupported.explain(model, open_session)

    def attach(self, session_options: OrtObject, options: dict[str, str]) -> list[Any] | None:
        # By variable, as a build without this cache ignores that and would raise on the option.
        # What such builds have is one file for all partitions and shapes, which is not safe.
        options = dict(options)
        os.environ.update(dict.fromkeys(_CACHE_VARIABLES, options.pop(_CACHE_OPTION, "")))
        if not _is_plugin():
            return super().attach(session_options, options)
        devices = _plugin_devices()
        if self.settings.device >= len(devices):
            raise ProviderUnavailableError(
                f"HIP has {len(self._gpus)} GPUs, but ONNX Runtime finds only {len(devices)} under "
                "/sys for the MIGraphX plugin, as on a GPU with partitions. "
                f"Use HIP_VISIBLE_DEVICES in place of --device {self.settings.device}"
            )
        session_options.add_provider_for_devices([devices[self.settings.device]], options)
        return None

    def bind_output(self, binding: OrtObject, name: str) -> None:
        if not _is_plugin():
            super().bind_output(binding, name)
            return
        # The public call takes no vendor, and only a build for AMD assumes the right one.
        device = load_runtime().OrtDevice.make("gpu", self.settings.device, PCI_VENDOR)
        binding._iobinding.bind_output(name, device._get_c_device())

    def tweaks(self) -> tuple[Tweak, ...]:
        graph = Tweak("graph", "HIP graph", {"provider_options": {"hip_graph_enable": "true"}})
        bf16 = Tweak("precision", "bf16", {"bf16": True}, lowers_precision=True)
        common = (FP16_TWEAK, *GEMM_TWEAKS, bf16, TUNING_TWEAK)
        return (graph, *common) if _is_plugin() else common

    def _library(self) -> Path:
        if not _is_plugin():
            return super()._library()
        try:
            return Path(importlib.import_module(PLUGIN_PACKAGE).get_library_path())
        except (ImportError, AttributeError, OSError) as error:
            raise ProviderUnavailableError(
                f"{PLUGIN_PACKAGE} holds no plugin ({error}). Install AMD's build of it"
            ) from None

    def _compiler_options(self) -> dict[str, str]:
        """The options for what was asked, and no more: a build raises on a key that it lacks."""
        options = {f"migraphx_{name}_enable": "true" for name in self.settings.precisions}
        if self.settings.exhaustive_tune:
            options["migraphx_exhaustive_tune"] = "true"
        return options

    @property
    def _has_users_cache(self) -> bool:
        return any(key in self.settings.provider_options for key in _CACHE_OPTIONS)

    def _note_scales(self, model: SessionModel) -> None:
        if self.settings.calibration_table:
            self._note("--calibration-table is not read: the provider takes no scales from a table")
        self._note(quantising.describe_scales(model, self.settings, is_plugin=_is_plugin()))
        if self._has_users_cache:
            self._note("a program that is already in the given cache folder keeps its old scales")

    def _prepare_environment(self) -> None:
        for option, flag in self.flag_options.items():
            self._drop_variable(f"ORT_MIGRAPHX_{option.upper()}", flag)
        self._drop_variable("ORT_MIGRAPHX_HIP_GRAPH_ENABLE", "--provider-option hip_graph_enable=1")
        for name in (*_CACHE_VARIABLES, f"ORT_MIGRAPHX_INT8_{_TEXT_TABLE_SWITCH.upper()}"):
            os.environ.pop(name, None)
        self._choose_gemm_library()
        if gemm := self.settings.gemm:
            os.environ["MIGRAPHX_SET_GEMM_PROVIDER"] = gemm
            os.environ["MIGRAPHX_ENABLE_HIPBLASLT_GEMM"] = str(int(gemm == "hipblaslt"))  # ROCm 6.3

    def _cache_folder(self, model: SessionModel) -> str:
        """The folder for this model's compiled program, or "" if none is to be kept.

        Each way to compile needs its own, since the provider names its files by the graph alone:
        not by weights, shapes or precision.
        """
        settings = self.settings
        if not model.declares_ranks:  # with its cache on, the provider would crash
            return ""
        options = options_with(Trait.CHANGES_PROGRAM)
        facts = {
            # Values calibrate int8, and may decide the shapes inside a program.
            "inputs": compiled_models.digest(model.inputs.values),
            "options": settings.given(*options),
            "variables": {k: v for k, v in os.environ.items() if k.startswith(_COMPILER_VARIABLES)},
            "gpu": (self._gpu.name, self._gpu.architecture),
            "versions": (load_runtime().__version__, self._rocm_version),
        }
        try:
            others = [*map(Path, settings.paths(*options)), self._library(), *_migraphx_files()]
            return str(compiled_models.folder_for(model.files, others, facts))
        except OSError as error:
            self._note(f"the compiled model is not kept: {error}")
            return ""


def _is_plugin() -> bool:
    return provider_library("migraphx") is None and package_folder(PLUGIN_PACKAGE) is not None


@functools.cache
def _register_plugin(library: Path) -> None:
    runtime = load_runtime()
    try:
        # The plugin links libonnxruntime.so.1, which the wheel holds under a longer name alone.
        for core in Path(runtime.__file__).parent.glob("capi/libonnxruntime.so.*"):
            ctypes.CDLL(str(core))
        runtime.register_execution_provider_library(MigraphxProvider.runtime_name, str(library))
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise ProviderUnavailableError(
            f"ONNX Runtime {runtime.__version__} cannot load the MIGraphX plugin: {error}"
        ) from None
    if not _plugin_devices():
        raise ProviderUnavailableError(
            "HIP has a GPU, but ONNX Runtime finds none for the MIGraphX plugin under /sys"
        )


def _plugin_devices() -> list[OrtObject]:
    """ONNX Runtime's devices for the plugin, in HIP's order."""
    devices = load_runtime().get_ep_devices()
    return [device for device in devices if device.ep_name == MigraphxProvider.runtime_name]


def _migraphx_files() -> list[Path]:
    """All of MIGraphX's libraries, since whoever works on it rebuilds them one at a time."""
    interface = loaded_library("libmigraphx_c")
    if interface is None:
        return []
    folders = (interface.parent, interface.parent / "migraphx" / "lib")
    return sorted(file for each in folders for file in each.glob("libmigraphx*") if file.is_file())
