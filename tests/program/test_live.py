"""The live view of a program, on a real terminal."""

import signal
import stat
import subprocess

import pytest

from onnxtop.tui.state.program_log import ProgramLog
from tests.program.programs import write_program
from tests.support.account import wait_until
from tests.support.cli import ONNXTOP

SERVICE = """
    print("[b]read", repr(sys.stdin.read()))
    session = load()
    while not os.path.exists("end"):
        call(session), time.sleep(0.005)
    print("wound up")
    sys.exit(6)
"""


@pytest.fixture
def serving(account, start):
    def serving(*flags, **streams):
        command = [*ONNXTOP, "run", *flags, "--", *write_program(account.folder, SERVICE)]
        terminal = start(command, **streams)
        terminal.wait_for("1 process")
        return terminal

    return serving


def log_of(account):
    (path,) = account.root.rglob("program-*.log")
    return path


def test_a_model_is_listed_opened_captured_and_stopped(account, serving):
    terminal = serving("--output-dir", "out")
    terminal.wait_for("[b]read ''")
    for keys, seen in ((b"\r", "Tanh"), (b"K", "first calls give"), (b"c", "Replay with")):
        terminal.type(keys)
        terminal.wait_for(seen)
    terminal.type(b"q")
    terminal.wait_for("Stop the program?")
    terminal.type(b"s")
    assert terminal.status() == 128 + signal.SIGTERM
    assert terminal.last_words[-1].endswith("model-feeds --mix inputs")
    assert (account.folder / "out/model.json").exists()
    assert stat.S_IMODE(log_of(account).stat().st_mode) == 0o600
    terminal.assert_restored()
    account.assert_nothing_is_left()


@pytest.mark.parametrize("how", ["leave", "kill", "hang up"])
def test_the_program_and_its_log_outlive_the_screen(account, serving, how):
    terminal = serving()
    if how == "leave":
        terminal.type(b"ql")
        assert terminal.status() == 0
        assert "the program is still running" in terminal.last_words[0]
    else:
        terminal.process.send_signal(signal.SIGKILL if how == "kill" else signal.SIGHUP)
        terminal.status()
    terminal.close()
    wait_until(lambda: not list(account.temporary.iterdir()))
    (account.folder / "end").touch()
    wait_until(lambda: log_of(account).read_text().endswith("wound up\n"))


def test_redirected_input_is_the_programs_and_so_is_the_status(account, serving):
    with subprocess.Popen(["echo", "piped"], stdout=subprocess.PIPE) as source:
        terminal = serving(stdin=source.stdout, controlling=False)
    terminal.wait_for("read 'piped")
    (account.folder / "end").touch()
    terminal.wait_for("ended with status 6")
    terminal.type(b"q")
    assert terminal.status() == 6


def test_a_program_that_fails_at_once_closes_the_screen_with_its_words(start):
    terminal = start([*ONNXTOP, "run", "--", "sh", "-c", "echo no such module >&2; exit 9"])
    assert terminal.status() == 9
    assert terminal.last_words[0] == "no such module"
    assert "never loaded ONNX Runtime" in terminal.last_words[-1]


def test_the_log_is_shown_as_plain_text(tmp_path):
    (tmp_path / "log").write_bytes(b"\x1b[31mred\x1b[0m\r\n10%\r99%\n\xff\x1b]0;title\x07\ta\n")
    assert ProgramLog(tmp_path / "log").lines() == ["red", "99%", "\ufffd\\x1b]0;title\\x07     a"]
