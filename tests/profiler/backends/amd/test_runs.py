"""The real AMD builds of ONNX Runtime, over the stand-ins, from the command line to the report."""

import re

import pytest

from tests.support import wheels

pytestmark = pytest.mark.amd

HIPBLASLT = "Cijk_Ailk_Bljk_S_B_Bias_HA_S_SAV_UserArgs_MT64x64x32_MI16x16x1_ISA942"
ROCBLAS = "Cijk_Ailk_Bljk_SB_MT64x64x16_MI16x16x4x1_SN_ISA942"
MIGRAPHX_KERNELS = [
    ("mlir_convolution_add_relu", "MLIR", 120),
    ("miopenSp3AsmConv_v30_3_1_gfx9_fp32_f2x3_stride1", "MIOpen", 80),
    ("mlir_convolution_add_relu", "MLIR", 110),
    (HIPBLASLT, "hipBLASLt", 60),
    ("reduce_max_sub_exp_kernel", "MIGraphX", 15),
]


def kernels(frame):
    """Each with its time in microseconds."""
    every = [k for instruction in frame.profile.instructions for k in instruction.kernels]
    return [(k.name, k.library, round(k.time_ms * 1000, 6)) for k in every]


@pytest.mark.parametrize(
    ("runtime", "tracer", "absent"),
    [
        (wheels.MIGRAPHX, "roctracer", "librocprofiler*"),
        (wheels.MIGRAPHX, "rocprofiler-sdk", "libroctracer*"),
        (wheels.OLDER_MIGRAPHX, "rocprofiler-sdk", "libroc*.so.[14]"),  # the SDK of ROCm 6
    ],
)
def test_a_profile_holds_exactly_the_kernels_that_ran(node, runtime, tracer, absent):
    node.use_runtime(runtime)
    node.remove(absent)
    frame = node.measure("--batch", 4)
    assert kernels(frame) == MIGRAPHX_KERNELS
    assert (frame.setup.provider, frame.tracing.tracer, frame.batch) == ("migraphx", tracer, 4)
    assert (frame.profile.clock, frame.profile.copy_ms) == ("device", 0)
    assert frame.setup.driver.endswith("ROCm 7.2")
    assert frame.timing.total_ms >= frame.profile.kernel_ms == pytest.approx(0.385)


def test_the_text_report_holds_exactly_the_times_and_watts_emitted(node):
    report = node.onnxtop("perf", "model.onnx", "--duration", 1).stdout
    assert "::mlir_convolution_add_relu: 0.23ms / 2 = 0.115ms, 60%\n" in report
    assert "::reduce_max_sub_exp_kernel: 0.015ms / 1 = 0.015ms, 4%\n" in report
    assert "\nTotal instructions time: 0.385ms\n" in report
    (watts,) = re.findall(r"\nPower: (\S+) W mean, cap 750 W, from amdsmi\n", report)
    assert float(watts) == pytest.approx(569, rel=0.02)  # a counter, over the time between polls
    assert "\nDevice: GPU 0, AMD Instinct MI300X, 0000:c1:00.0\n" in report


@pytest.mark.parametrize(
    ("fault", "source"), [("", "counter"), ("smi-stuck-counter", "power samples")]
)
def test_energy_comes_from_the_counter_unless_that_is_stuck(node, fault, source):
    node.set_faults(fault)
    frame = node.measure(length=("--duration", 3))
    assert frame.sensors.energy_source == source
    assert frame.sensors.mean_power_w == pytest.approx(569, rel=0.1)


@pytest.mark.parametrize("tracer", ["roctracer", "rocprofiler-sdk"])
def test_the_rocm_provider_gives_each_kernel_to_its_node(node, tracer):
    node.use_runtime(wheels.ROCM)
    frame = node.measure("--tracer", tracer)
    assert [
        (each.node.name, each.kernels[0].library, round(each.time_ms * 1000, 6))
        for each in frame.profile.instructions
    ] == [
        ("matmul_0", "rocBLAS", 90),
        ("relu_1", "ONNX Runtime", 20),
        ("tanh_2", "ONNX Runtime", 20),
    ]
    assert (frame.setup.provider, frame.tracing.tracer) == ("rocm", tracer)
    assert frame.profile.unattributed_ms == 0


