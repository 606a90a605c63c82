"""Reading the user's own inputs: `--inputs` and `--load-arg`. Nothing is ever unpickled."""

import contextlib
import re
import shlex
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.mix import MAX_FEEDS
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.protos import Array, Shape, numpy_type, show_shape, type_name
from onnxtop.profiler.model.graph.weights import is_external
from onnxtop.profiler.model.inputs.driver_arguments import ARGUMENT_MAGIC, read_argument
from onnxtop.profiler.model.inputs.raw_files import is_text
from onnxtop.profiler.model.sizes.axes import tensor_type
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.text import unknown_name

MAX_INPUT_BYTES = 8 * 2**30
"""The limit on the size of all inputs together, generated or read."""

_NPY_MAGIC = b"\x93NUMPY"
_TEST_SET = re.compile(r"test_data_set_(\d+)")
_TEST_FILE = re.compile(r"input_(\d+)\.pb")
_DAMAGE = (
    ValueError,
    TypeError,
    KeyError,
    EOFError,
    SyntaxError,
    OverflowError,
    RuntimeError,
    TokenError,
    DecodeError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True)
class RealData:
    """The user's own data for one input, and the file that it came from."""

    path: Path
    content: Any
    """The data: an array, list or dict, or `bytes`, which mean nothing until a shape is chosen."""

    @property
    def shape(self) -> Shape | None:
        """The shape of the array, or of a list's first. None for a map or for raw bytes."""
        first = self.content[0] if isinstance(self.content, list) and self.content else self.content
        return first.shape if isinstance(first, np.ndarray) else None

    def value(self, name: str, kind: onnx.TypeProto, shape: Shape) -> Any:
        """The content in the input's own type."""
        tensor = tensor_type(kind)
        if tensor is None:
            return self.content
        if isinstance(self.content, list):
            return [self._converted(name, array, tensor.elem_type) for array in self.content]
        if isinstance(self.content, bytes):
            array = self._from_bytes(name, tensor.elem_type, shape)
        else:
            array = self._converted(name, self.content, tensor.elem_type)
        return [array] if kind.HasField("sequence_type") else array

    def _from_bytes(self, name: str, element_type: int, shape: Shape) -> Array:
        tensor = onnx.TensorProto(dims=shape, data_type=element_type, raw_data=self.content)
        try:
            return numpy_helper.to_array(tensor).copy()
        except _DAMAGE:
            raise InputError(
                f"{self.path} is not a .npy or .pb file, and its {len(self.content):,} bytes are "
                f"not the raw {type_name(element_type)} {show_shape(shape)} of input {name!r}; "
                "give the shape with --input-dim"
            ) from None

    def _converted(self, name: str, array: Array, element_type: int) -> Array:
        dtype = numpy_type(element_type)
        has_text = array.dtype.kind in "OSU"
        if has_text and dtype.kind == "O":
            texts = [t.decode(errors="replace") if isinstance(t, bytes) else t for t in array.flat]
            return np.array([str(text) for text in texts], object).reshape(array.shape)
        if not has_text and dtype.kind != "O":
            with np.errstate(all="ignore"), contextlib.suppress(TypeError, ValueError):
                converted = array.astype(dtype, order="C", copy=False)
                rounds = "float" in dtype.name and array.dtype.kind != "c"
                if rounds or np.array_equal(converted, array):
                    return converted
        held = "text" if has_text else f"{array.dtype.name} values"
        raise InputError(
            f"{self.path} holds {held} that input {name!r} cannot take as {type_name(element_type)}"
        )


def read_real_data(model: Model, settings: RunSettings) -> dict[str, RealData]:
    """Read the user's data, by the name of its input.

    `--load-arg` overrides `--inputs`, and neither need cover every input.
    """
    data = {}
    if settings.inputs is not None:
        path = Path(settings.inputs)
        with _reading(path):
            data = _read_folder(model, path) if path.is_dir() else _read_archive(model, path)
    for name, file in settings.load_args.items():
        with _reading(Path(file)):
            data[name] = _read_file(Path(file), model.inputs[name].type)
    return data


def unread_data_notes(settings: RunSettings) -> tuple[str, ...]:
    """What to tell a user whose `--inputs` folder holds more data sets than the one that runs."""
    sets = [] if settings.inputs is None else _data_sets(Path(settings.inputs))
    if len(sets) < 2:
        return ()
    return (
        f"only {sets[0].name} ran, the first of {len(sets)} data sets; "
        f"for all, give --mix inputs, or for the next, --inputs {shlex.quote(str(sets[1]))}",
    )


def all_data_sets(folder: Path) -> list[Path]:
    """What `--mix inputs` runs: the folder's `test_data_set_N`, or else its `.npz` files."""
    if not folder.is_dir():
        raise InputError(f"--mix inputs needs a folder, and {folder} is none")
    if not (sets := _data_sets(folder) or _archives(folder)):
        raise InputError(f"--mix inputs: {folder} has no .npz file and no test_data_set_0")
    if len(sets) > MAX_FEEDS:
        raise InputError(f"{folder} has {len(sets):,} data sets, and the limit is {MAX_FEEDS:,}")
    return sets


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Turn any failure to read a file into an `InputError` that names it."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except MemoryError:
        raise InputError(f"{path} holds more than fits in memory") from None
    except _DAMAGE as error:
        if "allow_pickle" in str(error):
            raise InputError(f"{path} holds pickled objects; save plain arrays") from None
        raise InputError(f"cannot read {path}: {error}") from None


