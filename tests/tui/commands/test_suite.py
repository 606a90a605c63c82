import json
import os

import onnx
import pytest

from onnxtop.profiler.accuracy.verdict import OutputCheck, Verdict
from onnxtop.profiler.errors import RunError
from onnxtop.profiler.formats.opening import read_frames
from onnxtop.profiler.workflows.suite import running
from onnxtop.profiler.workflows.suite.results import claim_folder
from onnxtop.tui.cli import main
from tests.support import frames
from tests.support.cli import onnxtop
from tests.support.generation_frames import generation_frame
from tests.support.interrupting import interrupt


def write_suite(folder, defaults="", **models):
    tables = [f'[[models]]\nname = "{name}"\n{keys}' for name, keys in models.items()]
    (folder / "s.toml").write_text("\n".join([f"[defaults]\n{defaults}", *tables]))
    return folder / "s.toml"


def test_real_models_with_a_failure_an_interrupt_and_a_baseline(tmp_path):
    file = write_suite(
        tmp_path,
        'iterations = 5\nthreshold = 100\noptions = "--provider cpu --tracer none"',
        broken='model = "absent.onnx"',
        first='model = "sample:tiny"\nbatch = 2',
        second='model = "sample:tiny"\nverify = false',
    )
    _, said = interrupt("suite", file, at="[3/3] second", cwd=tmp_path)
    assert "The same command resumes" in said

    folder = tmp_path / "s-results"
    (baseline := tmp_path / "old").mkdir()
    (baseline / "first.txt").write_text((folder / "first.txt").read_text())
    done = onnxtop("suite", file, "--baseline", baseline, cwd=tmp_path)
    assert done.returncode == 1
    assert "first: measuring" not in done.stderr
    assert "(kept from an earlier run)" in done.stderr
    lines = done.stdout.splitlines()
    assert lines[0] == "| Test | Batch | Rate new | Rate old | Diff | Compare |"
    assert lines[2] == "| broken | nan | nan | nan | nan% | :x: |"
    assert lines[3].startswith("| first | 2 |")
    assert lines[3].endswith("0.00% | :white_check_mark: |")
    assert lines[-3].startswith(":x:broken: ERROR - ")
    assert lines[-1] == ":white_check_mark:first: PASSED: CPU meets tolerance"
    assert read_frames(folder / "second.txt")[0].timing.runs == 5


class Runners:
    """Stands in for the GPU, and runs the command in this process."""

    def __init__(self, patch, capsys, folder):
        self.run_ms, self.status, self._capsys = 10.0, "passed", capsys
        self.script, self.measured = [], []
        patch.chdir(folder)
        patch.setattr(running, "measure", self.measure)
        patch.setattr(running, "verify", self.verify)

    def suite(self, *flags):
        self.jobs = []
        status = main(["suite", "s.toml", *flags])
        self.out, self.err = self._capsys.readouterr()
        return status

    def measure(self, settings, **_):
        self.jobs.append(f"measure on {settings.device}" if settings.device else "measure")
        if self.script:
            self.measured.append(settings.batch)
            self.run_ms = self.script.pop(0)
        if self.run_ms == "interrupt":
            raise KeyboardInterrupt
        if not self.run_ms:
            raise RunError("the runner crashed")
        return frames.frame_of(None, self.run_ms, batch=settings.batch or 1, settings=settings)

    def verify(self, request, on_stage):
        self.jobs.append("verify")
        if not self.status:
            raise KeyboardInterrupt
        output = OutputCheck("<b>@y", False, 0.5, "[0] is 3, expected 2")
        return Verdict(self.status, "as scripted", "cuda", "tf32", 0.01, (output,))


@pytest.fixture
def gpu(monkeypatch, capsys, tmp_path):
    (tmp_path / "m.onnx").touch()
    write_suite(tmp_path, a='model = "m.onnx"')
    return Runners(monkeypatch, capsys, tmp_path)


def test_each_model_has_its_own_threshold_and_the_table_is_that_of_compare(gpu, tmp_path):
    write_suite(tmp_path, a='model = "m.onnx"', b='model = "m.onnx"\nthreshold = 10')
    assert gpu.suite("--output-dir", "old") == 0
    assert gpu.out.splitlines()[1].split() == ["a", "1", "100.0/s", "10.00", "ms"]
    gpu.run_ms = 10.5
    assert gpu.suite("--output-dir", "new", "--baseline", "old") == 1
    assert "| a | 1 | 95.24 | 100.00 | -4.76% | :red_circle: |" in gpu.out
    assert "| b | 1 | 95.24 | 100.00 | -4.76% | :white_check_mark: |" in gpu.out
    assert gpu.out.startswith(onnxtop("compare", "old", "new", "--threshold", "b=10").stdout)

    gpu.suite("--output-dir", "new", "--baseline", "old", "--json")
    found = json.loads(gpu.out)
    assert [(each["name"], each["kept"]) for each in found["models"]] == [("a", True), ("b", True)]
    assert found["comparison"]["verdict"] == "not recommended"
    assert "All are from an earlier run" in gpu.err


