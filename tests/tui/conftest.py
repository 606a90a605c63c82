import contextlib
import shutil

import pytest

from tests.support.account import TINY, Account
from tests.support.terminals import FIGURES, Pty, Tmux


@pytest.fixture
def account(tmp_path):
    account = Account(tmp_path)
    yield account
    account.end_all_processes()


@pytest.fixture
def start(account):
    """Start a command on a new pseudo-terminal."""
    with contextlib.ExitStack() as cleanup:

        def start(command=TINY, **options):
            terminal = Pty(account, command, **options)
            cleanup.callback(terminal.process.wait)
            cleanup.callback(terminal.process.kill)
            cleanup.callback(terminal.close)
            return terminal

        yield start


@pytest.fixture
def live(start):
    """The live view of a real model, once it shows figures."""
    terminal = start()
    terminal.wait_for(FIGURES)
    return terminal


@pytest.fixture
def tmux(account):
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    return Tmux(account)
