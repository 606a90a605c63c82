import shutil
import socket
import struct
import subprocess
import threading
from contextlib import closing

import pytest

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats.entries import PHASE_FIGURES, RUN_FIGURES
from onnxtop.profiler.formats.metrics import MetricsServer
from onnxtop.profiler.frame import UTILISATION
from tests.support.entries import after, entry_of, reading
from tests.support.frames import cpu_frame, failed_frame, gpu_frame
from tests.support.generation_frames import generation_frame
from tests.support.metrics import free_port, samples, scrape
from tests.support.waiting import wait_for

WHOLE = entry_of(reading(after(4), energy_j=5.0), reading(after(10), energy_j=12.0), name="a")


def served(*entries):
    with closing(MetricsServer("127.0.0.1", port := free_port())) as server:
        server.add(0, entries)
        return scrape(port)


def test_figures_are_in_base_units():
    values = samples(served(WHOLE))
    expected = {
        ("onnxtop_inferences_total", "a"): 640,
        ("onnxtop_energy_joules_total", "a"): 7,
        ("onnxtop_latency_p99_seconds", "a"): gpu_frame().timing.p99_ms / 1000,
        ("onnxtop_busy_ratio", "a"): 0.99,
        ("onnxtop_clock_hertz", "a"): 1.98e9,
        ("onnxtop_running", "a"): 1,
    }
    assert {key: values[key] for key in expected} == pytest.approx(expected)


def test_what_was_not_measured_is_absent_and_never_zero():
    assert "power" not in served(entry_of(cpu_frame()))
    values = samples(served(entry_of(failed_frame())))
    assert values["onnxtop_running",] == 0
    assert ("onnxtop_inferences_per_second",) not in values


def test_labels_are_bounded_and_name_no_kernel():
    text = served(WHOLE._replace(source="x" * 10_000))
    assert max(map(len, text.splitlines())) < 500
    assert "Conv" not in text


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_promtool_finds_no_fault():
    odd = entry_of(generation_frame(), name='"a\\b"\n{é}\udcff')
    busy = entry_of(
        reading(after(4), **dict.fromkeys([*UTILISATION, "throttled_percent"], 50.0)), name="b"
    )
    text = served(WHOLE, odd, busy, entry_of(failed_frame()))
    assert all(figure.metric in text for figure in (RUN_FIGURES | PHASE_FIGURES).values())

    def check(metrics):
        command = ["promtool", "check", "metrics"]
        return subprocess.run(command, input=metrics, capture_output=True, text=True)

    assert (check(text).returncode, check(text).stderr) == (0, "")
    assert "base unit" in check(text.replace("_seconds", "_milliseconds")).stderr


def test_a_client_that_resets_its_connection_prints_nothing(capfd):
    with closing(MetricsServer("127.0.0.1", port := free_port())):
        before = set(threading.enumerate())
        with socket.create_connection(("127.0.0.1", port)) as client:
            handlers = wait_for(lambda: set(threading.enumerate()) - before)
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        wait_for(lambda: handlers.isdisjoint(threading.enumerate()))
    assert capfd.readouterr().err == ""


def test_a_port_in_use_is_named():
    with (
        closing(MetricsServer("127.0.0.1", port := free_port())),
        pytest.raises(InputError, match=f"port {port} of 127.0.0.1: Address already in use"),
    ):
        MetricsServer("127.0.0.1", port)