def test_the_rocm_provider_accepts_the_options_of_its_flags(node):
    node.use_runtime(wheels.ROCM)
    node.save_model(operators=["Abs", "Relu"])  # tuning a product takes real kernels
    frame = node.measure("--exhaustive-tune", "--gemm", "hipblaslt", "--fp16")
    assert (frame.setup.provider, frame.setup.precision) == ("rocm", "fp16")
    assert any("__half" in name for name, _, _ in kernels(frame))


def test_copies_are_timed_only_on_request(node):
    frame = node.measure("--enable-offload-copy")
    assert kernels(frame) == [
        ("copy host to device", None, 7),
        *MIGRAPHX_KERNELS,
        ("copy device to host", None, 7),
    ]


@pytest.mark.parametrize(
    "fault", ["roctracer-silent", "roctracer-fails", "roctracer-crashes", "roctracer-loses-many"]
)
def test_a_failing_tracer_is_replaced_by_the_next(node, fault):
    node.set_faults(fault)
    frame = node.measure()
    assert (frame.tracing.tracer, kernels(frame)) == ("rocprofiler-sdk", MIGRAPHX_KERNELS)
    assert node.calls("compile") == ["compile"]  # the second runner loads what the first compiled


@pytest.mark.parametrize(
    ("faults", "flags", "named"),
    [
        (["roctracer-crashes", "sdk-silent"], [], ["roctracer", "rocprofiler-sdk"]),
        (["roctracer-silent"], ["--tracer", "roctracer"], ["roctracer", "no kernels"]),
        (["roctracer-loses-many"], ["--tracer", "roctracer"], ["lost kernel records in 3 of 3"]),
    ],
)
def test_with_no_tracer_left_rate_and_power_go_on(node, faults, flags, named):
    node.set_faults(*faults)
    frame = node.measure(*flags)
    assert frame.profile is None
    assert all(word in frame.tracing.unavailable for word in named)
    assert frame.timing.rate > 0
    assert frame.sensors.latest.power_w == 569


@pytest.mark.parametrize(
    ("visible", "device", "address", "watts"),
    [
        ("0,1", 0, "0000:c1:00.0", 569),
        ("0,1", 1, "0000:05:00.0", 212),
        ("1", 0, "0000:05:00.0", 212),
    ],
)
def test_the_sensor_follows_the_gpu_that_runs_the_model(node, visible, device, address, watts):
    node.env["HIP_VISIBLE_DEVICES"] = visible
    frame = node.measure("--device", device)
    assert {call.lower() for call in node.calls("allocate")} == {f"allocate on {address}"}
    assert (frame.setup.device.pci_address, frame.sensors.latest.power_w) == (address, watts)


@pytest.mark.parametrize(
    ("flags", "compiled"),
    [
        (["--fp16", "--exhaustive-tune"], "compile fp16 exhaustive"),
        (["--bf16"], "compile bf16"),
        (["--int8", "--fp16"], "compile int8 fp16"),
        (["--fp8"], "compile fp8"),
    ],
)
def test_flags_reach_the_compiler(node, flags, compiled):
    node.measure(*flags)
    assert node.calls("compile") == [compiled]


@pytest.mark.parametrize("model", ["sample:resnet50", "sample:bert-base"])
def test_real_models_run_whole_on_the_version_that_amd_ships(node, model):
    node.use_runtime(wheels.OLDER_MIGRAPHX)  # which lists every weight as an input
    frame = node.measure("--batch", 2, model=model)
    assert (frame.setup.provider, frame.setup.runtime_version) == ("migraphx", "1.23.2")
    assert kernels(frame) == MIGRAPHX_KERNELS
    assert node.calls("compile") == ["compile"]