def _read_archive(model: Model, path: Path) -> dict[str, RealData]:
    _refuse_unbounded(path, path.stat().st_size)
    if not zipfile.is_zipfile(path):
        raise InputError(
            f"--inputs: {path} is neither an .npz file nor a test_data_set folder; "
            "for one array, use --load-arg @NAME FILE"
        )
    data = {}
    with zipfile.ZipFile(path) as archive:
        _refuse_unbounded(path, sum(entry.file_size for entry in archive.infolist()))
        for entry in archive.namelist():
            name = _input_called(model, entry.removesuffix(".npy"), path)
            with archive.open(entry) as file:
                data[name] = RealData(path, np.lib.format.read_array(file, allow_pickle=False))
    if not data:
        raise InputError(f"{path} holds no arrays")
    return data


def _input_called(model: Model, key: str, path: Path) -> str:
    """The input that an archive's key stands for, by name or by position.

    `numpy.savez` calls the arrays that it is given without names arr_0, arr_1...
    """
    by_position = {f"arr_{index}": name for index, name in enumerate(model.inputs)}
    if key not in model.inputs and key not in by_position:
        raise InputError(f"{path}: {unknown_name('input', key, model.inputs)}")
    return key if key in model.inputs else by_position[key]


def _data_sets(folder: Path) -> list[Path]:
    """The `test_data_set_N` folders within a folder, in order."""
    found = ((_TEST_SET.fullmatch(each.name), each) for each in folder.glob("test_data_set_*"))
    return [each for _, each in sorted((int(m[1]), f) for m, f in found if m and f.is_dir())]


def _archives(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.npz"))  # macOS leaves a hidden twin beside each file


def _read_folder(model: Model, folder: Path) -> dict[str, RealData]:
    folder = next(iter(_data_sets(folder)), folder)
    files = {int(m[1]): f for f in folder.iterdir() if (m := _TEST_FILE.fullmatch(f.name))}
    if not files:
        cure = ": name one .npz file, or give --mix inputs for all" * bool(_archives(folder))
        raise InputError(f"--inputs: {folder} has no input_0.pb{cure}")
    names, data = list(model.inputs), {}
    for index, file in sorted(files.items()):
        if index >= len(names):
            raise InputError(f"{file}: the model has only {len(names)} inputs")
        with _reading(file):
            name = _stated_name(file)
            name = name if name in model.inputs else names[index]
            data[name] = _read_file(file, model.inputs[name].type)
    return data


def _stated_name(path: Path) -> str:
    _refuse_unbounded(path, path.stat().st_size)
    try:
        return onnx.TensorProto.FromString(path.read_bytes()).name
    except DecodeError:  # a sequence or a map
        return ""


def _read_file(path: Path, kind: onnx.TypeProto) -> RealData:
    _refuse_unbounded(path, path.stat().st_size)
    with path.open("rb") as file:
        start = file.read(len(ARGUMENT_MAGIC))
        is_npy, is_argument = start.startswith(_NPY_MAGIC), start == ARGUMENT_MAGIC
        file.seek(0)
        if path.suffix == ".pb" and not (is_npy or is_argument):
            return RealData(path, _from_protobuf(file.read(), kind))
        if (tensor := tensor_type(kind)) is None:
            raise InputError(f"{path}: a map can be read only from a .pb file")
        if is_argument:
            array = read_argument(file.read(), MAX_INPUT_BYTES)
            # MIGraphX has no rank 0: its scalar is one element.
            is_scalar = tensor.HasField("shape") and not tensor.shape.dim and array.size == 1
            return RealData(path, array.reshape(()) if is_scalar else array)
        if is_npy or path.suffix == ".npy":
            return RealData(path, np.lib.format.read_array(file, allow_pickle=False))
        if path.suffix == ".npz":
            raise InputError(f"{path} holds named arrays: pass it to --inputs")
        content = file.read()
    if is_text(path, content, numpy_type(tensor.elem_type)):
        raise InputError(
            f"{path} is text, and onnxtop reads .npy, .pb and raw files; "
            "convert it with numpy.loadtxt and numpy.save"
        )
    return RealData(path, content)


def _from_protobuf(content: bytes, kind: onnx.TypeProto) -> Any:
    match kind.WhichOneof("value"):
        case "sequence_type":
            return numpy_helper.to_list(onnx.SequenceProto.FromString(content))
        case "map_type":
            entries = numpy_helper.to_dict(onnx.MapProto.FromString(content))
            return {
                key.decode() if isinstance(key, bytes) else key: np.asarray(value).item()
                for key, value in entries.items()
            }
        case "optional_type":
            value = numpy_helper.to_optional(onnx.OptionalProto.FromString(content))
            if value is None:
                raise ValueError("it holds no value")
            return value
    tensor = onnx.TensorProto.FromString(content)
    if is_external(tensor) or not tensor.data_type:
        raise ValueError("it holds no tensor")
    return numpy_helper.to_array(tensor).copy()


def _refuse_unbounded(path: Path, size: int) -> None:
    if not path.is_file():
        raise InputError(f"{path} is not a regular file")
    if size > MAX_INPUT_BYTES:
        raise InputError(
            f"{path} holds more than the limit of {MAX_INPUT_BYTES >> 30} GiB of input"
        )
