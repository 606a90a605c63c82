import pytest

from onnxtop.profiler.formats import opening
from onnxtop.profiler.formats.opening import read_reports
from onnxtop.profiler.formats.other_profilers import OtherFormatError
from onnxtop.profiler.formats.report.writing import write_report
from onnxtop.profiler.formats.trace import trace_json
from tests.support.frames import gpu_frame

TRTEXEC = "&&&& RUNNING TensorRT.trtexec [TensorRT v100300]\n[I] Throughput: 812.3 qps\n"


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (trace_json(gpu_frame()), "a trace, such as --trace writes: open it in Perfetto"),
        ('{"traceEvents": [{"cat": "Node", "ph": "X"}]}', "a trace"),
        ('[{"name": "fc", "ph": "X", "ts": 0, "dur": 5}]', "a trace"),
        ('[{"count": 9}, {"name": "fc", "averageMs": 1.5}]', "trtexec's profile"),
        ('[{"startEnqMs": 0, "startComputeMs": 1}]', "trtexec's timings"),
        (TRTEXEC, "trtexec's log"),
        ('{"rocprofiler-sdk-tool": []}', "rocprofv3's results"),
        ('"Kind","Dispatch_Id","Kernel_Id","Kernel_Name"\n', "rocprofv3's table"),
        ("Name;Calls;TotalDurationNs\r\ngemm;2;500\r\n", "rocprof's statistics"),
        ("NVIDIA Tegra Profiler Report 2025\n\0\0\1", "a report of Nsight Systems"),
        ("NVR\0\2\0\0\1", "a report of Nsight Compute"),
        ("SQLite format 3\0\x10\0\1", "an SQLite database"),
    ],
    ids=range(12),
)
def test_each_is_named(tmp_path, content, named):
    (tmp_path / "file").write_text(content)
    with pytest.raises(OtherFormatError, match=f"file is {named}"):
        read_reports(tmp_path / "file")


def test_one_that_is_over_the_limit_is_named_by_its_start(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "MAX_TEXT_BYTES", 5000)
    (tmp_path / "file").write_text("NVR\0" + "\1" * 6000)
    with pytest.raises(OtherFormatError, match="Nsight Compute"):
        read_reports(tmp_path / "file")


def test_a_log_that_also_holds_a_report_opens(tmp_path):
    (tmp_path / "file").write_text(TRTEXEC + write_report(gpu_frame()))
    assert read_reports(tmp_path / "file")[0].report.batch_size == 64