@pytest.mark.parametrize("runtime", [wheels.MIGRAPHX, wheels.OLDER_MIGRAPHX])
def test_inputs_stay_on_the_gpu_without_pythons_allocator(node, runtime):
    """In AMD's wheels with both providers, that allocator needs the ROCm provider's libraries."""
    (node.folder / "sitecustomize.py").write_text(
        "from onnxruntime import OrtValue\n"
        "on_host = OrtValue.ortvalue_from_numpy\n"
        "OrtValue.ortvalue_from_numpy = lambda array: on_host(array)\n"
    )
    node.use_runtime(runtime)
    node.env["PYTHONPATH"] += f":{node.folder}"
    profile = node.measure().profile
    assert profile.kernel_ms > profile.copy_ms == 0


def test_the_rocm_provider_keeps_them_there_with_its_own(node):
    node.use_runtime(wheels.ROCM)
    profile = node.measure().profile
    assert profile.kernel_ms > profile.copy_ms == 0


def test_a_node_that_migraphx_lacks_is_marked_and_splits_the_graph(node):
    node.save_model(operators=["MatMul", "Relu", "Hardmax", "MatMul", "Relu"])
    for _ in ("compiled", "loaded"):
        frame = node.measure()
        assert [each.group for each in frame.profile.instructions if each.on_cpu] == ["Hardmax"]
        assert (frame.profile.kernel_ms, frame.profile.copy_ms) == pytest.approx((0.77, 0.014))
    assert node.calls("compile", "load") == ["compile", "compile", "load", "load"]


def test_runs_that_lost_a_record_are_dropped_and_counted(node):
    node.set_faults("roctracer-loses-few")
    frame = node.measure()
    assert (frame.tracing.tracer, kernels(frame)) == ("roctracer", MIGRAPHX_KERNELS)
    assert (frame.profile.varies, frame.tracing.lost_runs > 0) == (False, True)


@pytest.mark.parametrize(
    ("release", "tracer"), [("7.2.1-81", "rocprofiler-sdk"), ("7.2.10", "roctracer")]
)
def test_the_roctracer_that_is_known_to_lose_records_comes_second(node, release, tracer):
    (node.rocm / ".info" / "version").write_text(f"{release}\n")
    assert node.measure().tracing.tracer == tracer


def test_a_tracer_that_lacks_a_function_is_replaced_by_the_next(node):
    node.remove("libroctracer*")
    (node.rocm / "lib" / "libhipfft.so.0").rename(node.rocm / "lib" / "libroctracer64.so.4")
    frame = node.measure()
    assert frame.tracing.tracer == "rocprofiler-sdk"
    assert "gave up on roctracer: its library has no roctracer_open_pool_expl" in frame.setup.notes


def test_roctracer_is_loaded_only_after_the_model(node):
    node.measure()
    assert node.calls("compile", "roctracer") == ["compile", "roctracer loaded"]


@pytest.mark.parametrize(("runtime", "hooks"), [(wheels.MIGRAPHX, 0), (wheels.ROCM, 1)])
def test_hip_calls_are_hooked_only_where_they_lead_to_nodes(node, runtime, hooks):
    node.use_runtime(runtime)
    node.measure("--tracer", "rocprofiler-sdk")
    assert len(node.calls("hook HIP calls")) == hooks


def test_gemm_chooses_the_library(node):
    node.env["MIGRAPHX_SET_GEMM_PROVIDER"] = "hipblaslt"
    assert (ROCBLAS, "rocBLAS", 90) in kernels(node.measure("--gemm", "rocblas"))


def test_a_variable_cannot_change_the_precision_behind_the_report(node):
    node.env["ORT_MIGRAPHX_FP16_ENABLE"] = "1"
    setup = node.measure().setup
    assert (setup.precision, node.calls("compile")) == ("fp32", ["compile"])
    assert "ORT_MIGRAPHX_FP16_ENABLE is ignored: use --fp16" in setup.notes


