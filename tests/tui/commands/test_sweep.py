import csv
import json
import shlex
from collections import Counter

import pytest

from onnxtop.profiler.errors import RunError
from onnxtop.profiler.workflows import rounds
from onnxtop.tui.cli import main
from tests.support.cli import onnxtop
from tests.support.interrupting import interrupt
from tests.support.scripted_gpu import measured

LEVELLING = {1: [100], 2: [200], 4: [400], 8: [420], 16: [424]}
PRINTED = """\
resnet50.onnx on CUDA, NVIDIA H100 80GB HBM3; 3 rounds

batch  Rate/s  Spread   Latency       p99  Goodput  Energy    Memory
1       100.0      0%  10.00 ms  10.00 ms    100.0  5.69 J  2.60 GiB
4       400.0      0%  10.00 ms  10.00 ms    400.0  1.42 J  2.60 GiB *<
16      420.0      0%  38.10 ms  38.10 ms        0  1.35 J  2.60 GiB !
64     failed: out of memory

batch  Rate/s        Latency       Goodput       Energy        Memory
1      ###.........  ###.........  ###.........  ############  ############
4      ###########.  ###.........  ############  ###.........  ############ *<
16     ############  ############  ............  ###.........  ############ !

! Over the budget of 20.00 ms.
< Knee: batch=4. Raising batch further gains 10% at most.
* Best within the budget of 20.00 ms: batch=4, at 400.0/s, 4.00x the rate of
  batch=1.
onnxtop perf 'my model.onnx' --provider cuda --batch 4 --latency-budget 20.0
"""


@pytest.fixture
def sweep(monkeypatch, capsys):
    """Sweep over the batches of a script, which has each one's rates in turn, or its error."""

    def run(script, *flags, status=0, runs=200):
        turns = Counter()
        run.measured = []

        def measure(settings, duration, on_progress):
            run.measured.append(settings)
            rates = script[settings.batch]
            rate = rates[turns[settings.batch] % len(rates)]
            turns[settings.batch] += 1
            if isinstance(rate, BaseException):
                raise rate
            provider = "cpu" if settings.provider == "cpu" else "cuda"
            return measured(settings, [settings.batch * 1000 / rate] * runs, provider)

        monkeypatch.setattr(rounds, "measure", measure)
        monkeypatch.setenv("COLUMNS", "80")
        over = f"batch={','.join(map(str, script))}"
        assert main(["sweep", "my model.onnx", "--over", over, *map(str, flags)]) == status
        out = capsys.readouterr().out
        return json.loads(out) if "--json" in flags else out

    return run


def prose(text):
    return " ".join(text.split())


def test_the_table_the_plot_and_the_verdicts(sweep):
    script = {1: [100], 4: [400], 16: [420], 64: [RunError("out of\nmemory")]}
    assert sweep(script, "--latency-budget", 20) == PRINTED


def test_points_take_turns_untraced_and_stay_on_the_gpu_that_ran(sweep):
    sweep({1: [100], 2: [RunError("no")], 4: [100]}, "--rounds", 2)
    assert [each.batch for each in sweep.measured] == [1, 2, 4, 1, 4]
    assert [each.provider for each in sweep.measured] == ["auto", *["cuda"] * 4]
    assert {each.tracer for each in sweep.measured} == {"none"}


@pytest.mark.parametrize(
    ("script", "flags", "best", "words"),
    [
        ({1: [100], 8: [200]}, [], 8, "* Best: batch=8, at 200.0/s, 2.00x the rate of batch=1."),
        ({1: [100], 8: [200]}, ["--latency-budget", 39], 1, "! Over the budget of 39.00 ms"),
        ({1: [100], 8: [200]}, ["--latency-budget", 9], None, "none was shown to be within"),
        ({1: [100], 8: [200]}, ["--rounds", 1], None, "one round cannot tell it from batch=1"),
        ({1: [90, 100, 115], 8: [110]}, [], None, "within the noise (25%) of batch=1"),
        ({1: [100], 8: [200, 150]}, ["--latency-budget", 45], 1, "some rounds only: batch=8"),
        ({1: [100], 8: [200, RunError("crashed")]}, [], 1, "8 failed: crashed"),
    ],
)
def test_a_best_point_is_earned(sweep, script, flags, best, words):
    found = sweep(script, *flags, "--json")
    assert (found["best"] and found["best"]["values"]["batch"]) == best
    assert found["best"] in [None, *found["points"]]
    assert words in prose(sweep(script, *flags))


