import errno
import os
import resource
import signal
from pathlib import Path

import pytest

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.files import (
    check_can_write,
    read_within,
    replace_file,
    write_all_new,
    write_new,
)


def failing(code):
    def call(*arguments, **keywords):
        raise OSError(code, os.strerror(code))

    return call


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.fixture(params=["hard links", "no hard links"])
def folder(request, tmp_path, monkeypatch):
    if request.param == "no hard links":
        monkeypatch.setattr(os, "link", failing(errno.EPERM))
    return tmp_path


def test_a_new_file_is_like_any_other(folder):
    write_new(folder / "a", "µs")
    (folder / "plain").write_text("")
    assert contents(folder) == {"a": "µs", "plain": ""}
    assert (folder / "a").stat().st_mode == (folder / "plain").stat().st_mode


def test_an_existing_file_is_kept_and_its_partner_is_not_left(folder):
    (folder / "b").write_text("mine")
    with pytest.raises(InputError, match="b: it exists already"):
        write_all_new({folder / "a": "1", folder / "b": "2"})
    assert contents(folder) == {"b": "mine"}


@pytest.mark.parametrize("attempt", [check_can_write, lambda path: write_new(path, "text")])
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent/a", "there is no folder"),
        ("file/a", "Not a directory"),
        ("dangling", "exists already"),
        ("x" * 300, "File name too long"),
    ],
)
def test_refusals_name_the_cause(folder, attempt, name, cause):
    (folder / "file").touch()
    (folder / "dangling").symlink_to("nowhere")
    with pytest.raises(InputError, match=cause):
        attempt(folder / name)
    assert sorted(path.name for path in folder.iterdir()) == ["dangling", "file"]


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write in any folder")
def test_an_unwritable_folder(tmp_path):
    tmp_path.chmod(0o500)
    with pytest.raises(InputError, match="Permission denied"):
        check_can_write(tmp_path / "a")


def test_a_write_that_stops_half_way_leaves_nothing(folder):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(InputError, match="b: File too large"):
            write_all_new({folder / "a": "small", folder / "b": "x" * 100_000})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert contents(folder) == {}


def test_a_disk_found_full_at_the_end_leaves_nothing(folder, monkeypatch):
    monkeypatch.setattr(os, "fsync", failing(errno.ENOSPC))
    with pytest.raises(InputError, match="No space left on device"):
        write_new(folder / "a", "text")
    assert contents(folder) == {}


def test_a_file_is_replaced_whole_or_kept(tmp_path, monkeypatch):
    path = tmp_path / "new" / "a"
    replace_file(path, b"1")
    replace_file(path, b"2")
    monkeypatch.setattr(os, "fsync", failing(errno.ENOSPC))
    with pytest.raises(OSError, match="No space left"):
        replace_file(path, b"3")
    assert contents(path.parent) == {"a": "2"}


def test_a_file_is_read_up_to_its_limit_and_an_endless_one_is_refused(tmp_path):
    (tmp_path / "full").write_bytes(b"x" * 2048)
    assert read_within(tmp_path / "full", 2048) == b"x" * 2048
    with pytest.raises(OSError, match="it is over the limit of 2 KiB"):
        read_within(Path("/dev/zero"), 2048)
