"""Short names for a model, its dims and its device, for the lines that have little room."""

import re
from pathlib import Path, PurePosixPath

from onnxtop.profiler.backends.registry import backend_of
from onnxtop.profiler.frame import Device, Setup

# What exporters, Hugging Face's cache and Triton's repositories call every model's files.
_COMMON_FILE = re.compile(r"((en|de)coder_(with_past_)?)?model(_\w+)?\.(onnx|ort)")
_COMMON_FOLDER = re.compile(r"/|onnx|models?|snapshots|\d+|[0-9a-f]{40}")
_IN_HUB_CACHE = re.compile(r"(.*/models--([^/]+)/snapshots)/([0-9a-f]{40})(/.*)?")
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
    path = PurePosixPath(hub_title(setup.model_path) or setup.model_path)
    folders = reversed(repository or path.parent.parts)
    if not (folder := next((f for f in folders if not _COMMON_FOLDER.fullmatch(f)), None)):
        return name
    return f"{folder}/{name.rpartition('.')[0]}" if is_file else folder


def hub_title(path: str, *, with_revision: bool = False) -> str | None:
    """A path in Hugging Face's cache as `OWNER/REPO/FILE`. None for any other.

    `with_revision` looks at the disk, and names the commit if the cache holds several.
    """
    if not (cached := _IN_HUB_CACHE.fullmatch(path)):
        return None
    snapshots, repository, commit, inside = cached.groups("")
    has_others = with_revision and len(list(Path(snapshots).iterdir())) > 1
    return repository.replace("--", "/") + f"@{commit[:7]}" * has_others + inside


def dim_titles(setup: Setup) -> list[str]:
    """The first few dims that set the size of the work, besides the batch: `seq 128`."""
    return [
        f"{re.sub('_(length|len|size)$', '', name).replace('sequence', 'seq')} {size}"
        for name, size in setup.dims.items()
        if name.isidentifier() and name not in setup.batch_dims and "channel" not in name
    ][:_MOST_DIMS]


def device_title(device: Device) -> str:
    return _BOILERPLATE.sub("", device.name.removeprefix(backend_of(device.vendor).brand))