@pytest.mark.parametrize(
    ("script", "knees"),
    [
        (LEVELLING, [4]),
        (dict(reversed(LEVELLING.items())), [4]),
        ({1: [100], 2: [200], 4: [150]}, [2]),
        ({1: [100], 2: [200], 4: [400]}, []),
        ({1: [100], 2: [101], 4: [102]}, []),
        (LEVELLING | {2: [200, 300, 410]}, []),
        (LEVELLING | {16: [300, 424, 600]}, []),
    ],
    ids=["levels", "any order", "falls", "rises", "flat", "noisy rise", "noisy plateau"],
)
def test_a_knee_is_earned(sweep, script, knees):
    points = sweep(script, "--json")["points"]
    assert [each["values"]["batch"] for each in points if each["knee_of"] == ["batch"]] == knees


def test_rate_and_latency_agree_over_an_even_number_of_rounds(sweep):
    [point] = sweep({4: [100, 300]}, "--rounds", 2, "--json")["points"]
    assert (point["rate"], point["latency_ms"]) == pytest.approx((200, 20))


def test_each_curve_has_its_own_knee(sweep):
    points = sweep(LEVELLING, "--over", "@seq=16,64", "--json")["points"]
    knees = [each["values"] for each in points if each["knee_of"]]
    assert knees == [{"batch": 4, "@seq": 16}, {"batch": 4, "@seq": 64}]


def test_too_few_runs_give_no_p99_and_meet_no_budget(sweep):
    found = sweep({1: [100]}, "--latency-budget", 50, "--json", runs=33)
    [point] = found["points"]
    assert (point["p99_ms"], point["meets_budget"], found["best"]) == (None, False, None)
    text = sweep({1: [100]}, "--latency-budget", 50, runs=33)
    assert "Too few runs for p99" in text
    assert "Not shown to be within the budget: batch=1." in text


def test_csv_has_the_figures_of_the_json(sweep):
    script, flags = {1: [100], 8: [200], 9: [RunError('a "b", c')]}, ("--latency-budget", 20)
    rows = list(csv.DictReader(sweep(script, *flags, "--csv").splitlines()))
    points = sweep(script, *flags, "--json")["points"]
    for key in ("rate", "p99_ms", "goodput", "meets_budget", "memory_bytes"):
        assert [json.loads(row[key] or "null") for row in rows] == [each[key] for each in points]
    assert [(row["batch"], row["best"], row["error"]) for row in rows] == [
        ("1", "true", ""),
        ("8", "false", ""),
        ("9", "false", 'a "b", c'),
    ]


def test_long_values_are_numbered_and_stay_text(sweep):
    models = "model=/a/rather/long/path/to/a.onnx,/a/rather/long/path/to/\x1b[2Jb.onnx"
    *lines, _ = sweep({1: [100]}, "--over", models, "--over", "provider=cuda,cpu").splitlines()
    assert r"4  batch=1 model=/a/rather/long/path/to/\x1b[2Jb.onnx provider=cpu" in lines
    assert any(line.startswith("On CPU, ") for line in lines)
    assert all(line.isprintable() and len(line) <= 80 for line in lines)


def test_an_interrupt_names_no_best_point_among_those_reached(sweep):
    text = prose(sweep({1: [100], 8: [KeyboardInterrupt()]}, status=130))
    assert "8 not reached" in text
    assert "No best point. The fastest was batch=1, at 100.0/s, but some points were not" in text


def test_real_runs_with_a_failure_and_an_interrupt(tmp_path):
    models = f"model={tmp_path}/absent.onnx,sample:tiny"
    flags = ("--over", models, "--batch", 2, "--provider", "cpu", "--latency-budget", 60000)
    out, _ = interrupt("sweep", *flags, "--duration", 0.2, "--json", at="round 2/3")
    absent, tiny = json.loads(out)["points"]
    assert "no such file" in absent["error"]
    assert (absent["rate"], absent["meets_budget"]) == (None, False)
    assert tiny["goodput"] == tiny["rate"] == pytest.approx(2000 / tiny["latency_ms"])
    repeated = onnxtop(*shlex.split(tiny["command"])[1:], "-n", 3, "--tracer", "none")
    assert "Batch size: 2\n" in repeated.stdout


def test_a_sweep_in_which_nothing_runs_is_an_error(tmp_path):
    done = onnxtop("sweep", tmp_path / "absent.onnx", "--over", "batch=1")
    assert done.returncode == 2
    assert "no such file" in prose(done.stdout)
    assert "name a model" in onnxtop("sweep", "--over", "batch=1").stderr
