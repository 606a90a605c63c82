"""Writing new files: whole or not at all, and never over one that exists."""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from onnxtop.profiler.errors import InputError

# What FAT, exFAT, SMB shares and some FUSE file systems answer to a hard link.
_NO_HARD_LINKS = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS, errno.EMLINK, errno.EACCES)


class NameTakenError(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"cannot save {path}: it exists already, and is never overwritten")


def write_new(path: Path, text: str) -> None:
    """Create the file, or raise `InputError` with the cause and leave nothing behind."""
    write_all_new({path: text})


def write_all_new(texts: Mapping[Path, str]) -> None:
    """Like `write_new`, for files that belong together: all of them appear, in order, or none."""
    with contextlib.ExitStack() as cleanup, contextlib.ExitStack() as undo:
        drafts = {path: cleanup.enter_context(_draft(path, text)) for path, text in texts.items()}
        for path, draft in drafts.items():
            with _explained(path):
                _publish(draft, path)
            undo.callback(_remove, path)
        undo.pop_all()


def save_under_fresh_name(stem: str, save: Callable[[str], Path]) -> Path:
    """Call `save` with `stem`, then `stem-2` and so on, until the name is not taken."""
    name, attempt = stem, 1
    while True:
        try:
            return save(name)
        except NameTakenError:
            attempt += 1
            name = f"{stem}-{attempt}"


def check_can_write(path: Path) -> None:
    """Raise the `InputError` that `write_new` would, before there is a result to lose."""
    with _explained(path), contextlib.suppress(FileNotFoundError):
        path.lstat()
        raise NameTakenError(path)
    with _draft(path, "\n"):
        pass


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError:
        raise InputError(f"cannot save in {folder}: it is not a folder") from None
    except OSError as error:
        raise InputError(f"cannot save in {folder}: {error.strerror}") from None


@contextlib.contextmanager
def _draft(path: Path, text: str) -> Iterator[Path]:
    """The text, safely on the disk of `path` under a hidden name."""
    draft = path.parent / f".onnxtop-{os.urandom(8).hex()}.tmp"
    try:
        with _explained(path), draft.open("xb") as file:
            file.write(text.encode(errors="backslashreplace"))
            file.flush()
            os.fsync(file.fileno())  # NFS reports a full disk no sooner
        yield draft
    finally:
        _remove(draft)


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
