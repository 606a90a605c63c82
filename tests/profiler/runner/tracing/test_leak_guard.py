from types import SimpleNamespace

import psutil
import pytest

from onnxtop.profiler.runner.tracing.leak_guard import LeakGuard

MB = 10**6


@pytest.fixture
def memory(monkeypatch):
    info = SimpleNamespace(rss=1000 * MB)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda self: info)
    return info


def bursts_until_worn(guard, memory, leak_bytes):
    for burst in range(1, 10_000):
        memory.rss += leak_bytes
        if guard.has_leaked_after_burst():
            return burst
    return None


@pytest.mark.parametrize(
    ("start_up_s", "leak_bytes", "bursts"), [(2, 78_000, 524), (60, 78_000, 6000), (2, 200, None)]
)
def test_renewal_waits_for_4_percent_and_until_it_is_cheap(memory, start_up_s, leak_bytes, bursts):
    assert bursts_until_worn(LeakGuard(start_up_s), memory, leak_bytes) == bursts


def test_growth_that_is_forgiven_does_not_count(memory):
    guard = LeakGuard(0)
    assert bursts_until_worn(guard, memory, 0) is None
    memory.rss *= 2
    guard.forgive()
    assert bursts_until_worn(guard, memory, 0) is None
