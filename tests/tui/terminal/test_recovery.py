"""Keeping recovery snapshots, and telling of them."""

import pytest

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats.opening import read_frames
from onnxtop.tui.state.recovery import KEPT, recovery_folder, recovery_news, save_recovery
from tests.support import frames

FRAME = frames.untraced_frame()


@pytest.fixture
def cut_off(tmp_path):
    def save(minute=0):
        return save_recovery(frames.changed(FRAME, taken_at=1.8e9 + 60 * minute), tmp_path)

    return save


def test_a_snapshot_is_told_of_once_and_stays_where_it_was_said_to_be(cut_off):
    assert recovery_news() is None
    path = cut_off()

    assert recovery_news() == f"A run was cut off. Its recovery snapshot is {path}"
    assert recovery_news() is None
    assert read_frames(path)[0].timing == FRAME.timing


def test_none_is_removed_until_it_has_been_told_of(cut_off):
    paths = [cut_off(minute) for minute in range(KEPT + 3)]

    news = recovery_news()
    assert news == f"{KEPT + 3} runs were cut off. The latest recovery snapshot is {paths[-1]}"
    assert sorted(recovery_folder().glob("*.txt")) == paths

    recovery_news()
    assert sorted(recovery_folder().glob("*.txt")) == paths[3:]
    assert len(list(recovery_folder().iterdir())) == 3 * KEPT


def test_a_renamed_snapshot_is_the_users(cut_off):
    kept = cut_off().rename(recovery_folder() / "before-the-change.txt")
    for minute in range(1, KEPT + 2):
        cut_off(minute)
        assert "A run was" in recovery_news()

    assert kept.exists()


def test_a_state_folder_that_cannot_be_used_does_not_cost_the_snapshot(cut_off, tmp_path):
    recovery_folder().parent.mkdir(parents=True)
    recovery_folder().touch()

    assert cut_off().parent == tmp_path
    assert recovery_news() is None
    with pytest.raises(InputError, match="not a folder"):
        save_recovery(FRAME, recovery_folder())