@pytest.mark.parametrize(
    ("fault", "flags", "cause"),
    [
        ("", ["--device", 2], "0 (AMD Instinct MI300X), 1 (AMD gfx1030)"),
        ("", ["--device", 1, "--gemm", "hipblaslt"], "hipblaslt is not offered on gfx1030"),
        ("", ["--provider-option", "migraphx_turbo=1"], "migraphx_turbo"),
        ("rocm-6.2", ["--bf16"], "--bf16 needs ROCm 7.0 or later, and this is ROCm 6.2"),
        ("rocm-6.2", ["--gemm", "hipblaslt"], "--gemm hipblaslt needs ROCm 6.3 or later"),
    ],
)
def test_a_request_that_would_be_ignored_is_refused(node, fault, flags, cause):
    node.set_faults(fault)
    done = node.onnxtop("perf", "model.onnx", *flags)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("runtime", "provider", "library"),
    [(wheels.MIGRAPHX, "migraphx", "libmigraphx_c.so.3"), (wheels.ROCM, "rocm", "libMIOpen.so.1")],
)
def test_without_rocm_the_gpu_is_an_error_and_auto_takes_the_cpu(node, runtime, provider, library):
    node.use_runtime(runtime)
    node.remove("*")
    done = node.onnxtop("perf", "model.onnx", "--provider", provider)
    assert (done.returncode, done.stdout) == (3, "")
    assert all(word in done.stderr for word in ("libamdhip64.so.7", library, "ROCm 7", "ROCM_PATH"))

    setup = node.measure().setup
    assert setup.provider == "cpu"
    assert library in " ".join(setup.notes)
    assert "running on the CPU" in " ".join(setup.notes)


def test_gpu_takes_the_gpu_or_else_fails(node):
    assert node.measure("--gpu").setup.provider == "migraphx"
    node.remove("*")
    done = node.onnxtop("perf", "--onnx", "model.onnx", "--gpu")
    assert (done.returncode, done.stdout) == (3, "")
    assert "libmigraphx_c.so.3" in done.stderr


def test_rocm_without_migraphx_names_the_package(node):
    node.remove("libmigraphx*")
    done = node.onnxtop("perf", "model.onnx", "--provider", "migraphx")
    assert done.returncode == 3
    assert "libmigraphx_c.so.3 was not found" in done.stderr
    assert "apt install migraphx" in done.stderr
    assert "amdrocm-migraphx from ROCm 7.14" in done.stderr


def test_hidden_gpus_are_explained(node):
    node.env["HIP_VISIBLE_DEVICES"] = "7"
    done = node.onnxtop("perf", "model.onnx", "--provider", "migraphx")
    assert done.returncode == 3
    assert "HIP_VISIBLE_DEVICES=7 may hide every GPU" in done.stderr


def test_rocm_installed_by_pip_is_found(node):
    packages = node.folder / "site-packages"
    (packages / "migraphx_libs").mkdir(parents=True)
    (node.rocm / "lib" / "libmigraphx_c.so.3").rename(packages / "migraphx_libs/libmigraphx_c.so.3")
    node.rocm.rename(packages / "_rocm_sdk_core")
    del node.env["ROCM_PATH"]
    node.env["PYTHONPATH"] += f":{packages}"
    assert kernels(node.measure()) == MIGRAPHX_KERNELS


def test_doctor_names_the_gpu_its_tracer_and_its_sensor(node):
    done = node.onnxtop("doctor")
    assert done.returncode == 0
    assert all(word in done.stdout for word in ("MI300X", "roctracer", "amdsmi", "569"))


@pytest.mark.parametrize(("launches", "fewest", "most"), [(3, 3, 8), (300, 1, 2)])
def test_a_burst_has_fewer_runs_where_each_launches_more(node, launches, fewest, most):
    node.script("x", b"", ["add_kernel"] * launches, nanoseconds=100)
    profile = node.measure().profile
    assert profile.launches == launches
    assert fewest <= len(profile.earlier_runs) + 1 <= most
