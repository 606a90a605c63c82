"""Weights that are stored outside the graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.model.graph.protos import Array, all_tensors, type_name
from onnxtop.profiler.units import byte_size

LFS_POINTER = b"version https://git-lfs"


@dataclass(frozen=True)
class Extent:
    """Where a tensor's bytes are."""

    location: str
    offset: int
    length: int


def is_external(tensor: TensorProto) -> bool:
    return tensor.data_location == TensorProto.EXTERNAL


def extent_of(tensor: TensorProto) -> Extent:
    """Where an external tensor's bytes are. It refuses a place outside the model's folder."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, offset, length = (entries.get(key, "") for key in ("location", "offset", "length"))
    place = PurePosixPath(location)
    if not location or "\0" in location or place.is_absolute() or ".." in place.parts:
        raise InputError(
            f"the weights of {tensor.name!r} are said to be at {location!r}, "
            "which is not a file within the model's folder"
        )
    if not all(number.isdecimal() and len(number) < 20 for number in (offset, length) if number):
        raise InputError(f"the weights of {tensor.name!r} have a damaged offset or length")
    size = byte_size(type_name(tensor.data_type), tuple(tensor.dims))
    return Extent(location, int(offset or 0), int(length) if length else max(size, 0))


def read_tensor(tensor: TensorProto, folder: Path) -> Array:
    """The values of a tensor of the model in `folder`, wherever they are stored."""
    if not is_external(tensor):
        return numpy_helper.to_array(tensor)
    content = read_bytes(tensor, folder)
    if tensor.data_type == TensorProto.FLOAT:  # spares two copies of the usual large tensor
        return np.frombuffer(content, np.float32).reshape(tensor.dims)
    whole = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=content)
    return numpy_helper.to_array(whole)


def read_bytes(tensor: TensorProto, folder: Path) -> bytes:
    """The data of an external tensor."""
    extent = extent_of(tensor)
    with (folder / extent.location).open("rb") as file:
        file.seek(extent.offset)
        return file.read(extent.length)


def needed_bytes(path: Path, proto: onnx.ModelProto) -> dict[str, int]:
    """The other files that the model at `path` refers to, with the least size of each."""
    needed: dict[str, int] = {}
    for extent in map(extent_of, filter(is_external, all_tensors(proto.graph))):
        end = extent.offset + extent.length
        needed[extent.location] = max(needed.get(extent.location, 0), end)
    needed.pop(path.name, None)
    return needed


def path_beside_weights(path: Path, proto: onnx.ModelProto) -> Path:
    """The path to load the model by: a link's target, if only that has the weights beside it."""
    locations = needed_bytes(path, proto)
    for candidate in (path, path.resolve()):
        if all((candidate.parent / location).exists() for location in locations):
            return candidate
    return path


def weight_files(path: Path, proto: onnx.ModelProto) -> list[Path]:
    """The files of external weights, each checked to be there and whole."""
    files = []
    for location, needed in needed_bytes(path, proto).items():
        file = path.parent / location
        if not file.is_file():
            raise InputError(f"{path.name} keeps its weights in {file}, which is missing")
        with file.open("rb") as weights:
            if weights.read(len(LFS_POINTER)) == LFS_POINTER:
                raise InputError(f"{file} is a Git LFS pointer, not weights; run 'git lfs pull'")
        if (size := file.stat().st_size) < needed:
            raise InputError(f"{file} is cut short: it has {size:,} of {needed:,} bytes")
        files.append(file)
    return files


def linked_folder(path: Path, files: Sequence[Path]) -> Path | None:
    """The other folder that holds all the weights, under the names that the model uses."""
    if not files:
        return None
    locations = [file.relative_to(path.parent) for file in files]
    parents = files[0].resolve().parents
    folder = parents[min(len(locations[0].parts), len(parents)) - 1]
    has_all = all(
        folder / location == file.resolve() for location, file in zip(locations, files, strict=True)
    )
    return folder if has_all and folder != path.parent.resolve() else None
