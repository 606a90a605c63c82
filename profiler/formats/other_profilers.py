"""Naming the files of profilers that onnxtop does not read."""

import re

from onnxtop.profiler.errors import InputError

_UNREAD = "which onnxtop does not read"
_TRACE = "a trace, such as --trace writes: open it in Perfetto (ui.perfetto.dev)"
_SIGNS = {
    r'"traceEvents"\s*+:': _TRACE,
    r'"ph"\s*+:\s*+"[BX]"': _TRACE,
    r'"averageMs"\s*+:': f"trtexec's profile (--exportProfile), {_UNREAD}",
    r'"startComputeMs"\s*+:': f"trtexec's timings (--exportTimes), {_UNREAD}",
    r"&&&& \w+ TensorRT\.trtexec": f"trtexec's log, {_UNREAD}",
    r'"rocprofiler-sdk-tool"\s*+:': f"rocprofv3's results, {_UNREAD}",
    r'Kernel_Id"?[,;]"?Kernel_Name': f"rocprofv3's table of kernels, {_UNREAD}",
    r'Calls"?[,;]"?TotalDurationNs': f"rocprof's statistics, {_UNREAD}",
    r"\ANVIDIA Tegra Profiler Report": "a report of Nsight Systems: open it with nsys",
    r"\ANVR\0": "a report of Nsight Compute: open it with ncu",
    r"\ASQLite format 3\0": f"an SQLite database, such as rocprofv3 and nsys write, {_UNREAD}",
}


class OtherFormatError(InputError):
    """A sound file of a known kind, which is not one that holds a report."""


def refuse_if_known(text: str, name: str) -> None:
    """Raise `OtherFormatError` if some text that holds no report is another profiler's."""
    for sign, description in _SIGNS.items():
        if re.search(sign, text):
            raise OtherFormatError(f"{name} is {description}")
