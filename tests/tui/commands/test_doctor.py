import json
import signal
import subprocess

import numpy
import pytest

from onnxtop.profiler.workflows.doctor.bundle import anonymous
from tests.support.cli import ONNXTOP, onnxtop


def states(text):
    return {line[6:21].strip(): line[:6].strip() for line in text.splitlines()[2:-2]}


def test_the_cpu_is_enough():
    done = onnxtop("doctor", "--provider", "cpu", env={"HF_TOKEN": "hf_secret"})
    assert done.returncode == 0
    found = states(done.stdout)
    assert {found[key] for key in ("runtime", "sample", "tracer", "kernel time", "sensor")} == {
        "ok"
    }
    assert done.stdout.splitlines()[-1].startswith("Models can be profiled on CPU.")
    assert "hf_secret" not in done.stdout


def test_a_bundle_replays_as_it_ran_and_is_never_overwritten(tmp_path):
    bundle = tmp_path / "bundle.json"
    ran = onnxtop("doctor", "--provider", "cpu", "--bundle", bundle, env={"HF_TOKEN": "hf_secret"})
    replayed = onnxtop("doctor", "--replay", bundle)
    assert (replayed.stdout, replayed.returncode) == (ran.stdout, 0)
    assert "hf_secret" not in (saved := bundle.read_text())
    assert json.loads(saved)["packages"]["numpy"] == numpy.__version__

    again = onnxtop("doctor", "--bundle", bundle)
    assert (again.returncode, again.stdout, bundle.read_text()) == (2, "", saved)
    mixed = onnxtop("doctor", "--replay", bundle, "--device", 1)
    assert (mixed.returncode, "takes no other option" in mixed.stderr) == (2, True)


def test_an_interrupted_doctor_still_saves_its_bundle(tmp_path):
    command = [*ONNXTOP, "doctor", "--provider", "cpu", "--bundle", tmp_path / "bundle.json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as doctor:
        doctor.stderr.readline()  # the first stage of the sample's run
        doctor.send_signal(signal.SIGINT)
        doctor.communicate()
    replayed = onnxtop("doctor", "--replay", tmp_path / "bundle.json")
    assert (doctor.returncode, replayed.returncode) == (130, 3)
    assert "on cpu: it was interrupted" in replayed.stdout


def test_a_broken_runtime_and_clashing_flavours_are_named_without_the_home_folder(tmp_path):
    site = tmp_path / "alice" / "site"
    (site / "onnxruntime").mkdir(parents=True)
    (site / "onnxruntime/__init__.py").write_text("raise ImportError(f'{__file__} is damaged')")
    for name in ("onnxruntime_gpu", "onnxruntime_rocm"):
        (info := site / f"{name}-1.22.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.22.0\n")

    done = onnxtop("doctor", env={"PYTHONPATH": str(site), "HOME": str(site.parent)})
    assert done.returncode == 3
    assert states(done.stdout)["packages"] == states(done.stdout)["runtime"] == "FAIL"
    assert "~/site/onnxruntime/__init__.py is damaged" in done.stdout
    assert "pip uninstall -y onnxruntime-gpu onnxruntime-rocm && pip install " in done.stdout
    assert "alice" not in done.stdout


def test_a_runtime_that_crashes_as_it_is_imported_is_the_runtimes_fault(tmp_path):
    (tmp_path / "onnxruntime.py").write_text("import os; os._exit(9)")
    done = onnxtop("doctor", env={"PYTHONPATH": str(tmp_path)})
    assert (done.returncode, states(done.stdout)["runtime"]) == (3, "FAIL")
    assert "cannot be imported: it crashed with status 9" in done.stdout


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/home/al/lib.so: bad", "~/lib.so: bad"),
        ("in /scratch/al/x and /tmp/cache-al/y", "in /scratch/$USER/x and /tmp/cache-$USER/y"),
        ("; GPU=0 ; hostname=als-desk ; file=a.cc", "; GPU=0 ; hostname=$HOSTNAME ; file=a.cc"),
        ("/home/alan/x is almost /opt/final", "/home/alan/x is almost /opt/final"),
    ],
)
def test_the_user_is_not_named(monkeypatch, text, shown):
    monkeypatch.setenv("HOME", "/home/al")
    monkeypatch.setenv("LOGNAME", "al")
    assert anonymous(text) == shown


def test_nor_is_the_folder_that_their_home_links_to(monkeypatch, tmp_path):
    (tmp_path / "alice.smith").mkdir()
    (tmp_path / "u123").symlink_to("alice.smith")
    monkeypatch.setenv("HOME", str(tmp_path / "u123"))
    assert anonymous(f"{tmp_path}/alice.smith/lib.so, {tmp_path}/u123/x") == "~/lib.so, ~/x"
