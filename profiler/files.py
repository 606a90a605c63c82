"""Files, whole or not at all: read within a limit, written anew, or replaced if our own."""

import contextlib
import errno
import os
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from onnxtop.profiler.errors import InputError

# What FAT, exFAT, SMB shares and some FUSE file systems answer to a hard link.
_NO_HARD_LINKS = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS, errno.EMLINK, errno.EACCES)


class NameTakenError(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"cannot save {path}: it exists already, and is never overwritten")


def read_within(path: Path, max_bytes: int) -> bytes:
    """Raises `OSError`, also for a longer file, which is not read to its end."""
    with path.open("rb") as file:
        data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        limit = f"{max_bytes >> 20} MiB" if max_bytes >> 20 else f"{max_bytes >> 10} KiB"
        raise OSError(errno.EFBIG, f"it is over the limit of {limit}")
    return data


def write_new(path: Path, text: str) -> None:
    """Create the file, or raise `InputError` with the cause and leave nothing behind."""
    write_all_new({path: text})


def write_all_new(texts: Mapping[Path, str]) -> None:
    """Like `write_new`, for files that belong together: all of them appear, in order, or none."""
    with contextlib.ExitStack() as cleanup, contextlib.ExitStack() as undo:
        drafts = {}
        for path, text in texts.items():
            with _explained(path):
                content = text.encode(errors="backslashreplace")
                drafts[path] = cleanup.enter_context(_draft(path, content))
        for path, draft in drafts.items():
            with _explained(path):
                _publish(draft, path)
            undo.callback(_remove, path)
        undo.pop_all()


def replace_file(path: Path, content: bytes) -> None:
    """Write a file that onnxtop owns, in place of any other. Raises `OSError`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _draft(path, content) as draft:
        draft.replace(path)


def remove_drafts(path: Path) -> None:
    """Remove what killed writers of `path` have left. One that is still at work then fails."""
    for draft in path.parent.glob(f"{_draft_prefix(path)}*"):
        _remove(draft)


def save_under_fresh_name(stem: str, save: Callable[[str], Path]) -> Path:
    """Call `save` with `stem`, then `stem-2` and so on, until the name is not taken."""
    name, attempt = stem, 1
    while True:
        try:
            return save(name)
        except (NameTakenError, FileExistsError):
            attempt += 1
            name = f"{stem}-{attempt}"


def check_can_write(path: Path) -> None:
    """Raise the `InputError` that `write_new` would, before there is a result to lose."""
    with _explained(path), contextlib.suppress(FileNotFoundError):
        path.lstat()
        raise NameTakenError(path)
    with _explained(path), _draft(path, b"\n"):
        pass


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError:
        raise InputError(f"cannot save in {folder}: it is not a folder") from None
    except OSError as error:
        raise InputError(f"cannot save in {folder}: {error.strerror}") from None


@contextlib.contextmanager
def _draft(path: Path, content: bytes) -> Iterator[Path]:
    """The content, safely on the disk of `path` under a hidden name."""
    draft = path.parent / f"{_draft_prefix(path)}{os.urandom(8).hex()}.tmp"
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # NFS reports a full disk no sooner
        yield draft
    finally:
        _remove(draft)


def _draft_prefix(path: Path) -> str:
    """How the drafts of `path` start. Its own name may be too long to add to."""
    return f".onnxtop-{zlib.crc32(os.fsencode(path.name)):08x}-"


def _publish(draft: Path, path: Path) -> None:
    try:
        os.link(draft, path)  # unlike a rename, it fails if the name is taken
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        path.touch(exist_ok=False)  # claims the name, so the rename replaces only our own file
        try:
            draft.replace(path)
        except BaseException:
            _remove(path)
            raise


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except FileExistsError:
        raise NameTakenError(path) from None
    except OSError as error:
        no_folder = error.errno == errno.ENOENT and not path.parent.is_dir()
        cause = f"there is no folder {path.parent}" if no_folder else error.strerror
        raise InputError(f"cannot save {path}: {cause}") from None


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
