"""Signals, and terminals that stall or vanish."""

import signal
import subprocess

import pytest

from onnxtop.profiler.formats.snapshot.writing import save_snapshot
from tests.support import frames
from tests.support.account import TINY, wait_until
from tests.support.cli import ONNXTOP
from tests.support.terminals import FIGURES, FIRST_FRAME

PERF = [*ONNXTOP, "perf", *TINY[len(ONNXTOP) :]]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_a_recovery_snapshot(account, live, number):
    live.process.send_signal(number)

    assert live.status() == 128 + number
    [(path, snapshot)] = account.recovered().items()
    assert snapshot["rate"] > 0
    assert live.last_words == [f"saved a recovery snapshot: {path}"]
    live.assert_restored()
    account.assert_nothing_is_left()


def test_a_stream_of_sighups_does_not_cut_the_saving_short(account, live):
    wait_until(lambda: live.process.send_signal(signal.SIGHUP) or live.process.poll() is not None)

    assert live.status() == 129
    assert len(account.recovered()) == 1
    live.assert_restored()
    account.assert_nothing_is_left()


def test_a_terminal_that_vanishes_with_no_signal_is_a_hang_up(account, start):
    terminal = start(controlling=False)
    terminal.wait_for(FIGURES)
    terminal.close()

    assert terminal.status() == 129
    assert len(account.recovered()) == 1
    account.assert_nothing_is_left()


def test_the_next_start_tells_of_the_snapshot_once(account, live, start):
    live.close()
    assert live.status() == 129
    [path] = account.recovered()

    second = start()
    second.wait_for(FIRST_FRAME)
    second.type(b"q")
    assert second.status() == 0
    before_the_screen, _, on_the_screen = second.output.partition(b"\x1b[?1049h")
    assert bytes(path) in before_the_screen
    assert b"A run was cut off" in on_the_screen

    third = start(typed=b"q")
    assert third.status() == 0
    assert "cut off" not in third.text
    assert list(account.recovered()) == [path]


def test_a_signal_is_obeyed_while_the_link_is_stalled(account, live):
    live.stall()
    live.type(b"??" * 20 + b"s")  # far more output than any queue holds
    wait_until(account.snapshots)
    live.process.terminate()

    assert live.status() == 143
    assert len(account.recovered()) == 1
    assert live.has_first_modes()
    account.assert_nothing_is_left()


def test_q_frees_the_device_while_the_link_is_stalled(account, live):
    live.stall()
    live.type(b"q")
    wait_until(lambda: not account.runners())
    live.unstall()

    assert live.status() == 0
    live.assert_restored()


def test_a_signal_before_the_first_figures_saves_nothing(account, start):
    account.make_compiles_endless()
    terminal = start()
    terminal.wait_for(FIRST_FRAME)
    account.wait_for_compile()
    terminal.process.terminate()

    assert terminal.status() == 143
    assert terminal.last_words == []
    assert not account.recovered()
    terminal.assert_restored()
    account.assert_nothing_is_left()


def test_a_signal_closes_a_saved_report(account, start):
    terminal = start([*ONNXTOP, "show", save_snapshot(frames.cpu_frame(), account.folder)])
    terminal.wait_for(FIGURES)
    terminal.process.terminate()

    assert terminal.status() == 143
    assert not account.recovered()
    terminal.assert_restored()


@pytest.mark.parametrize("command", [TINY, PERF], ids=["live", "perf"])
def test_sigkill_ends_a_runner_in_the_middle_of_a_compile(account, start, command):
    account.make_compiles_endless()
    terminal = start(command)
    account.wait_for_compile()
    assert account.processes("onnxtop-compiler")
    terminal.process.kill()

    account.assert_nothing_is_left()


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        pytest.param(lambda terminal: terminal.process.terminate(), 143, id="SIGTERM"),
        pytest.param(lambda terminal: terminal.close(), 129, id="hang-up"),
        pytest.param(lambda terminal: terminal.type(b"\x03"), 130, id="Ctrl+C"),
    ],
)
def test_perf_that_is_cut_off_leaves_nothing(account, start, fault, status):
    terminal = start([*PERF, "--duration", "600", "--save", "report.txt"])
    terminal.wait_for("measuring")
    fault(terminal)

    assert terminal.status() == status
    assert not list(account.folder.iterdir())
    account.assert_nothing_is_left()


def test_perf_into_a_closed_pipe_still_saves(account, start):
    terminal = start([*PERF, "-n", "5", "--save", "report.txt"], stdout=subprocess.PIPE)
    terminal.process.stdout.close()

    assert terminal.status() == 141
    assert len(account.snapshots()) == 1
    account.assert_nothing_is_left()
