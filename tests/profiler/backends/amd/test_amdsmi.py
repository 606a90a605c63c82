"""The real amdsmi packages, over a stand-in library that has one card of each family."""

import shutil

import pytest

from onnxtop.profiler.backends.amd.sensors.sysfs import NEEDS_A_PROFILER
from tests.support import wheels

pytestmark = pytest.mark.amd

RADEON, MI200, MI200_SECOND_DIE, APU, MI300 = (
    f"0000:{bus}:00.0" for bus in ("05", "26", "29", "65", "c1")
)

PRELUDE = """
from onnxtop.profiler.frame import Device
from onnxtop.profiler.backends.amd.sensors.amdsmi import AmdsmiSensor
from onnxtop.profiler.backends.sensor import SensorUnavailableError

def open_at(address):
    return AmdsmiSensor(Device("amd", "a GPU", 0, address))
"""


@pytest.fixture(params=[wheels.AMDSMI_6, wheels.AMDSMI_7])
def each_version(request, node):
    node.use_amdsmi(request.param)
    return request.param


def read(node, address):
    """A reading, less what no card of AMD's has."""
    reading = node.python(f"{PRELUDE}result = open_at({address!r}).read()")
    for field in ("sm_percent", "tensor_percent"):
        assert (reading.pop(field), reading["missing"].pop(field)) == (
            None,
            NEEDS_A_PROFILER[field],
        )
    if address != MI300:  # only it counts the time
        assert reading.pop("throttled_percent") is None
        del reading["missing"]["throttled_percent"]
    return reading


def refusal(node, address=MI300):
    return node.python(f"""{PRELUDE}
try:
    open_at({address!r})
except SensorUnavailableError as error:
    result = str(error)
""")


def test_mi300_gives_every_figure_in_our_units(node, each_version):
    reading = read(node, MI300)
    has_counters = each_version == wheels.AMDSMI_7
    assert reading.pop("energy_j") > 0
    assert reading == {
        "core_percents": [],
        "power_w": 569,
        "power_cap_w": 750,
        "busy_percent": 97,
        "memory_used_bytes": 3 * 2**30,
        "memory_total_bytes": 65535 * 2**20,
        "clock_mhz": 2050,
        "memory_clock_mhz": 1300,
        "temperature_c": 71,
        "throttling": [] if has_counters else None,
        "processes": 1,
        "bandwidth_percent": 38,
        "throttled_percent": 0 if has_counters else None,
        "missing": {}
        if has_counters
        else dict.fromkeys(("throttling", "throttled_percent"), "this GPU does not report it"),
    }


@pytest.mark.usefixtures("each_version")
def test_the_energy_counter_is_in_joules(node):
    before, energy, after = node.python(f"""{PRELUDE}
import time
sensor, now = open_at({MI200!r}), lambda: time.clock_gettime(time.CLOCK_BOOTTIME)
result = now(), sensor.read().energy_j, now()
""")
    assert before * 410 * 0.999999 <= energy <= after * 410 * 1.000001


@pytest.mark.usefixtures("each_version")
def test_each_card_is_found_by_address_and_closes_without_the_others(node):
    partition = MI300[:-1] + "3"
    powers = node.python(f"""{PRELUDE}
sensors = [open_at(address) for address in {(MI300, RADEON, MI200)}]
open_at({partition!r}).close()
result = [sensor.read().power_w for sensor in sensors]
""")
    assert powers == [569, 212, 410]


@pytest.mark.usefixtures("each_version")
@pytest.mark.parametrize(
    ("address", "absent"),
    [
        (MI200_SECOND_DIE, {"power_w", "power_cap_w", "energy_j"}),
        (APU, {"power_w", "power_cap_w", "energy_j", "busy_percent", "bandwidth_percent"}),
        (RADEON, {"energy_j"}),
    ],
)
def test_what_a_card_lacks_has_a_reason_and_is_never_zero(node, address, absent):
    reading = read(node, address)
    assert {field for field, value in reading.items() if value is None} == absent
    assert set(reading["missing"]) == absent


@pytest.mark.parametrize(
    ("address", "faults", "causes"),
    [
        (MI300, ["smi-at-cap"], ["power"]),
        (MI300, ["smi-at-cap", "smi-hot"], ["power", "temperature"]),
        (MI200, [], []),
        (MI200, ["smi-at-cap"], ["power"]),
        (RADEON, [], []),  # although its hotspot bit is set
        (RADEON, ["smi-hot"], ["temperature"]),
    ],
)
def test_throttling(node, address, faults, causes):
    node.set_faults(*faults)
    assert read(node, address)["throttling"] == causes


@pytest.mark.parametrize(
    ("faults", "percent"),
    [(["smi-hot"], 10), (["smi-at-cap"], 25), (["smi-at-cap", "smi-hot"], 25)],
)
def test_the_throttled_share_is_the_counters_rise_over_the_clocks(node, faults, percent):
    node.set_faults(*faults)
    assert read(node, MI300)["throttled_percent"] == percent


@pytest.mark.usefixtures("each_version")
@pytest.mark.parametrize(
    ("fault", "absent"),
    [
        ("smi-no-cap", {"power_cap_w"}),
        ("smi-no-memory", {"memory_used_bytes", "memory_total_bytes"}),
    ],
)
def test_a_failing_call_blanks_only_its_own_figures(node, fault, absent):
    node.set_faults(fault)
    reading = read(node, MI200)
    assert set(reading["missing"]) == absent
    assert all("UNEXPECTED_DATA" in why and "\n" not in why for why in reading["missing"].values())
    assert reading["power_w"] == 410