def test_an_inaccurate_model_fails_the_suite_and_its_names_stay_text(gpu):
    gpu.suite("--output-dir", "old")
    gpu.status = "failed"
    assert gpu.suite("--baseline", "old") == 1
    assert "\n:red_circle:a: FAILED: as scripted - output `'<b>@y'` has error 0.5" in gpu.out


def test_only_what_is_unfinished_is_done_again(gpu, tmp_path):
    gpu.status = None
    assert gpu.suite() == 130
    gpu.status = "passed"
    assert (gpu.suite(), gpu.jobs) == (0, ["verify"])
    write_suite(tmp_path, a='model = "m.onnx"\nthreshold = 7')
    assert (gpu.suite(), gpu.jobs) == (0, [])
    assert (gpu.suite("--device", "2"), gpu.jobs) == (0, ["measure on 2", "verify"])


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: write_suite(folder, "batch = 2", a='model = "m.onnx"'),
        lambda folder: write_suite(folder, "duration = 9", a='model = "m.onnx"'),
        lambda folder: os.utime(folder / "m.onnx", (0, 0)),
        lambda folder: (folder / "s-results/a.json").write_text("{"),
        lambda folder: (folder / "s-results/.suite/a.json").write_text("{"),
    ],
)
def test_a_stale_result_is_set_aside_and_never_reused(gpu, tmp_path, change):
    gpu.suite()
    old = (tmp_path / "s-results/a.txt").read_text()
    change(tmp_path)
    gpu.run_ms = None
    assert gpu.suite() == 1
    assert not (tmp_path / "s-results/a.txt").exists()
    gpu.run_ms = 20.0
    assert (gpu.suite(), gpu.jobs) == (0, ["measure", "verify"])
    gpu.suite("--device", "1")
    assert (tmp_path / "s-results/superseded/1/a.txt").read_text() == old
    assert read_frames(tmp_path / "s-results/superseded/2/a.txt")[0].timing.total_ms == 20


def test_models_take_turns_and_the_snapshot_is_the_median_round_with_the_spread(gpu, tmp_path):
    write_suite(tmp_path, a='model = "m.onnx"\nbatch = 1', b='model = "m.onnx"\nbatch = 2')
    gpu.script = [11.0, 20.0, 9.0, 20.0, 10.0, 20.0]
    assert gpu.suite("--rounds", "3") == 0
    assert (gpu.measured, gpu.jobs.count("verify")) == ([1, 2] * 3, 2)
    timing = read_frames(tmp_path / "s-results/a.json")[0].timing
    assert (timing.total_ms, timing.rounds_ms) == (10, (11, 9, 10))
    report = (tmp_path / "s-results/a.txt").read_text()
    assert "the median of 3 rounds, which took 9.000 ms to 11.00 ms" in report
    assert gpu.out.splitlines()[1].split() == ["a", "1", "100.0/s", "10.00", "ms", "20%"]


def test_beyond_noise_passes_a_change_within_the_rounds_and_fails_a_larger_one(gpu):
    for folder, times_ms in {
        "old": (9.5, 10, 10.5),
        "same": (10, 10.6, 11),
        "slow": (14, 15, 16),
    }.items():
        gpu.script = list(map(float, times_ms))
        gpu.suite("--rounds", "3", "--output-dir", folder)
    for new, flags, status in [
        ("same", [], 1),
        ("same", ["--beyond-noise"], 0),
        ("slow", ["--beyond-noise"], 1),
    ]:
        assert (
            gpu.suite("--rounds", "3", "--output-dir", new, "--baseline", "old", *flags) == status
        )
        assert main(["compare", "old", new, *flags]) == status


def test_each_phase_keeps_its_own_rounds_and_is_judged_by_them(gpu, tmp_path, monkeypatch):
    def suite(folder, prefill_ms, decode_ms, *flags):
        rounds = map(generation_frame, prefill_ms, decode_ms)
        monkeypatch.setattr(running, "measure", lambda *_, **__: next(rounds))
        return gpu.suite("--rounds", "3", "--output-dir", folder, *flags)

    assert suite("old", (4.4, 4.0, 3.6), (1.0, 1.01, 0.99)) == 0
    assert [line.split()[:2] + line.split()[-1:] for line in gpu.out.splitlines()[1:3]] == [
        ["a", "(prefill)", "20%"],
        ["a", "(decode)", "2.0%"],
    ]
    (frame,) = read_frames(tmp_path / "old/a.txt", pytest.fail)
    prefill, decode = (phase.timing for phase in frame.phases)
    assert (prefill.total_ms, prefill.rounds_ms, decode) == (4, (4.4, 4, 3.6), frame.timing)
    assert frame.generation.ttft_ms == 4
    assert frame.generation.prefill_tokens_per_s == pytest.approx(32_000)

    gate = ("--baseline", "old", "--beyond-noise", "--json")
    assert suite("same", (4.2, 4.3, 4.4), (1.0, 1.0, 1.0), *gate) == 0
    assert suite("slow", (8.2, 8.3, 8.4), (1.0, 1.0, 1.0), *gate) == 1
    printed = json.loads(gpu.out)
    marks = [(row["phase"], row["mark"]) for row in printed["comparison"]["tests"]]
    assert marks == [("prefill", "slower"), ("decode", "ok")]
    assert printed["models"][0]["phases"][0]["rounds_ms"] == [8.2, 8.3, 8.4]


