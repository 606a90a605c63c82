"""Bundles of made-up runs. Those of real ones are tested beside the stand-ins, and on a GPU."""

import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from onnxtop.profiler.activity import Activity
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.protocol.evidence import RawBurst
from onnxtop.profiler.workflows.doctor import bundle
from onnxtop.profiler.workflows.doctor.bundle import Bundle, read_bundle, save_bundle
from onnxtop.profiler.workflows.doctor.check import Check
from onnxtop.profiler.workflows.doctor.trial import Trial
from tests.profiler.backends.amd.program import mnist
from tests.support import frames

WINDOWS = [(1000, 1900), (2000, 2900), (3000, 3900)]
PROGRAM, LAUNCHES = mnist.saved().encoded(), mnist.saved().launches()


def burst(tracer, names):
    activities = [
        Activity("kernel", name, start + 10 * index, start + 10 * index + 5)
        for start, _ in WINDOWS
        for index, name in enumerate(names)
    ]
    return RawBurst(tracer, WINDOWS, activities)


def on_nvidia(change=lambda records: records):
    raw = burst("cupti", ["conv", "relu"])
    raw = replace(raw, activities=change(raw.activities))
    return Trial("cuda", None, frames.gpu_frame(), bursts=[raw])


def on_amd(programs=(PROGRAM,), names=LAUNCHES):
    frame = frames.fused_frame()
    bursts = [burst(frame.tracing.tracer, names)]
    return Trial("migraphx", None, frame, programs=list(programs), bursts=bursts)


def replayed(path, trial, subject):
    save_bundle(Bundle(1, "a system", trials=[trial]), path)
    (check,) = (check for check in read_bundle(path).replay() if check.subject == subject)
    return f"{check.state} {check.detail}"


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda records: records, "ok cupti: 3 runs, all whole"),
        (lambda records: records[:-1], "FAIL cupti: 1 of 3 runs lack records"),
        (lambda records: [], "FAIL cupti: 3 of 3 runs lack records"),
        (
            lambda records: [records[0]._replace(start_ns=0, end_ns=0), *records[1:]],
            "FAIL cupti: 1 of 3 runs lack records; 1 came with no time, or one from before",
        ),
    ],
)
def test_a_replay_judges_the_raw_records_anew(tmp_path, change, said):
    assert replayed(tmp_path / "bundle", on_nvidia(change), "records").startswith(said)


@pytest.mark.parametrize(
    ("trial", "said"),
    [
        (on_amd(), "FAIL the saved program agrees with 3 runs, but the measurement made no use"),
        (
            on_amd(names=[*LAUNCHES, "stray"]),
            "FAIL the trace differs from the saved program: stray",
        ),
        (on_amd(names=[]), "n/a it was saved, but there is no trace"),
        (on_amd([]), "FAIL none was saved"),
        (on_amd([PROGRAM[:-9]]), "FAIL the saved program is cut short"),
        (on_amd([PROGRAM, PROGRAM]), "FAIL the sample was split into 2 programs"),
    ],
)
def test_a_replay_holds_the_program_against_the_records_anew(tmp_path, trial, said):
    assert replayed(tmp_path / "bundle", trial, "program").startswith(said)


def test_the_user_is_taken_out_of_every_text_and_no_program_is_changed(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/al")
    monkeypatch.setenv("LOGNAME", "al")
    setup = frames.setup("cuda", 64, host="als-desk", model_path="/scratch/al/tiny.onnx")
    program = base64.b64decode("/al+")
    trial = Trial(
        "cuda", "no /home/al/lib\udcff", frames.gpu_frame(setup=setup), programs=[program]
    )
    checks = [Check("FAIL", "runtime", "/home/al/site is damaged")]
    save_bundle(Bundle(1, "a system", {}, checks, [trial]), tmp_path / "bundle")
    saved = read_bundle(tmp_path / "bundle")
    (trial,) = saved.trials
    assert saved.machine_checks[0].detail == "~/site is damaged"
    assert (trial.failure, trial.programs) == ("no ~/lib\\udcff", [program])
    assert (trial.frame.setup.host, trial.frame.setup.model_path) == (
        None,
        "/scratch/$USER/tiny.onnx",
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is not a bundle"),
        (b'{"format_version": 1}', "missing required field `bundle_version`"),
        (b'{"bundle_version": 2, "system": ""}', "Invalid enum value 2"),
        (b'{"bundle_version": 1, "system": "\xff"}', "is not a bundle"),
        (b'{"other": ' + b"[" * 100_000, "is not a bundle"),
        (b" " * (2**20 + 1), "over the limit of 1 MiB"),
    ],
    ids=range(6),
)
def test_another_file_is_refused(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(bundle, "MAX_BYTES", 2**20)
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_bundle(tmp_path / "file")


@given(st.data())
def test_a_damaged_bundle_is_refused_or_replayed_to_its_end(tmp_path, data):
    (path := tmp_path / "bundle").unlink(missing_ok=True)
    save_bundle(Bundle(1, "a system", trials=[on_amd()]), path)
    document = json.loads(path.read_text())
    holder, key = document["trials"], 0
    for _ in range(data.draw(st.integers(1, 6))):
        if (inner := holder[key]) and isinstance(inner, dict | list):
            keys = list(inner) if isinstance(inner, dict) else range(len(inner))
            holder, key = inner, data.draw(st.sampled_from(keys))
    holder[key] = data.draw(st.sampled_from([None, 0, -1, 1e308, 10**30, "", "AAAA", [], {}]))
    path.write_text(json.dumps(document))
    try:
        damaged = read_bundle(path)
    except InputError:
        return
    assert "sample" in [check.subject for check in damaged.replay()]
