"""What the user sees when the runner dies or hangs."""

import signal

import pytest

from tests.support.account import TINY, wait_until
from tests.support.terminals import FIGURES


@pytest.mark.parametrize(
    ("number", "cause"),
    [
        (signal.SIGKILL, "the runner was killed (SIGKILL)"),
        (signal.SIGSEGV, "the runner crashed (SIGSEGV)"),
        (signal.SIGSTOP, "the runner has not answered"),
    ],
    ids=["killed", "crashed", "hung"],
)
def test_the_last_data_stays_and_r_restarts(account, tmux, number, cause):
    tmux.enter("ulimit -c 0")
    # With a tracer, a crash in the middle of a burst would be put down to it, and retried.
    tmux.enter([*TINY, "--tracer", "none"])
    tmux.wait_for(FIGURES)
    tmux("resize-window", "-y", "60")  # room for the whole log
    first = account.runner()
    with open(f"/proc/{first.pid}/fd/2", "w") as log:  # noqa: PTH123
        print("\x1b[31mthe driver's last words\x1b[0m", file=log)
    first.send_signal(number)

    tmux.wait_for(cause)
    tmux.wait_for("inferences/sec")
    tmux.press("i")
    tmux.wait_for("This run")
    tmux.wait_for("the driver's last words")
    tmux.press("i")

    tmux.press("s")
    [snapshot] = wait_until(account.snapshots).values()
    assert snapshot["rate"] > 0
    assert cause in snapshot["frame"]["status"]["failure"]["message"]

    tmux.press("R")
    wait_until(lambda: cause not in (screen := tmux.screen) and FIGURES in screen)
    assert account.runners() not in ([], [first])
    assert not first.is_running()

    tmux.press("q")
    account.assert_nothing_is_left()


def test_quitting_after_a_failure_gives_its_cause_and_status(account, live):
    account.runner().kill()
    live.wait_for("was killed")
    live.type(b"q")

    assert live.status() == 3
    [message] = live.last_words
    assert message.startswith("onnxtop: the runner was killed")
    live.assert_restored()
    account.assert_nothing_is_left()
