"""`--record` and `--metrics`, on real runs."""

import csv
import subprocess

import psutil
import pytest

from onnxtop.profiler.errors import InputError
from onnxtop.tui.commands.parser import build_parser
from tests.support.cli import ONNXTOP, onnxtop
from tests.support.metrics import free_port, samples, scrape
from tests.support.waiting import wait_for

TINY = ("sample:tiny", "--threads", "1", "--batch", "2")


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


def test_the_last_row_is_the_report(tmp_path):
    done = onnxtop("perf", *TINY, "-n", "50", "--record", tmp_path / "run.csv")
    last = rows(tmp_path / "run.csv")[-1]
    assert (last["state"], last["runs_total"], last["inferences_total"]) == (
        "finished",
        "50",
        "100",
    )
    reported = done.stdout.partition("Rate: ")[2].split()[0]
    assert float(last["rate"]) == pytest.approx(float(reported), rel=1e-5)


def test_metrics_are_on_the_loopback_address_and_rows_survive_a_kill(tmp_path):
    path, port = tmp_path / "run.csv", free_port()
    command = [*ONNXTOP, "perf", *TINY, "--duration=60", f"--record={path}", f"--metrics={port}"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            recorded = wait_for(lambda: [row for row in rows(path) if row["runs_total"]])
            listeners = psutil.Process(process.pid).net_connections()
            assert [tuple(each.laddr) for each in listeners] == [("127.0.0.1", port)]
            served = samples(scrape(port))
        finally:
            process.kill()
    assert served["onnxtop_runs_total",] >= int(recorded[0]["runs_total"]) > 0
    assert recorded[0] in rows(path)
    assert path.read_text().endswith("\n")


@pytest.mark.parametrize(
    ("word", "address"),
    [("9100", ("127.0.0.1", 9100)), ("node:80", ("node", 80)), ("[::1]:9100", ("::1", 9100))],
)
def test_an_address(word, address):
    assert build_parser("live").parse_args(["--metrics", word]).metrics == address


@pytest.mark.parametrize("word", ["0", "65536", "node", "node:", "9" * 5000])
def test_a_bad_address(word):
    with pytest.raises(InputError, match="--metrics"):
        build_parser("perf").parse_args(["m.onnx", "--metrics", word])


def test_two_outputs_cannot_share_a_file(tmp_path):
    done = onnxtop("perf", *TINY, "--record", "a.json", "--save", "a.txt", cwd=tmp_path)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "--record a.json is one of the two files that --save writes" in done.stderr
