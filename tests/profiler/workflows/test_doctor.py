import pytest
from msgspec.structs import replace

from onnxtop.profiler.backends.registry import backend_of
from onnxtop.profiler.errors import RunError
from onnxtop.profiler.frame import Reading, Tracing
from onnxtop.profiler.protocol.messages import Probe, ProviderProbe
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.workflows.doctor import examination, trial
from onnxtop.profiler.workflows.doctor.trial_checks import check_run
from tests.support import frames

AMD, NVIDIA = backend_of("amd"), backend_of("nvidia")
CPU = ProviderProbe("cpu", "CPU", installed=True, devices=(frames.HOST,))
CUDA = ProviderProbe("cuda", "CUDA", installed=True, devices=(frames.H100,))


def failures(checks):
    return [check for check in checks if check.state == "FAIL"]


@pytest.mark.parametrize("build", [frames.gpu_frame, frames.fused_frame, frames.cpu_frame])
def test_sound_figures_pass(build):
    checks = list(check_run(build()))
    assert [c.subject for c in checks] == ["sample", "tracer", "kernel time", "sensor", "power"]
    assert not failures(checks)


@pytest.mark.parametrize(
    ("subject", "fields"),
    [
        ("kernel time", {"timing": frames.timing(5.0)}),
        ("tracer", {"profile": None}),
        ("sensor", {"sensors": None}),
        ("sensor", {"sensors": frames.gpu_sensors(latest=Reading())}),
        ("power", {"sensors": frames.gpu_sensors(power_w=0.0)}),
        ("power", {"sensors": frames.gpu_sensors(power_w=1200.0)}),
        ("power", {"sensors": frames.gpu_sensors(power_w=65535.0, latest=Reading(65535.0))}),
        ("power", {"sensors": frames.gpu_sensors(mean_power_w=None, latest=Reading(clock_mhz=9))}),
    ],
)
def test_figures_that_cannot_be_right_fail(subject, fields):
    assert [c.subject for c in failures(check_run(frames.gpu_frame(**fields)))] == [subject]


def test_a_tracer_that_cannot_load_gives_its_own_cause():
    tracing = Tracing(unavailable="libcupti.so cannot be found: pip install nvidia-cuda-cupti")
    [check] = failures(check_run(frames.untraced_frame(tracing=tracing)))
    assert (check.detail, check.fix) == (tracing.unavailable, "")


@pytest.mark.parametrize("library", ["libcudnn.so.9", "libcublasLt.so.13", "libcudart.so.13"])
def test_a_missing_provider_library_has_its_fix(library):
    broken = replace(CUDA, problem=f"{library} cannot be found")
    [check] = failures(examination.check_providers([broken, CPU], [NVIDIA], "reinstall"))
    assert library in check.detail
    assert check.fix == "pip install 'onnxruntime-gpu[cuda,cudnn]'"


def test_a_gpu_that_the_build_cannot_use_is_a_failure():
    assert not failures(examination.check_providers([CPU], [], "reinstall"))
    assert not failures(examination.check_providers([CUDA, CPU], [AMD, NVIDIA], "reinstall"))
    for providers in ([CPU], [CUDA, CPU]):
        [check] = failures(examination.check_providers(providers, [AMD], "reinstall"))
        assert ("AMD GPU" in check.detail, check.fix) == (True, "reinstall")


@pytest.mark.parametrize(("asked", "profiled_on"), [("auto", "cpu"), ("cuda", None)])
def test_a_gpu_that_crashes_is_reported_and_the_cpu_tried(
    monkeypatch, tmp_path, asked, profiled_on
):
    def measure(settings, **_):
        if settings.provider == "cuda":
            raise RunError("the runner was killed by SIGSEGV")
        return frames.cpu_frame()

    monkeypatch.setattr(examination, "probe", lambda: Probe("1.30.0", (CUDA, CPU)))
    monkeypatch.setattr(trial, "measure", measure)
    examiner = examination.Doctor(RunSettings(model="m", provider=asked), print, tmp_path)
    [check] = failures(examiner.examine())
    assert check.detail == "on cuda: the runner was killed by SIGSEGV"
    assert (examiner.bundle.profiled and examiner.bundle.profiled.provider) == profiled_on


def test_a_provider_that_crashes_as_it_loads_leaves_the_cpu(monkeypatch, tmp_path):
    def probe():
        raise RunError("the runner was killed by SIGABRT")

    monkeypatch.setattr(examination, "probe", probe)
    monkeypatch.setattr(trial, "measure", lambda settings, **_: frames.cpu_frame())
    examiner = examination.Doctor(RunSettings(model="m"), print, tmp_path)
    [check] = failures(examiner.examine())
    assert ("SIGABRT" in check.detail, check.fix) == (True, "")
    assert examiner.bundle.profiled
