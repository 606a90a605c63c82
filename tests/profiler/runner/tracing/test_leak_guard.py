from types import SimpleNamespace

import psutil
import pytest

from onnxtop.profiler.protocol.messages import Pace
from onnxtop.profiler.runner.tracing import leak_guard

MB = 10**6


@pytest.fixture
def memory(monkeypatch):
    info = SimpleNamespace(rss=1000 * MB, now=0.0)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda self: info)
    monkeypatch.setattr(leak_guard, "time", SimpleNamespace(monotonic=lambda: info.now))
    return info


def hours_until_worn(guard, memory, leak_bytes):
    while (hours := memory.now / 3600) < 10:
        memory.rss += leak_bytes
        memory.now += 1.4
        if guard.has_leaked_after_burst():
            return round(hours, 1)
    return None


@pytest.mark.parametrize(
    ("leak_bytes", "hours"), [(78_000, 2), (200_000, 2), (39_000, 4), (200, None), (2 * MB, 0.4)]
)
def test_renewal_waits_two_hours_unless_the_leak_runs_away(memory, leak_bytes, hours):
    assert hours_until_worn(leak_guard.LeakGuard(Pace()), memory, leak_bytes) == hours


def test_growth_that_is_forgiven_does_not_count(memory):
    guard = leak_guard.LeakGuard(Pace())
    assert hours_until_worn(guard, memory, 0) is None
    memory.rss, memory.now = 10 * memory.rss, 0
    guard.forgive()
    assert hours_until_worn(guard, memory, 0) is None
