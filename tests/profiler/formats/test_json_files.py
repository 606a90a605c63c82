import json
import resource

import pytest
from msgspec.structs import replace

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats import json_files
from onnxtop.profiler.formats.json_files import decode_json
from onnxtop.profiler.formats.pairing import read_pairs
from onnxtop.profiler.formats.snapshot.writing import save_snapshot_as, snapshot_json
from onnxtop.profiler.formats.trace import trace_json
from onnxtop.profiler.frame import Instruction, Node, Profile, Span, Tensor
from tests.support import frames
from tests.support.cli import onnxtop

SNAPSHOT_WITH = '{"format_version": 1, "rate": 5, "details": [%s]}'


def test_other_json_is_refused():
    with pytest.raises(InputError, match="neither a snapshot, which has a format_version"):
        decode_json('{"vocabulary": ["format_version"]}', "a.json", print)


def test_a_trace_among_results_is_no_missing_result(tmp_path):
    save_snapshot_as(frames.gpu_frame(), tmp_path / "run.txt")
    (tmp_path / "trace.json").write_text(trace_json(frames.gpu_frame()))
    (tmp_path / "crashed.json").write_text("{}")
    notes = []
    pairs = read_pairs(tmp_path, tmp_path, notes.append)
    assert [(pair.test, bool(pair.new)) for pair in pairs] == [("crashed", False), ("run", True)]
    assert notes == ["trace.json is passed over: it holds no report"]


@pytest.mark.parametrize(
    ("around", "item", "cause"),
    [
        ("[{},%s]", "[]", "holds no report"),
        (SNAPSHOT_WITH, "{}", "18 times its size in memory"),
        (SNAPSHOT_WITH, "[[[]]]", "18 times its size in memory"),
        ('[{"cat": "Node"},%s]', "{}", "18 times its size in memory"),
        ("[%s]", '{"format_version":1,"rate":1}', "18 times its size in memory"),
        (SNAPSHOT_WITH, '"ab"', "does not fit in memory"),
    ],
    ids=range(6),
)
def test_large_json_is_refused_in_little_memory(tmp_path, around, item, cause):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (350 << 20, 350 << 20))

    (tmp_path / "a.json").write_text(around % ",".join([item] * ((30 << 20) // (len(item) + 1))))
    done = onnxtop("show", tmp_path / "a.json", preexec_fn=limit_memory)
    assert done.returncode == 2
    assert cause in done.stderr


def test_a_flood_of_unknown_keys_is_refused_but_one_key_in_many_places_is_not():
    document = json.loads(snapshot_json(frames.cpu_frame()))
    document["summary"] = [document["summary"][0] | {"new": 1}] * 2000
    assert decode_json(json.dumps(document), "a.json", print)[0].frame
    document |= dict.fromkeys(map(str, range(2000)))
    with pytest.raises(InputError, match="more than 1,000 keys that no snapshot has"):
        decode_json(json.dumps(document), "a.json", print)


@pytest.mark.parametrize("separators", [(", ", ": "), (",", ":")])
@pytest.mark.parametrize(("outputs", "rank", "calls"), [(2000, 0, 0), (2000, 32, 0), (0, 0, 9000)])
def test_the_densest_snapshots_are_within_the_limit(monkeypatch, separators, outputs, rank, calls):
    monkeypatch.setattr(json_files, "_ALWAYS_AFFORDABLE", 0)
    node = Node("n", "Split", outputs=(Tensor("bool", (1,) * rank),) * outputs)
    timeline = (Span(0.0, 0.0, "copy", 0),) * calls
    profile = Profile("host", (Instruction("n", "Split", 1.0, node=node),), 1.0, timeline=timeline)
    frame = replace(frames.cpu_frame(), profile=profile)
    text = json.dumps(json.loads(snapshot_json(frame)), separators=separators)
    assert decode_json(text, "a.json", print)[0].frame == frame
