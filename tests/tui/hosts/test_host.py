"""`--host`, through a real sshd."""

import json

import pytest

from onnxtop.profiler import InputError, RunError, profile
from onnxtop.profiler.monitor.janitor import EXIT_WAIT_S
from onnxtop.profiler.monitor.remote import agent
from onnxtop.profiler.monitor.remote.launchers import through_ssh
from onnxtop.profiler.protocol.remote import SILENCE_S
from tests.profiler.backends.amd.models import save_model
from tests.support.account import TINY, wait_until
from tests.support.cli import ONNXTOP
from tests.support.terminals import FIGURES

BANNER = r"printf 'Welcome\n\377\033[2J@onnxtop end AAAA\nno line end'; echo quota >&2"


@pytest.fixture
def ssh_here(account, ssh, monkeypatch):
    """The test's own process has the account's ssh."""
    monkeypatch.setenv("PATH", account.environment["PATH"])


def at(nodes, node="n1"):
    return ["--host", node, "--remote-command", nodes.command]


def test_perf_measures_there_and_saves_here(account, ssh, nodes, run):
    name = "-a b'$(touch pwned);.onnx"
    folder = nodes.add("n1", login=BANNER)
    save_model(folder / name)

    flags = ["--batch", 4, "-n", 50, "--json", "--save", "far.txt", "--record", "far.csv"]
    done = run("perf", f"./{name}", *flags, *at(nodes))

    assert done.returncode == 0, done.stderr
    printed = json.loads(done.stdout)
    assert printed["frame"]["setup"]["model_path"] == str(folder / name)
    assert (printed["batch_size"], printed["frame"]["timing"]["runs"]) == (4, 50)
    assert printed["frame"]["profile"]["instructions"]
    assert list(account.snapshots().values()) == [printed]
    assert run("show", "far.txt").returncode == 0
    assert ",200," in (account.folder / "far.csv").read_text().splitlines()[-1]
    assert not list(account.root.rglob("pwned"))
    assert not nodes.runners()


def test_verify_judges_there(ssh, nodes, run):
    folder = nodes.add("n1")
    save_model(folder / "model.onnx", weight=0.1)
    save_model(folder / "other.onnx", weight=0.2)

    same = run("verify", "model.onnx", *at(nodes))
    other = run("verify", "model.onnx", "--against", "other.onnx", *at(nodes))

    assert (same.returncode, same.stdout[:6]) == (0, "PASSED")
    assert (other.returncode, other.stdout[:6]) == (1, "FAILED")


def test_the_python_call_takes_a_host(ssh_here, nodes):
    there = {"host": "n1", "remote_command": nodes.command}

    snapshot = profile("sample:llama-tiny", prompt_tokens=4, new_tokens=4, iterations=2, **there)

    assert [phase["name"] for phase in snapshot.to_dict()["phases"]] == ["prefill", "decode"]
    with pytest.raises(InputError, match=r"n1: absent\.onnx: no such file.*copy the file there"):
        profile("absent.onnx", **there)


@pytest.mark.parametrize(
    ("host", "command", "told"),
    [
        ("n1", "/absent/onnxtop", ["onnxtop was not found", "--remote-command"]),
        ("n1", "true", ["no onnxtop answered", "--remote-command"]),
        ("n1", "yes -- ", ["no onnxtop answered"]),
        ("n1", "echo @onnxtop hello 2 9.1.0; cat #", ["is 9.1.0 (protocol 2)", "install the same"]),
        ("n1", "echo onnxtop: unrecognized arguments: >&2", ["an older one", "install the same"]),
        ("stranger", "onnxtop", ["Permission denied", "ssh-copy-id stranger"]),
        ("down", "onnxtop", ["Connection refused"]),
    ],
)
def test_a_host_that_cannot_serve_gets_one_line_with_the_cure(ssh_here, host, command, told):
    with pytest.raises(RunError, match=f"^{host}: ") as raised:
        profile("sample:tiny", host=host, remote_command=command)

    [line] = str(raised.value).splitlines()
    assert all(words in line for words in told), line


@pytest.mark.parametrize("host", ["-oProxyCommand=true", "a;b", "$(x)", "a b", "a\n", ""])
def test_a_name_that_could_be_an_option_or_code_is_refused(host):
    with pytest.raises(InputError, match="is not a host's name"):
        through_ssh(host, None)


def test_the_keys_work_and_a_restart_connects_again(account, ssh, nodes, start):
    screen = start([*TINY, *at(nodes)])
    screen.wait_for(FIGURES)
    assert "n1:" in screen.text
    screen.type(b"d")
    screen.wait_for("No sensor sees a GPU")
    [first] = nodes.runners()
    screen.type(b"dR")
    wait_until(lambda: nodes.runners() not in ([], [first]))
    wait_until(lambda: screen.type(b"s") or (screen.text and account.snapshots()))

    nodes.kill("n1", "--agent")
    screen.wait_for("the link is lost")
    wait_until(lambda: not nodes.runners())
    screen.output = b""
    screen.type(b"R")
    wait_until(lambda: screen.text and nodes.runners())
    screen.type(b"q")

    assert screen.status() == 0
    wait_until(lambda: not nodes.processes())
    account.assert_nothing_is_left()
    assert not (account.state / "recent.json").exists()


def test_a_killed_front_frees_the_far_side_even_in_a_compile(account, ssh, nodes, start):
    account.make_compiles_endless()
    nodes.add("n1")
    screen = start([*TINY, *at(nodes)])
    account.wait_for_compile()

    screen.process.kill()

    wait_until(lambda: not nodes.processes(), nodes.processes)
    account.assert_nothing_is_left()


def test_a_silent_cut_frees_the_far_side_and_keeps_the_data(
    account, network, ssh_in_network, nodes, start
):
    """The live view, `perf` and a fleet share one cut, since the silence takes real time."""
    assert SILENCE_S + agent._LAST_WORD_S + EXIT_WAIT_S < 30
    here = [*network.inside, *ONNXTOP]
    flags = ["sample:tiny", "--threads", "1", "--remote-command", nodes.command]
    screen = start([*here, *flags, "--host", "n1"])
    batch = start([*here, "perf", *flags, "--host", "n1", "--duration", "600"])
    fleet = start([*here, "fleet", *flags, "--hosts", "n1,n2", "--tracer", "none"])
    screen.wait_for(FIGURES)
    batch.wait_for("runs of")
    fleet.wait_for("2 ok")

    network.cut("n1")
    screen.wait_for("no answer for")
    fleet.wait_for("unreachable")
    wait_until(lambda: screen.text and batch.text and fleet.text and not nodes.runners("n1"))

    assert nodes.runners("n2")
    fleet.type(b"q")
    assert fleet.status() == 0
    wait_until(lambda: not nodes.processes())
    assert batch.status() == 3
    assert "n1: the link is lost" in batch.text
    screen.wait_for("link is lost")
    screen.type(b"s")
    [snapshot] = wait_until(account.snapshots).values()
    assert snapshot["frame"]["profile"]["instructions"]
    screen.type(b"q")
    assert screen.status() == 3
    assert [each["rate"] > 0 for each in account.recovered().values()] == [True, True]
