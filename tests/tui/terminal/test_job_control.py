"""Ctrl+Z, `bg`, `fg` and stalls, under a real shell in tmux."""

import os
import shlex
import signal
import termios
import time

import psutil
import pytest

from tests.support.account import TINY, wait_until
from tests.support.terminals import FIGURES


@pytest.fixture
def shell(tmux):
    """A shell that is running the live view."""
    tmux.enter(TINY)
    tmux.wait_for(FIGURES)
    return tmux


@pytest.fixture
def tty(shell):
    descriptor = os.open(shell.ask("pane_tty"), os.O_RDWR | os.O_NOCTTY)
    yield descriptor
    os.close(descriptor)


def snapshot(account, shell):
    known = len(account.snapshots())
    shell.press("s")
    wait_until(lambda: len(account.snapshots()) > known)
    return list(account.snapshots().values())[-1]["frame"]


def suspend(account, shell):
    shell.press("C-z")
    wait_until(lambda: account.front().status() == psutil.STATUS_STOPPED)
    shell.wait_for_shell()


def assert_quits_cleanly(account, shell):
    shell.press("q")
    shell.wait_for_shell()
    shell.enter('echo "status $?"; stty -a | grep -o " icanon .* echo "')
    shell.wait_for("status 0\n icanon")
    account.assert_nothing_is_left()


def test_ctrl_z_gives_the_terminal_back_and_no_run_waits_for_fg(account, shell):
    runner = account.runner()
    suspend(account, shell)
    assert shell.ask("cursor_flag") == "1"
    began, worked_s = time.monotonic(), runner.cpu_times().user
    wait_until(lambda: runner.cpu_times().user > worked_s + 2)
    suspended_s = time.monotonic() - began

    shell.enter("fg")
    shell.wait_for(FIGURES)
    frame = snapshot(account, shell)
    assert frame["status"]["state"] == "running"
    assert frame["timing"]["max_ms"] < suspended_s * 1000
    assert_quits_cleanly(account, shell)


def test_a_job_runs_on_in_the_background_without_drawing(account, shell):
    suspend(account, shell)
    shell.enter("bg")
    wait_until(lambda: account.front().status() != psutil.STATUS_STOPPED)
    shell.enter("echo $((6 * 7))x")
    shell.wait_for("42x")
    assert FIGURES not in shell.screen

    shell.enter("fg")
    shell.wait_for(FIGURES)
    assert_quits_cleanly(account, shell)


def test_killing_a_suspended_job_saves_a_recovery_snapshot(account, shell):
    suspend(account, shell)
    shell.enter("kill %1")

    account.assert_nothing_is_left()
    assert len(account.recovered()) == 1


def test_closing_tmux_saves_a_recovery_snapshot(account, shell):
    shell("kill-server")

    account.assert_nothing_is_left()
    assert len(account.recovered()) == 1


def test_ctrl_z_stops_the_script_that_started_it_too(account, tmux):
    tmux.enter(["sh", "-c", f"{shlex.join(TINY)} && true"])
    tmux.wait_for(FIGURES)
    tmux.press("C-z")
    tmux.wait_for("Stopped")
    tmux.wait_for_shell()

    tmux.enter("fg")
    tmux.wait_for(FIGURES)
    assert_quits_cleanly(account, tmux)


def test_ctrl_z_with_no_shell_to_return_to_carries_on(account, live):
    live.type(b"\x1a")
    wait_until(lambda: FIGURES in live.text and live.output.count(b"\x1b[?1049h") == 2)
    live.type(b"q")

    assert live.status() == 0
    live.assert_restored()


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGTSTP])
def test_a_stop_from_outside_and_fg_keep_the_keys_working(account, shell, number):
    account.front().send_signal(number)
    shell.wait_for("Stopped")
    shell.enter("fg")
    wait_until(lambda: FIGURES in shell.screen and "Stopped" not in shell.screen)

    assert_quits_cleanly(account, shell)


def test_after_a_stall_the_screen_is_whole_and_current(account, shell, tty):
    shell.press("C-s")  # which must not stall it for good
    termios.tcflow(tty, termios.TCOOFF)
    for _ in range(6):  # each page is drawn in full, so most of them are dropped
        shell.press("?")
        snapshot(account, shell)
    shell.press("Space", "i")
    assert snapshot(account, shell)["status"]["state"] == "running"
    termios.tcflow(tty, termios.TCOON)

    shell.wait_for("paused")
    shell.wait_for("This run")
    assert FIGURES not in shell.screen
