"""`onnxtop fleet` on this machine: with the real runner on its CPU, and with replayed cards."""

import csv
import json
import re
import shlex
import socket
import urllib.request

import pytest

from onnxtop.profiler.errors import InputError
from onnxtop.tui.commands import fleet
from onnxtop.tui.commands.parser import build_parser
from tests.support.account import wait_until
from tests.support.cli import ONNXTOP
from tests.support.hosts.replayed_agent import launcher_template

HOSTS = {"gpu1": [{}, {"slowdown": 1.3}], "gpu2": [{"output": 1.5}, {}, {}]}


def replayed(account):
    launcher = shlex.join(launcher_template(account.root, HOSTS))
    return ["fleet", "resnet50.onnx", "--hosts", "gpu[1-2]", "--launcher", launcher]


def test_with_no_gpu_the_cpu_is_the_card(account, run):
    done = run("fleet", "sample:tiny", "--threads", 1, "--duration", 1, "--output-dir", ".")

    host = socket.gethostname().partition(".")[0]
    assert done.returncode == 0, done.stdout
    assert done.stdout.splitlines()[1].split()[:2] == [host, "ok"]
    assert "speed is not judged" in done.stdout
    [(path, snapshot)] = account.snapshots().items()
    assert path.stem == host
    assert snapshot["frame"]["profile"]["instructions"]
    account.assert_nothing_is_left()


def test_the_table_names_each_card_in_trouble_and_the_record_has_them_all(account, run):
    done = run(*replayed(account), "--duration", 2, "--record", "fleet.csv")

    rows = {line.split()[0]: line for line in done.stdout.splitlines() if line.startswith("gpu")}
    assert done.returncode == 1
    assert [row.split()[1] for row in rows.values()] == ["ok", "slow", "wrong", "ok", "ok"]
    assert "below the median" in rows["gpu1:1"]
    assert "'logits' is off from the other cards' by 0.5" in rows["gpu2:0"]
    assert "3 ok, 1 slow, 1 wrong" in done.stdout
    with (account.folder / "fleet.csv").open() as record:
        assert {row["source"] for row in csv.DictReader(record) if row["rate"]} == set(rows)


def test_enter_opens_a_card_beside_the_median_and_metrics_are_served(account, tmux):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    tmux("resize-window", "-x", "80", "-y", "24")
    tmux.enter([*ONNXTOP, *replayed(account), "--metrics", port])
    tmux.wait_for("1 slow")

    for word in ("Trend", "p99", "MHz", "Energy", "total", "median"):
        tmux.wait_for(word)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}/metrics") as page:
        assert 'source="gpu2:2"' in page.read().decode()
    tmux.press("Home", "Enter")
    tmux.wait_for("vs pinned")
    tmux.wait_for("Conv")
    assert "gpu1:1" in tmux.screen.splitlines()[0]
    tmux.press("s")
    [snapshot] = wait_until(account.snapshots).values()
    assert snapshot["total_time_ms"] == pytest.approx(14.3, rel=0.03)
    tmux.press("q")
    tmux.wait_for_shell()
    assert not account.processes("tests.support.hosts.replayed_agent")


def test_a_launcher_that_cannot_run_leaves_a_row_for_each_host(run):
    done = run("fleet", "m.onnx", "--hosts", "a,b", "--launcher", "/absent {host}", "--json")

    keys = ("host", "device", "status", "rate", "cause")
    cause = "cannot run /absent: No such file or directory"
    assert done.returncode == 1
    assert [[card[key] for key in keys] for card in json.loads(done.stdout)["cards"]] == [
        [host, None, "unreachable", None, cause] for host in "ab"
    ]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--launcher", "x {host}"], "--launcher needs --hosts"),
        (["--hosts", "a,b", "--launcher", "/absent"], "has no {host}"),
        (["--hosts", "a", "--launcher", "x '{host}"], "no closing quotation"),
        (["--hosts", "a", "--srun", "-p gpu"], "not allowed with"),
        (["--device", "1"], "every GPU"),
        (["--threshold", "100"], "not a percentage"),
    ],
)
def test_flags_that_make_no_sense_are_refused(flags, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        fleet.run(build_parser("fleet").parse_words(["m.onnx", *flags]))
