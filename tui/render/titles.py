"""Short names for a model, its dims and its device, for the lines that have little room."""

import re
from pathlib import PurePosixPath

from onnxtop.profiler.backends.registry import backend_of
from onnxtop.profiler.frame import Device, Setup

# What exporters, Hugging Face's cache and Triton's repositories call every model's files.
_COMMON_FILE = re.compile(r"((en|de)coder_(with_past_)?)?model(_\w+)?\.(onnx|ort)")
_COMMON_FOLDER = re.compile(r"/|onnx|models?|snapshots|\d+|[0-9a-f]{40}")
_CACHED_REPOSITORY = re.compile(r"^models--(.+?--)?")
_BOILERPLATE = re.compile(r"\((R|TM)\)| (\d+-Core )?(Processor|CPU)\b| @.*")
_MOST_DIMS = 2


def model_title(setup: Setup) -> str:
    """The model's name. One that tells nothing, such as `model.onnx`, gets that of its folder.

    Reports keep the plain name, since people paste them in public.
    """
    *repository, name = setup.model_name.split("/")
    is_file = _COMMON_FILE.fullmatch(name)
    if not (is_file or _COMMON_FOLDER.fullmatch(name)):
        return setup.model_name
    folders = reversed(repository or PurePosixPath(setup.model_path).parent.parts)
    if not (folder := next((f for f in folders if not _COMMON_FOLDER.fullmatch(f)), None)):
        return name
    folder = _CACHED_REPOSITORY.sub("", folder)
    return f"{folder}/{name.rpartition('.')[0]}" if is_file else folder


def dim_titles(setup: Setup) -> list[str]:
    """The first few dims that set the size of the work, besides the batch: `seq 128`."""
    return [
        f"{re.sub('_(length|len|size)$', '', name).replace('sequence', 'seq')} {size}"
        for name, size in setup.dims.items()
        if name.isidentifier() and name not in setup.batch_dims and "channel" not in name
    ][:_MOST_DIMS]


def device_title(device: Device) -> str:
    return _BOILERPLATE.sub("", device.name.removeprefix(backend_of(device.vendor).brand))
