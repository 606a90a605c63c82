"""`--record` and `--metrics` follow each model of a program."""

import csv

from tests.program.programs import MODEL, started
from tests.support import graphs
from tests.support.account import wait_until
from tests.support.cli import onnxtop
from tests.support.metrics import free_port, samples, scrape

TWO_MODELS = """
    first, second = load(), load("other/model.onnx")
    call(first, 30), call(first, 20, batch=4), call(second, 7)
    print("ready", flush=True)
    wait_for("go")
    call(second, 5)
    sys.exit(6)
"""


def test_each_model_has_its_counts_while_it_runs_and_at_the_end(account):
    (account.folder / "other").mkdir()
    graphs.write(account.folder / "other", MODEL, w=(8, 8))
    port = free_port()
    front = started(account, TWO_MODELS, "--record=log.csv", f"--metrics={port}")
    expected = {
        ("onnxtop_runs_total", "model.onnx"): 50,
        ("onnxtop_inferences_total", "model.onnx"): 110,
        ("onnxtop_runs_total", "other/model.onnx"): 7,
        ("onnxtop_running", "other/model.onnx"): 1,
    }
    wait_until(lambda: expected.items() <= samples(scrape(port)).items(), lambda: scrape(port))
    (account.folder / "go").touch()
    front.communicate()
    assert front.returncode == 6
    with (account.folder / "log.csv").open() as file:
        last = {row["source"]: row for row in csv.DictReader(file)}
    assert {
        name: (row["state"], row["runs_total"], row["inferences_total"])
        for name, row in last.items()
    } == {"model.onnx": ("finished", "50", "110"), "other/model.onnx": ("finished", "12", "12")}


def test_a_record_that_cannot_be_kept_is_refused_before_the_program_starts(tmp_path):
    done = onnxtop("run", "--record", tmp_path, "--", "echo", "started")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