def test_sysfs_supplies_what_amdsmi_cannot_read(node):
    node.set_faults("smi-no-table")
    hwmon = node.folder / "driver" / MI300 / "hwmon" / "hwmon3"
    hwmon.mkdir(parents=True)
    (hwmon / "power1_input").write_text("432000000\n")
    reading = node.python(f"""{PRELUDE}
from pathlib import Path
result = AmdsmiSensor(Device("amd", "a GPU", 0, {MI300!r}), Path("driver")).read()
""")
    assert (reading["power_w"], reading["power_cap_w"], reading["clock_mhz"]) == (432, 750, None)


def test_two_sensors_of_one_card_share_its_list_of_processes(node):
    """As the run and the page of GPUs do. The library allows one list a second."""
    card = f'Device("amd", "a GPU", 0, {MI300!r})'
    code = f"{PRELUDE}\nresult = [AmdsmiSensor({card}).read().processes for _ in range(2)]"
    assert node.python(code) == [1, 1]


def install_with_pip(node, requirement):
    node.env["PYTHONPATH"] = str(wheels.unpacked(requirement))


def test_rocms_own_copy_comes_before_an_installed_one(node):
    install_with_pip(node, wheels.AMDSMI_6)
    assert read(node, MI300)["throttling"] == []  # which 6.2 cannot tell


def test_an_installed_copy_serves_where_rocm_has_none(node):
    (node.rocm / "share" / "amd_smi" / "amdsmi").unlink()
    install_with_pip(node, wheels.AMDSMI_7)
    assert read(node, MI300)["power_w"] == 569


def test_a_copy_that_lacks_its_symbols_gives_way_to_the_next(node):
    node.use_amdsmi(wheels.AMDSMI_6)
    own_copy = node.rocm / "share" / "amd_smi" / "amdsmi"
    own_copy.unlink()
    own_copy.symlink_to(wheels.unpacked(wheels.AMDSMI_7) / "amdsmi")
    assert "undefined symbol" in refusal(node)
    install_with_pip(node, wheels.AMDSMI_6)
    assert read(node, MI300)["power_w"] == 569


def test_a_copy_for_another_rocm_is_refused_before_it_can_overrun_memory(node):
    (node.rocm / ".info" / "version").write_text("7.2.4\n")
    assert "it is for ROCm 7.0, and the library is from ROCm 7.2.4" in refusal(node)
    (node.rocm / ".info" / "version").unlink()  # as with a distribution's own packages
    assert "it is for ROCm 7.0, and the library is from an unknown release" in refusal(node)


@pytest.mark.usefixtures("each_version")
def test_a_missing_library_is_named_and_nothing_is_printed(node):
    node.remove("libamd_smi.so")
    message = refusal(node)  # which reads all of stdout as its result
    assert "libamd_smi.so: cannot open" in message
    assert "apt install amd-smi-lib" in message


def test_other_refusals_name_their_cause(node):
    assert refusal(node, "0000:99:00.0") == "no AMD GPU is listed at 0000:99:00.0"
    node.set_faults("smi-no-sockets")
    assert refusal(node).startswith("amdsmi lists no GPU")
    node.set_faults("smi-no-driver")
    assert refusal(node).startswith("amdsmi does not start")


def use_loader_of_rocm_7_14(node):
    """It asks only the linker for the library, and without one fails at the first call."""
    own_copy = node.rocm / "share" / "amd_smi" / "amdsmi"
    own_copy.unlink()
    shutil.copytree(wheels.unpacked(wheels.AMDSMI_7) / "amdsmi", own_copy)
    (own_copy / "_version.py").write_text('__version__ = "26.5.0"')  # AMD's go by the library's
    wrapper = own_copy / "amdsmi_wrapper.py"
    start, mark, rest = wrapper.read_text().partition("_libraries = {}\n")
    loader = """
class Missing:
    def __getattr__(self, name):
        def call(*arguments):
            raise OSError("libamd_smi.so could not be loaded")
        return call
try:
    _libraries["libamd_smi.so"] = ctypes.CDLL("libamd_smi.so")
except OSError:
    _libraries["libamd_smi.so"] = Missing()
"""
    wrapper.write_text(start + mark + loader + rest[rest.index("# values for enumeration") :])


def test_a_copy_that_asks_the_linker_gets_the_library_of_its_own_rocm(node):
    use_loader_of_rocm_7_14(node)
    assert read(node, MI300)["power_w"] == 569


def test_a_copy_that_fails_at_its_first_call_gives_way_to_the_next(node):
    use_loader_of_rocm_7_14(node)
    (node.folder / "other/lib").mkdir(parents=True)
    (node.rocm / "lib/libamd_smi.so").rename(node.folder / "other/lib/libamd_smi.so")
    assert "does not load: libamd_smi.so could not be loaded. Add it" in refusal(node)
    (node.rocm / ".info").rename(node.folder / "other/.info")
    node.env["ROCM_HOME"] = str(node.folder / "other")
    install_with_pip(node, wheels.AMDSMI_7)
    assert read(node, MI300)["power_w"] == 569
