import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.backends.amd.sensors.sysfs import SysfsSensor, list_devices
from onnxtop.profiler.backends.sensor import SensorUnavailableError
from onnxtop.profiler.frame import Device

ADDRESS = "0000:c1:00.0"
MI300 = {
    "product_name": "AMD Instinct MI300X OAM",
    "gpu_busy_percent": 0,
    "mem_busy_percent": 38,
    "mem_info_vram_used": 3 * 2**30,
    "mem_info_vram_total": 192 * 2**30,
    "hwmon/hwmon4/power1_input": 569_500_000,
    "hwmon/hwmon4/power1_cap": 750_000_000,
    "hwmon/hwmon4/freq1_input": 2_100_000_000,
    "hwmon/hwmon4/freq2_input": 1_300_000_000,
    "hwmon/hwmon4/temp2_input": 71_000,
}


def add_card(driver, files, address=ADDRESS):
    for name, value in files.items():
        file = driver / address / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(value if isinstance(value, bytes) else f"{value}\n".encode())


def read(driver, address=ADDRESS):
    return SysfsSensor(Device("amd", "a GPU", 0, address), driver).read()


def test_figures_are_in_our_units(tmp_path):
    add_card(tmp_path, MI300)
    reading = read(tmp_path)
    assert (reading.power_w, reading.power_cap_w, reading.busy_percent) == (569.5, 750, 0)
    assert (reading.memory_used_bytes, reading.memory_total_bytes) == (3 * 2**30, 192 * 2**30)
    assert (reading.clock_mhz, reading.memory_clock_mhz, reading.temperature_c) == (2100, 1300, 71)
    assert reading.bandwidth_percent == 38
    unread = {"energy_j", "throttling", "processes", "sm_percent", "tensor_percent"}
    assert set(reading.missing) == unread


def test_older_cards_have_average_power_and_an_edge_sensor(tmp_path):
    add_card(tmp_path, {"hwmon/h/power1_average": 212_000_000, "hwmon/h/temp1_input": 55_000})
    reading = read(tmp_path)
    assert (reading.power_w, reading.temperature_c) == (212, 55)


def test_zero_watts_is_no_reading(tmp_path):
    add_card(tmp_path, MI300 | {"hwmon/hwmon4/power1_input": 0})
    reading = read(tmp_path)
    assert (reading.power_w, reading.power_cap_w) == (None, 750)
    assert "power_w" in reading.missing


def test_a_file_that_cannot_be_read_blanks_only_its_own_figure(tmp_path):
    add_card(tmp_path, MI300)
    (tmp_path / ADDRESS / "gpu_busy_percent").unlink()
    (tmp_path / ADDRESS / "gpu_busy_percent").mkdir()
    reading = read(tmp_path)
    assert (reading.busy_percent, reading.power_w) == (None, 569.5)


@given(st.binary() | st.text().map(str.encode) | st.integers())
def test_any_content_gives_a_plausible_figure_or_a_reason(tmp_path, content):
    add_card(tmp_path, {"gpu_busy_percent": content})
    reading = read(tmp_path)
    assert "busy_percent" in reading.missing or 0 <= reading.busy_percent <= 100


def test_a_partition_reads_the_sensors_of_its_gpu(tmp_path):
    add_card(tmp_path, MI300)
    assert read(tmp_path, "0000:c1:00.5").power_w == 569.5


def test_a_card_that_is_not_there_is_refused(tmp_path):
    add_card(tmp_path, MI300)
    with pytest.raises(SensorUnavailableError, match=r"no AMD GPU is listed at 0000:05:00\.0"):
        read(tmp_path, "0000:05:00.0")
    with pytest.raises(SensorUnavailableError, match="PCI address of a GPU is not known"):
        read(tmp_path, None)
    with pytest.raises(SensorUnavailableError, match="amdgpu driver is not loaded"):
        read(tmp_path / "absent")


def test_devices_are_listed_by_address(tmp_path):
    add_card(tmp_path, MI300)
    add_card(tmp_path, {"device": "0x744c"}, "0000:05:00.0")
    (tmp_path / "new_id").touch()
    assert list_devices(tmp_path) == (
        Device("amd", "AMD GPU 0x744c", 0, "0000:05:00.0"),
        Device("amd", "AMD Instinct MI300X OAM", 1, ADDRESS),
    )
    assert list_devices(tmp_path / "absent") == ()
