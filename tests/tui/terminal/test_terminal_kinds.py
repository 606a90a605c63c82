"""Poor terminals, odd input and hostile names."""

import re
import shutil
import subprocess

import onnx
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from onnxtop.tui.terminal.driver import KeyParser
from tests.support.account import TINY, wait_until
from tests.support.cli import ONNXTOP
from tests.support.terminals import FIGURES

PAGES = {b"i": "This run", b"t": "Timeline", b"l": "Roofline", b"f": "Findings", b"?": "Help"}


def tour(terminal):
    """Open every page and quit. Returns all that was drawn."""
    terminal.wait_for(FIGURES)
    terminal.wait_for("Conv")
    for key, title in PAGES.items():
        terminal.type(key)
        terminal.wait_for(title)
    terminal.type(b"q")
    assert terminal.status() == 0
    terminal.assert_restored()
    return terminal.output


def styles_in(output):
    sequences = re.findall(rb"\x1b\[([\d;]+)m", output)
    return {int(code) for codes in sequences for code in codes.split(b";")}


def test_the_linux_console_gets_its_own_colours_and_characters(account, start):
    account.environment["TERM"] = "linux"
    output = tour(start())

    assert not styles_in(output) & {38, 48}
    assert styles_in(output) & set(range(31, 37))
    assert output.decode().encode("cp437", errors="ignore").decode("cp437") == output.decode()


def test_no_color_gets_none(account, start):
    account.environment["NO_COLOR"] = "1"

    assert styles_in(tour(start())) <= {*range(30), 39, 49}


@pytest.mark.parametrize(("locale", "flags"), [("C", []), ("C.UTF-8", ["--ascii"])])
def test_ascii_is_all_that_is_sent(account, start, locale, flags):
    account.environment["LC_ALL"] = locale

    assert tour(start([*TINY, *flags])).isascii()


@pytest.mark.parametrize("lack", ["TERM=dumb", "stdin"])
def test_without_a_terminal_it_prints_a_report(account, start, lack):
    if lack == "stdin":
        terminal = start(controlling=False, stdin=subprocess.DEVNULL)
    else:
        account.environment["TERM"] = "dumb"
        terminal = start()

    assert terminal.status() == 0
    assert re.search(r"^Rate: [\d.e+]+ inferences/sec", terminal.text, re.MULTILINE)
    assert (b"\x1b[?" if lack == "stdin" else b"\x1b") not in terminal.output


def test_bytes_that_are_no_keys_are_passed_over(account, live):
    live.type(b"\xff\xe9\x80\x00\xf0\x9f\x1b[200~q pasted\x1b[201~\x1b[99999999999u")

    wait_until(lambda: live.type(b"s") or account.snapshots())
    live.type(b"q")
    assert live.status() == 0


def test_keys_in_one_packet_reach_the_dialog_that_the_first_opens(live):
    live.type(b"o7\r")

    live.wait_for("batch 7")


@given(st.lists(st.binary() | st.from_regex(rb"\x1b\[<?[\d;:]{0,20}[umMtR~]", fullmatch=True)))
@example([b"\x1b[99999999999u"])
@example([b"\x1b[48;0;0;0;0t", b"\x1b[<0;1;1M"])
def test_ctrl_c_is_understood_after_any_input(chunks):
    parser = KeyParser()
    for chunk in chunks:
        parser.feed(chunk)

    assert parser.feed(b"\x1b[201~\x03")[-1].key == "ctrl+c"


def test_any_resize_is_followed(account, tmux):
    tmux.enter(["env", "COLUMNS=90", "LINES=20", *TINY])
    tmux.wait_for(FIGURES)

    def fills(columns, rows):
        lines = tmux.screen.splitlines()
        return "quit" in lines[rows - 1] and any(len(line) == columns for line in lines)

    for columns, rows in [(1, 1), (300, 2), (3, 100), (80, 24), (20, 5), (200, 60)]:
        tmux("resize-window", "-x", str(columns), "-y", str(rows))
        if columns >= 80 and rows >= 24:
            wait_until(lambda size=(columns, rows): fills(*size), lambda: tmux.screen)
        else:  # little fits, but keys still work
            known = len(account.snapshots())
            tmux.press("s")
            wait_until(lambda known=known: len(account.snapshots()) > known)


def test_escape_codes_and_markup_in_names_stay_text(account, start):
    name = "\x1b]0;owned\x07[/][b\x9b"
    tensor = onnx.helper.make_tensor_value_info
    source, result = (tensor(each, onnx.TensorProto.FLOAT, [64]) for each in (f"x{name}", "y"))
    relu = onnx.helper.make_node("Relu", [source.name], ["y"], name=f"node{name}")
    graph = onnx.helper.make_graph([relu], "graph", [source], [result])
    opsets = [onnx.helper.make_opsetid("", 17)]
    path = account.folder / "model\x1b]0;owned\x07[b.onnx"
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=9), path)

    terminal = start([*ONNXTOP, path, "--provider", "cpu", "--snapshot-dir", "to\x1b]0;owned\x07"])
    terminal.resize(160, 50)
    terminal.wait_for(FIGURES)
    terminal.wait_for("Relu")
    terminal.type(b"g")
    terminal.wait_for(r"node\x1b]0;owned\x07[/][b\x9b")
    terminal.type(b"i")
    terminal.wait_for(r"x\x1b]0;owned\x07[/][b\x9b")
    terminal.type(b"s")
    terminal.wait_for("Saved")
    terminal.type(b"q")

    assert terminal.status() == 0
    assert r"model\x1b]0;owned\x07[b.onnx" in terminal.text
    assert not re.search("\x1b]0|owned\x07|\x9b", terminal.output.decode())


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_a_local_model_opens_no_network_connection(account, start):
    log = account.root / "calls"
    refusing_sockets = ["-e", "trace=socket,execve", "-e", "inject=socket:error=EACCES"]
    strace = ["strace", "--follow-forks", "--seccomp-bpf", "--output", log, *refusing_sockets]
    if subprocess.run([*strace, "true"], capture_output=True).returncode:
        pytest.skip("processes cannot be traced here")
    terminal = start([*strace, *TINY])
    terminal.wait_for(FIGURES)
    terminal.type(b"s")
    wait_until(account.snapshots)
    terminal.type(b"q")

    assert terminal.status() == 0
    assert "onnxtop.profiler.runner" in log.read_text()
    assert "AF_INET" not in log.read_text()
