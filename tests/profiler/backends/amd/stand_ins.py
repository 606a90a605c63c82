"""Compiling doubles/ into a folder that is laid out like ROCm."""

import ctypes
import re
import subprocess
from pathlib import Path
from unittest import mock

from tests.support import wheels
from tests.support.compiling import gcc

DOUBLES = Path(__file__).parent / "doubles"
HIP = "libamdhip64.so.7"


def include_flags():
    return ["-isystem", wheels.amd_headers(), "-I", DOUBLES, "-D__HIP_PLATFORM_AMD__"]


def build_gpu_libraries(folder):
    """Everything that either provider links, and the three tracers."""
    imports = _imports(wheels.unpacked(wheels.MIGRAPHX), wheels.unpacked(wheels.ROCM))

    def build(name, sources, prefixes=(), *flags):
        symbols = {s: version for s, version in imports.items() if s.startswith(prefixes)}
        _build_library(folder / name, [DOUBLES / source for source in sources], symbols, *flags)

    with_hip = (folder / HIP, "-Wl,-rpath,$ORIGIN")
    hip_calls = tuple(s for s in imports if re.match(r"(__)?hip[A-Z]", s))
    build(HIP, ["hip.c"], hip_calls)
    build("libmigraphx_c.so.3", ["migraphx.c"], "migraphx_", *with_hip)
    build("libhipblas.so.3", ["hipblas.c"], ("hipblas", "rocblas_"), *with_hip)
    build("libMIOpen.so.1", [], "miopen")
    build("libhipfft.so.0", [], "hipfft")
    build("librocm_smi64.so.1", [], "rsmi_")
    build("libroctracer64.so.4", ["roctracer.c"])
    for major in (0, 1):
        build(f"librocprofiler-sdk.so.{major}", ["rocprofiler.c"], (), f"-DSDK_MAJOR={major}")


def build_amdsmi_library(folder, package):
    """A libamd_smi.so with the symbols and structures that this `amdsmi` package expects."""
    source = (package / "amdsmi_wrapper.py").read_text()
    wrapper = {"__file__": str(package / "amdsmi_wrapper.py")}
    with mock.patch("ctypes.CDLL"):
        exec(source, wrapper)
    names = ("gpu_metrics", "power_cap_info", "vram_usage", "proc_info")
    lines = [f"typedef {_c_type(wrapper[f'amdsmi_{n}_t'], f'amdsmi_{n}_t')};" for n in names]
    if hasattr(wrapper["amdsmi_gpu_metrics_t"], "accumulation_counter"):
        lines.append("#define HAS_THROTTLE_COUNTERS")
    (folder / "amdsmi_types.h").write_text("\n".join(lines) + "\n")
    symbols = dict.fromkeys(re.findall(r"_libraries\['libamd_smi.so'\]\.(\w+)", source), "")
    library = folder / "libamd_smi.so"
    _build_library(library, [DOUBLES / "amd_smi.c"], symbols, "-I", folder, "-DOTHERS_RETURN=2")


def _imports(*runtimes):
    """The undefined symbols of the providers, each with its version or ''."""
    libraries = [lib for r in runtimes for lib in r.glob("*/capi/libonnxruntime_providers_*.so")]
    listing = subprocess.check_output(["nm", "-D", "--undefined-only", *libraries], text=True)
    return dict(re.findall(r" U (\w+)@?(\S*)", listing))


def _build_library(library, sources, symbols, *flags):
    """Of `symbols`, those that the sources leave out do nothing, and report success by default."""
    others = library.with_suffix(".others.c")
    lines = ["#ifndef OTHERS_RETURN", "#define OTHERS_RETURN 0", "#endif"]
    lines += [f"__attribute__((weak)) long {s}(void) {{ return OTHERS_RETURN; }}" for s in symbols]
    others.write_text("\n".join(lines) + "\n")
    if versions := sorted(set(symbols.values()) - {""}):
        script = library.with_suffix(".versions")
        names = {v: "".join(f"{s}; " for s in symbols if symbols[s] == v) for v in versions}
        script.write_text("".join(f"{version} {{ {names[version]}}};\n" for version in versions))
        flags = (*flags, f"-Wl,--version-script={script}")
    shared = ("-shared", "-fPIC", f"-Wl,-soname,{library.name}")
    gcc(library, *include_flags(), *shared, *sources, others, *flags)


def _c_type(kind, name):
    if issubclass(kind, ctypes.Array):
        return _c_type(kind._type_, f"{name}[{kind._length_}]")
    if issubclass(kind, ctypes.Structure):
        members = " ".join(f"{_c_type(member, field)};" for field, member in kind._fields_)
        return f"struct __attribute__((packed)) {{ {members} }} {name}"  # padding is spelt out
    return f"uint{8 * ctypes.sizeof(kind)}_t {name}"
