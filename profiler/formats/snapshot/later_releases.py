"""Opening the snapshot of a later release, which may hold fields and choices that are new."""

from collections.abc import Iterator
from typing import Any

from msgspec import inspect


def drop_unknown(value: Any, kind: inspect.Type, place: str) -> Iterator[str]:
    """Take out of some JSON what `kind` has no room for, and yield each place that lost something.

    A value of the wrong type stays: that is damage, which decoding then names.
    """
    match kind, value:
        case inspect.UnionType(types), dict() | list():
            for member in types:
                yield from drop_unknown(value, member, place)
        case inspect.VarTupleType(inspect.StructType() as item_kind), list():
            for item in value:
                yield from drop_unknown(item, item_kind, place)
        case inspect.StructType(fields=fields, array_like=True), list():
            if len(value) > len(fields):
                del value[len(fields) :]
                yield place
        case inspect.StructType(fields=fields), dict():
            by_key = {field.encode_name: field for field in fields}
            for key in list(value):
                field, item = by_key.get(key), value[key]
                if field is None or (not field.required and _is_new_choice(item, field.type)):
                    del value[key]
                    yield f"{place}.{key}"
                elif isinstance(item, dict | list):
                    yield from drop_unknown(item, field.type, f"{place}.{key}")


def _is_new_choice(value: Any, kind: inspect.Type) -> bool:
    if not isinstance(value, str):
        return False
    members = kind.types if isinstance(kind, inspect.UnionType) else (kind,)
    return any(isinstance(m, inspect.LiteralType) and value not in m.values for m in members)
