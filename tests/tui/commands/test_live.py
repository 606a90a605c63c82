import re

from tests.support.cli import onnxtop


def test_version():
    assert re.fullmatch(r"onnxtop \d+\.\d+\.\d+\n", onnxtop("--version").stdout)


def test_with_no_terminal_it_prints_a_report():
    done = onnxtop("sample:tiny", "--batch", "2", "--threads", "1", "--baseline", "old.txt")
    assert done.returncode == 0
    assert "Batch size: 2\nRate: " in done.stdout
    assert "--baseline is not shown" in done.stderr


def test_with_no_terminal_it_needs_a_model():
    done = onnxtop()
    assert done.returncode == 2
    assert "name a model" in done.stderr
