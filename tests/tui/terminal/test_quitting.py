"""The ordinary ends of the live view: a key, or bad input."""

import pytest

from tests.support.account import TINY, wait_until
from tests.support.cli import ONNXTOP
from tests.support.terminals import FIGURES, FIRST_FRAME

CTRL_C = b"\x03"


def test_s_saves_and_q_quits(account, live):
    live.type(b"sq")

    assert live.status() == 0
    [(path, snapshot)] = account.snapshots().items()
    assert live.last_words == [f"saved {path}"]
    assert snapshot["rate"] > 0
    assert "inferences/sec" in path.read_text()
    assert not account.recovered()
    live.assert_restored()
    account.assert_nothing_is_left()


@pytest.mark.parametrize("key", [b"q", CTRL_C])
def test_quitting_does_not_wait_for_a_compile(account, start, key):
    account.make_compiles_endless()
    terminal = start()
    terminal.wait_for(FIRST_FRAME)
    account.wait_for_compile()
    terminal.type(key)

    assert terminal.status() == 0
    terminal.assert_restored()
    account.assert_nothing_is_left()


def test_q_typed_before_the_screen_is_up_quits(account, start):
    terminal = start(typed=b"q")

    assert terminal.status() == 0
    terminal.assert_restored()
    account.assert_nothing_is_left()


def test_ctrl_c_quits_while_the_screen_is_loading(account, start):
    (account.root / "textual.py").write_text("import time; time.sleep(600)")
    account.environment["PYTHONPATH"] = str(account.root)
    terminal = start()
    account.runner()
    terminal.type(CTRL_C)

    assert terminal.status() == 130
    terminal.assert_restored()
    account.assert_nothing_is_left()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing\x1b[31m.onnx"], r"missing\x1b[31m.onnx: no such file"),
        (["corrupt.onnx"], "corrupt.onnx"),
        (["sample:tiny", "--theme", "plaid"], "no theme is named 'plaid'"),
        (["sample:tiny", "--batch", "many"], "--batch"),
    ],
)
def test_bad_input_leaves_one_message_and_a_sane_terminal(account, start, arguments, cause):
    (account.folder / "corrupt.onnx").write_text("not a model")
    terminal = start([*ONNXTOP, *arguments])

    assert terminal.status() == 2
    [message] = terminal.last_words
    assert message.startswith("onnxtop: ")
    assert cause in message
    terminal.assert_restored()
    account.assert_nothing_is_left()


def test_a_failed_save_can_go_elsewhere(account, start):
    (account.folder / "taken").touch()
    terminal = start([*TINY, "--snapshot-dir", "taken"])
    terminal.wait_for(FIGURES)
    terminal.type(b"s")
    terminal.wait_for("it is not a folder")
    terminal.type(b"\r")  # the dialog offers the home folder

    assert wait_until(lambda: list(account.root.glob("tiny-*.txt")))
