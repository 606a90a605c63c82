"""Kernel times, attribution and sensors on a real GPU, which must have no other work.

Each bound is a fact of the hardware that a wrong offset, unit or owner would break, and is far
from what a sound run gives. None is a target for speed.
"""

import pytest

from onnxtop.profiler.activity import DEVICE_TO_HOST, HOST_TO_DEVICE
from onnxtop.profiler.backends.registry import backend_of, provider_named
from onnxtop.profiler.formats.report.memory import memory_figures
from onnxtop.profiler.frame import UTILISATION
from onnxtop.profiler.monitor.measure import measure
from onnxtop.profiler.monitor.monitor import Monitor
from onnxtop.profiler.protocol.commands import WatchGpus
from onnxtop.profiler.settings import RunSettings
from tests.gpu.models import ONLY_ON_THE_CPU, PARTLY_ON_THE_CPU, PRODUCTS, saved
from tests.support.cli import onnxtop
from tests.support.waiting import frame_when, wait_for

pytestmark = pytest.mark.gpu

# By card and ROCm: see docs/amd.md.
MAY_BE_MISSING = {"amd": {"energy_j", "throttling", "processes"}, "nvidia": set()}


@pytest.fixture(scope="module")
def products(tmp_path_factory, provider):
    return RunSettings(model=saved(tmp_path_factory.mktemp("gpu"), PRODUCTS), provider=provider)


@pytest.fixture(scope="module")
def resnet(provider):
    return measure(RunSettings(model="sample:resnet50", provider=provider, batch=64), duration=4)


@pytest.fixture
def shows_nodes(provider):
    if provider_named(provider).hides_nodes:
        pytest.skip(f"{provider} does not tell the nodes of its kernels")


@pytest.fixture
def compiles(provider):
    if not provider_named(provider).compiles:
        pytest.skip(f"{provider} compiles no program")


def kernels(frame):
    return [kernel for each in frame.profile.instructions for kernel in each.kernels]


def test_the_kernels_of_a_large_batch_fill_its_run_and_no_more(resnet):
    profile = resnet.profile
    assert (profile.clock, resnet.tracing.unavailable, profile.varies) == ("device", None, False)
    assert 0.75 < profile.total_ms / resnet.timing.total_ms < 1.1
    # Its convolutions. A compiler may join each of the four projections to another.
    assert profile.launches >= (49 if resnet.setup.fused else 53)
    assert all(kernel.time_ms > 0 and "_Z" not in kernel.name[:2] for kernel in kernels(resnet))
    assert max(span.start_ms + span.duration_ms for span in profile.timeline) < (
        1.05 * profile.traced_run_ms
    )


def test_every_kernel_of_resnet_has_its_node(resnet, shows_nodes):
    convolutions = [each for each in resnet.profile.instructions if "Conv" in each.group]
    assert (len(convolutions), resnet.profile.unattributed_ms) == (53, 0)
    assert all(each.kernels and each.node.flops for each in convolutions)


def test_a_kernel_goes_to_the_node_that_launched_it(products, shows_nodes):
    frame = measure(products, iterations=50)
    nodes = {each.name: each for each in frame.profile.instructions}
    assert nodes.keys() == {"small", "softmax", "large"}
    assert 4 < nodes["large"].time_ms / nodes["small"].time_ms < 16
    assert {k.name for k in kernels(frame) if "softmax" in k.name.lower()} == (
        {kernel.name for kernel in nodes["softmax"].kernels}
    )
    assert frame.profile.total_ms == pytest.approx(frame.timing.total_ms, rel=0.25)


def test_the_kernels_of_resnet_are_those_of_its_saved_program(resnet, compiles):
    profile = resnet.profile
    assert profile.is_compiled, resnet.setup.notes
    assert profile.unattributed_ms == 0
    compiled = [each.compiled for each in profile.instructions if each.compiled]
    placed = {node.name for each in compiled for node in each.sources if node.op_type == "Conv"}
    assert len(placed) >= 45  # of 53: those that were joined may stay without a node


def test_an_instruction_goes_to_the_node_that_it_was_compiled_from(products, compiles):
    instructions = measure(products, iterations=50).profile.instructions
    times_ms = {
        node.name: each.time_ms
        for each in instructions
        if each.compiled
        for node in each.compiled.sources
    }
    assert 4 < times_ms["large"] / times_ms["small"] < 16


def test_each_tracer_times_a_run_as_the_host_does(products):
    for tracer in backend_of(provider_named(products.provider).vendor).device_tracers():
        frame = measure(products.changed(tracer=tracer), iterations=20)
        assert (frame.tracing.tracer, frame.tracing.unavailable) == (tracer, None)
        assert frame.profile.total_ms == pytest.approx(frame.timing.total_ms, rel=0.25), tracer


def test_copies_are_timed_only_where_they_are_asked_for(products, resnet):
    copying = measure(products.changed(offload_copy=True), iterations=5)
    directions = {HOST_TO_DEVICE, DEVICE_TO_HOST}
    assert directions <= {kernel.name for kernel in kernels(copying)}
    assert directions.isdisjoint(kernel.name for kernel in kernels(resnet))


