"""Our offsets and constants, against the headers in NVIDIA's own wheels."""

import re
import struct

import pytest

from onnxtop.profiler import activity
from onnxtop.profiler.backends.nvidia import cupti
from tests.support import wheels
from tests.support.compiling import check_facts

pytestmark = pytest.mark.nvidia

KERNEL_FIELDS = "start end streamId gridX gridY gridZ blockX blockY blockZ correlationId name"
DIRECTIONS = {
    activity.HOST_TO_DEVICE: "HTOD",
    activity.DEVICE_TO_HOST: "DTOH",
    activity.DEVICE_TO_DEVICE: "DTOD",
}


def fields_agree(record, c_type, names):
    """The offset and size of each value that `record` unpacks. A name of `-` is not used."""
    layout, places = "", []
    for count, code in re.findall(r"(\d*)(\D)", record.format):
        for _ in range(int(count or 1)):
            layout += code
            size = struct.calcsize(code)
            places += [] if code == "x" else [(struct.calcsize(layout) - size, size)]
    for name, (offset, size) in zip(names.split(), places, strict=True):
        if name != "-":
            yield f"offsetof({c_type}, {name}) == {offset}"
            yield f"sizeof((({c_type} *)0)->{name}) == {size}"


def latest(kind, flags):
    """The version of a record that this CUPTI writes."""
    header = (flags[1] / "cupti_activity.h").read_text()
    versions = re.findall(rf"}} CUpti_Activity{kind}(\d+);", header)
    return f"CUpti_Activity{kind}{max(map(int, versions))}"


@pytest.mark.parametrize("requirements", wheels.CUPTIS, ids=lambda each: each[0])
def test_cupti(tmp_path, requirements):
    flags = wheels.nvidia_headers(*requirements)
    kinds = {name: value for name, value in vars(cupti).items() if name.startswith("KIND_")}
    facts = [
        *fields_agree(cupti.KIND, "CUpti_Activity", "kind"),
        *fields_agree(cupti.KERNEL_RECORD, latest("Kernel", flags), KERNEL_FIELDS),
        *fields_agree(
            cupti.COPY_RECORD, latest("Memcpy", flags), "copyKind start end streamId correlationId"
        ),
        *fields_agree(
            cupti.COPY_RECORD, latest("Memset", flags), "- start end streamId correlationId"
        ),
        *fields_agree(cupti.CALL_RECORD, "CUpti_ActivityAPI", "start correlationId"),
        *(f"CUPTI_ACTIVITY_{name} == {value}" for name, value in kinds.items()),
        *(
            f"CUPTI_ACTIVITY_MEMCPY_KIND_{DIRECTIONS[name]} == {value}"
            for value, name in cupti.COPY_NAMES.items()
        ),
        f"CUPTI_ACTIVITY_FLAG_FLUSH_FORCED == {cupti.FLUSH_FORCED}",
    ]
    assert len(kinds) == 5
    check_facts(tmp_path, "cupti_activity.h", facts, *flags)


def test_a_wrong_layout_is_caught(tmp_path):
    flags = wheels.nvidia_headers(*wheels.CUPTIS[-1])
    facts = fields_agree(cupti.KERNEL_RECORD, "CUpti_ActivityKernel", KERNEL_FIELDS)
    with pytest.raises(AssertionError, match="static assertion failed"):
        check_facts(tmp_path, "cupti_activity.h", facts, *flags)