@pytest.mark.parametrize(
    ("keys", "file"),
    [
        ('model = "lm"', "onnx/model.onnx"),
        ('model = "lm"', "tokenizer.json"),
        ('model = "lm/decoder.onnx"\noptions = "--generate"', "encoder.onnx"),
    ],
)
def test_a_change_in_any_part_of_an_export_is_noticed(gpu, tmp_path, keys, file):
    (tmp_path / "lm/onnx").mkdir(parents=True)
    for name in ("decoder.onnx", file):
        (tmp_path / "lm" / name).write_text("old!")
    write_suite(tmp_path, a=keys)
    gpu.suite()
    assert (gpu.suite(), gpu.jobs) == (0, [])
    (tmp_path / "lm" / file).write_text("newer")
    assert (gpu.suite(), gpu.jobs) == (0, ["measure", "verify"])


def test_finished_rounds_outlive_an_interrupt_and_a_failure_ends_a_models_turns(gpu, tmp_path):
    gpu.script = [9.0, "interrupt"]
    assert gpu.suite("--rounds", "3") == 130
    gpu.script = [None]
    assert (gpu.suite("--rounds", "3"), gpu.jobs) == (1, ["measure"])
    gpu.script = [10.0, 11.0]
    assert (gpu.suite("--rounds", "3"), gpu.jobs) == (0, ["measure", "measure", "verify"])
    assert read_frames(tmp_path / "s-results/a.json")[0].timing.rounds_ms == (9, 10, 11)
    assert (gpu.suite("--rounds", "3"), gpu.jobs) == (0, [])
    assert (gpu.suite(), gpu.jobs) == (0, ["measure", "verify"])


def test_a_model_that_is_replaced_between_rounds_gives_no_mixed_result(gpu, tmp_path, monkeypatch):
    def measure(settings, **_):
        (tmp_path / "m.onnx").write_text("exported again")
        return gpu.measure(settings)

    monkeypatch.setattr(running, "measure", measure)
    assert (gpu.suite("--rounds", "2"), gpu.jobs) == (1, ["measure"])
    assert "its files changed while the suite ran" in gpu.out


@pytest.mark.parametrize("file", ["data/input_0.pb", "data/test_data_set_0/input_0.pb", "weights"])
def test_changed_data_in_a_folder_and_changed_weights_are_noticed(gpu, tmp_path, file):
    model = onnx.parser.parse_model("g () => (float[1] w) <float[1] w = {1}> {}")
    model.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    model.graph.initializer[0].external_data.add(key="location", value="weights")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "data/test_data_set_0").mkdir(parents=True)
    (tmp_path / file).write_text("old!")
    write_suite(tmp_path, a='model = "m.onnx"\noptions = "--inputs data"')
    gpu.suite()
    assert (gpu.suite(), gpu.jobs) == (0, [])
    (tmp_path / file).write_text("newer")
    assert (gpu.suite(), gpu.jobs) == (0, ["measure", "verify"])


def test_a_file_that_no_suite_wrote_is_left_alone(gpu, tmp_path):
    (tmp_path / "a.json").write_text("mine")
    for _ in range(2):
        assert (gpu.suite("--output-dir", "."), gpu.jobs) == (1, [])
    assert "exists already" in gpu.out
    assert (tmp_path / "a.json").read_text() == "mine"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--baseline nowhere", "nowhere is not a folder"),
        ("--baseline . --output-dir .", "name another --output-dir"),
        ("--baseline other", "no result named after a model"),
        ("--output-dir m.onnx", "it is not a folder"),
        ("--output-dir busy", "another suite is running in busy"),
    ],
)
def test_a_wrong_folder_is_refused_before_anything_runs(gpu, tmp_path, flags, message):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/z.txt").write_text("Total time: 1ms\n")
    with claim_folder(tmp_path / "busy"):
        assert (gpu.suite(*flags.split()), gpu.jobs) == (2, [])
    assert message in gpu.err