def test_a_captured_graph_is_traced(products):
    if not (option := provider_named(products.provider).remedies.graph_capture):
        pytest.skip(f"{products.provider} may have no graph capture")
    frame = measure(products.changed(provider_options={option: "1"}), iterations=50)
    assert (frame.setup.graph_capture, frame.profile.unattributed_ms) == (True, 0)
    assert frame.profile.total_ms == pytest.approx(frame.timing.total_ms, rel=0.25)
    untraced = measure(frame.settings.changed(tracer="none"), iterations=50)
    assert untraced.timing.total_ms == pytest.approx(frame.timing.total_ms, rel=0.25)


@pytest.mark.parametrize("tracer", ["auto", "none"])
def test_a_large_share_on_the_cpu_is_found(provider, tracer, tmp_path):
    model = saved(tmp_path, PARTLY_ON_THE_CPU)
    frame = measure(RunSettings(model=model, provider=provider, tracer=tracer), iterations=10)
    assert (frame.placement.cpu_operators, frame.findings[0].kind) == ({"Det": 1}, "cpu-fallback")


def test_a_provider_that_takes_nothing_fails_if_named_and_is_else_passed_over(provider, tmp_path):
    model = saved(tmp_path, ONLY_ON_THE_CPU)
    done = onnxtop("perf", model, "--provider", provider)
    assert (done.returncode, "left the whole model to the CPU" in done.stderr) == (3, True)
    frame = measure(RunSettings(model=model), iterations=10)
    assert (frame.setup.provider, frame.findings[0].kind) == ("cpu", "cpu-fallback")


def test_arithmetic_on_shapes_is_no_fallback_and_no_run_is_taken_for_incomplete(provider, resnet):
    bert = measure(RunSettings(model="sample:bert-base", provider=provider), iterations=50)
    for frame in (bert, resnet):
        assert "cpu-fallback" not in [finding.kind for finding in frame.findings]
        assert (frame.tracing.unavailable, frame.tracing.lost_runs) == (None, 0)


def test_the_sensor_sees_the_run(resnet):
    sensors, reading = resnet.sensors, resnet.sensors.latest
    assert (
        reading.missing.keys() - {*UTILISATION, "throttled_percent"}
        <= MAY_BE_MISSING[resnet.setup.device.vendor]
    )
    assert 0.2 < sensors.mean_power_w / reading.power_cap_w < 1.2
    assert sensors.mean_power_w == pytest.approx(max(sensors.power_history_w), rel=0.35)
    assert sensors.energy_per_inference_j * resnet.timing.rate == (
        pytest.approx(sensors.mean_power_w, rel=0.1)
    )
    assert max(sensors.busy_history_percent) > 70
    assert 100e6 < reading.memory_used_bytes < reading.memory_total_bytes  # the weights at least
    assert 15 < reading.temperature_c < 110
    assert 200 < reading.clock_mhz < 4000


def test_the_counters_see_less_work_than_busy_says(resnet):
    sensors = resnet.sensors
    if not sensors.utilisation:
        pytest.skip(sensors.latest.missing["bandwidth_percent"])
    assert 5 < sensors.utilisation["bandwidth_percent"] < 95
    if resnet.setup.device.vendor == "nvidia":
        assert 0 < sensors.utilisation["tensor_percent"] < sensors.utilisation["sm_percent"] <= 100


def test_what_the_memory_holds_agrees_with_the_estimate(resnet):
    figures, allocator = memory_figures(resnet), resnet.memory.allocator
    needed = figures.weights_bytes + figures.peak_activation_bytes
    assert needed < figures.held_bytes
    assert resnet.batch < figures.largest_batch
    if allocator:
        assert needed / 2 < allocator.peak_bytes <= allocator.held_bytes < figures.held_bytes


def test_the_run_names_its_device_and_driver(resnet):
    assert resnet.setup.device.is_gpu
    assert resnet.setup.device.pci_address
    assert resnet.setup.driver[-1].isdigit()


def test_the_live_run_is_traced_again_and_again_and_is_among_the_nodes_gpus(products):
    with Monitor(products) as monitor:
        frame = frame_when(monitor, lambda frame: frame.profile and frame.profile.bursts > 4)
        monitor.send(WatchGpus(wanted=True))
        readings = {
            poll.device.pci_address: poll.reading for poll in wait_for(lambda: monitor.gpus)
        }
    assert (frame.status.state, frame.tracing.unavailable) == ("running", None)
    assert readings[frame.setup.device.pci_address].busy_percent > 70


@pytest.mark.parametrize(
    "command", ["doctor", "verify sample:resnet50", "verify sample:bert-base --fp16 --layers"]
)
def test_the_checks_pass(provider, command):
    done = onnxtop(*command.split(), "--provider", provider)
    assert (done.returncode, "FAIL" in done.stdout) == (0, False), done.stdout + done.stderr


def test_a_bundle_replays_as_it_ran(provider, tmp_path):
    ran = onnxtop("doctor", "--provider", provider, "--bundle", tmp_path / "bundle.json")
    assert "\nok    records " in ran.stdout
    assert onnxtop("doctor", "--replay", tmp_path / "bundle.json").stdout == ran.stdout
