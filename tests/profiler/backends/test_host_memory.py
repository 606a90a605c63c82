import pytest

from onnxtop.profiler.backends.cpu.memory import free_bytes


@pytest.mark.parametrize(
    ("line", "folder", "files"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/job/step",
            "memory/job",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_a_limit_above_the_process_counts_and_cached_files_do_not(tmp_path, line, folder, files):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"1:cpu:/\n{line}\n")
    group = tmp_path / "sys/fs/cgroup" / folder
    group.mkdir(parents=True)
    limit, use, cached = files
    (group / use).write_text("700\n")
    (group / "memory.stat").write_text(f"anon 500\n{cached} 200\n")
    (group / limit).write_text("1000\n")
    assert free_bytes(tmp_path) == 500
    (group / limit).write_text("max\n")
    assert free_bytes(tmp_path) > 10**6
