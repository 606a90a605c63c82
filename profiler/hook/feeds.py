"""The inputs of a call: their shapes, and on request their values."""

import math
import sys
import zipfile
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, BinaryIO, NamedTuple

Feed = Mapping[str, Any]

_TYPE_NAMES = {"float": "float32", "double": "float64"}


class Pointer(NamedTuple):
    """An input that was bound by its address, in the order in which `bind_input` takes it."""

    device_type: str
    device_id: int
    element_type: Any
    shape: tuple[int, ...]
    address: int


class Value:
    """An `OrtValue`, with its shape where an array has it."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.shape = tuple(value.shape()) if value.is_tensor() else ()


class BoundFeed(dict[str, Any]):
    """Inputs that were put in place before the call."""


class Step(dict[str, Any]):
    """Stands for the inputs of a call that shows none, and has only a name."""

    def __init__(self, name: str) -> None:
        super().__init__({name: SimpleNamespace(shape=())})


def shape_of(value: Any) -> tuple[int, ...]:
    """That of an array, a pointer, an `OrtValue` or nested lists. Other values have none."""
    if isinstance(value, list):
        return (len(value), *shape_of(value[0])) if value else (0,)
    shape = getattr(value, "shape", None)
    if isinstance(shape, tuple):
        return tuple(map(int, shape))
    return tuple(value.shape()) if hasattr(value, "is_tensor") and value.is_tensor() else ()


def type_name(declared: str) -> str:
    """numpy's name for a type as a session declares it, such as `tensor(float)`."""
    name = declared.removeprefix("tensor(").removesuffix(")") if declared[0] == "t" else declared
    return _TYPE_NAMES.get(name, name)


def elements_of(feed: Feed) -> int:
    return sum(math.prod(shape_of(value)) for value in feed.values())


def arrays_of(feed: Feed, session: Any) -> dict[str, Any]:
    """The values on the host. Raises `TypeError` for one that an `.npz` file cannot hold."""
    types = {each.name: each.type for each in session.get_inputs()}
    if others := [name for name in feed if not types.get(name, "").startswith("tensor(")]:
        raise TypeError(f"{others[0]!r} is not a tensor that the model must be fed")
    return {name: _array_of(value, session) for name, value in feed.items()}


def write_archive(file: BinaryIO, arrays: Mapping[str, Any]) -> None:
    """As `numpy.savez` does, which cannot take an input that is named `file`."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                sys.modules["numpy"].save(member, array, allow_pickle=False)


def _array_of(value: Any, session: Any) -> Any:
    if isinstance(value, Pointer):  # only outputs can be copied back, from whatever device
        binding = session.io_binding()
        binding.bind_output(session.get_outputs()[0].name, *value)
        return binding.copy_outputs_to_cpu()[0]
    value = value.value if isinstance(value, Value) else value
    array = sys.modules["numpy"].asarray(value.numpy() if hasattr(value, "is_tensor") else value)
    return array.astype(str) if array.dtype.hasobject else array
