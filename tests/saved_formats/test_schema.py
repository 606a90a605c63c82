"""The schema of what is saved only grows. `UPDATE_GOLDEN=1` adds new fields to its record."""

import json
import os
from pathlib import Path
from typing import Literal

import msgspec
import pytest
from msgspec import inspect

from onnxtop.profiler.accuracy.verdict import Verdict
from onnxtop.profiler.formats.report.dialect import Report
from onnxtop.profiler.frame import Frame

RECORD = Path(__file__).with_name("schema.json")
ABSENT = "absent"


def schema_of(*roots):
    """What is accepted at each path of the JSON."""
    schema = {}

    def accepted(kind, path):
        match kind:
            case inspect.UnionType():
                return [each for member in kind.types for each in accepted(member, path)]
            case inspect.LiteralType():
                return [f"str {value}" for value in kind.values]
            case inspect.VarTupleType() | inspect.ListType():
                return [f"list of {each}" for each in accepted(kind.item_type, path)]
            case inspect.DictType():
                return [f"map of {each}" for each in accepted(kind.value_type, path)]
            case inspect.TupleType():
                return [str([accepted(item, path) for item in kind.item_types])]
            case inspect.StructType():
                add_fields(kind, path)
                return ["array" if kind.array_like else "object"]
        return [type(kind).__name__.removesuffix("Type").lower()]

    def add_fields(structure, path):
        for index, field in enumerate(structure.fields):
            place = f"{path}.{index if structure.array_like else field.encode_name}"
            schema[place] = accepted(field.type, place) + [ABSENT] * (not field.required)

    for root in roots:
        accepted(inspect.type_info(root), root.__name__.lower())
    return dict(sorted(schema.items()))


def losses(saved, current):
    """The places at which a file of the `saved` schema would be refused, or lose its data."""
    structures = {path.rpartition(".")[0] for path in saved}
    lost = [
        path
        for path, values in saved.items()
        for value in values
        if not any(f"{value} ".startswith(f"{kind} ") for kind in current.get(path, ()))
    ]
    demanded = [
        path
        for path in current.keys() - saved.keys()
        if path.rpartition(".")[0] in structures and ABSENT not in current[path]
    ]
    return sorted({*lost, *demanded})


def test_the_schema_only_grows():
    saved, current = json.loads(RECORD.read_text()), schema_of(Frame, Report, Verdict)
    assert losses(saved, current) == []
    if os.environ.get("UPDATE_GOLDEN"):
        lines = (f"  {json.dumps(path)}: {json.dumps(values)}" for path, values in current.items())
        RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    assert json.loads(RECORD.read_text()) == current


@pytest.mark.parametrize(
    ("fields", "lost"),
    [
        ([("kind", str, "a"), ("size", int | None, 0), ("more", int, 0)], []),
        ([("kind", str, "a"), ("length", int, msgspec.field(default=0, name="size"))], []),
        ([("kind", str, "a"), ("length", int, 0)], ["saved.size"]),
        ([("kind", str, "a"), ("size", str, "")], ["saved.size"]),
        ([("size", int), ("kind", str, "a")], ["saved.size"]),
        ([("kind", Literal["a"], "a"), ("size", int, 0)], ["saved.kind"]),
        ([("more", int), ("kind", str, "a"), ("size", int, 0)], ["saved.more"]),
    ],
    ids=["grown", "same key", "renamed", "retyped", "no default", "narrowed", "new and required"],
)
def test_what_would_lose_data_is_caught(fields, lost):
    saved = msgspec.defstruct("Saved", [("kind", Literal["a", "b"], "a"), ("size", int, 0)])
    assert losses(schema_of(saved), schema_of(msgspec.defstruct("Saved", fields))) == lost
