"""What the kernel's scheduler knows of a runner: whether it moves at all, and what it waits for."""

import contextlib
import operator
import os
import time
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import psutil

from onnxtop.profiler.frame import CpuUse

_PROC, _CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")
_THROTTLED_UNITS_S = {"throttled_usec": 1e-6, "throttled_time": 1e-9}  # version 2, version 1
_STOPPED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
_SHORTEST_S = 0.4  # CPU times move in steps of 10 ms


@dataclass(frozen=True)
class CpuTime:
    """What happened in a stretch of wall time. The other times are summed over cores."""

    wall_s: float = 0.0
    ran_s: float = 0.0
    waited_s: float = 0.0
    """The runner's threads were ready, and had no core."""
    others_s: float = 0.0
    """Processes that are not onnxtop's ran on the cores that the runner may use."""
    throttled_s: float = 0.0

    def __add__(self, other: "CpuTime") -> "CpuTime":
        return CpuTime(*map(operator.add, astuple(self), astuple(other)))

    def __sub__(self, other: "CpuTime") -> "CpuTime":
        return CpuTime(*map(operator.sub, astuple(self), astuple(other)))

    def use(self) -> CpuUse | None:
        """Blame the waiting on a quota, then on others, each for no more than it can explain.

        The rest is the runner's threads waiting for one another.
        """
        if self.wall_s < _SHORTEST_S or not self.ran_s:
            return None
        throttled_s = min(self.waited_s, self.throttled_s)
        taken_s = min(self.waited_s - throttled_s, max(0.0, self.others_s))
        wanted_s = self.ran_s + throttled_s + taken_s
        return CpuUse(self.ran_s / self.wall_s, taken_s / wanted_s, throttled_s / wanted_s)


class CpuMeter:
    """Measures a runner's `CpuTime`, from the first call of `take`."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._waits_ns: dict[str, int] = {}
        self._totals: CpuTime | None = None

    def take(self, period_s: float = 0.0) -> CpuTime:
        """All since the last time. Nothing within `period_s` of that, or where it is not told."""
        earlier = self._totals
        if earlier and time.monotonic() < earlier.wall_s + period_s:
            return CpuTime()
        try:
            totals, waits_ns = self._read_totals(), _waits_ns(self._pid)
        except (OSError, psutil.Error):
            return CpuTime()
        # By thread, since one that ends takes its count with it.
        waited_ns = sum(max(0, ns - self._waits_ns.get(name, 0)) for name, ns in waits_ns.items())
        self._totals, self._waits_ns = totals, waits_ns
        if not (earlier and waits_ns):
            return CpuTime()
        return replace(totals - earlier, waited_s=waited_ns / 1e9)

    def _read_totals(self) -> CpuTime:
        ran_s = sum(psutil.Process(self._pid).cpu_times()[:2])
        others_s = _busy_s(_cores_of(self._pid)) - ran_s - time.process_time()
        return CpuTime(time.monotonic(), ran_s, 0.0, others_s, _throttled_s(self._pid))


class Pulse:
    """Tells a runner that works in silence, as in a long compile, from one that does not run."""

    def __init__(self, pid: int) -> None:
        self.still_s = 0.0
        """For how long neither it nor a process that it started has had a core."""
        self._pid = pid
        self._latest: dict[int, object] = {}

    def check(self, seconds: float) -> None:
        """Look again, that long after the last time."""
        try:
            runner = psutil.Process(self._pid)
            has_moved = self._has_run(runner) or any(map(self._has_run, runner.children(True)))
        except psutil.Error:  # a child has just ended, or the runner has and its pipe will say so
            has_moved = True
        self.still_s = 0.0 if has_moved else self.still_s + seconds

    def is_stopped(self) -> bool:
        """Whether a signal or a debugger has stopped it."""
        with contextlib.suppress(psutil.Error):
            return psutil.Process(self._pid).status() in _STOPPED
        return False

    def _has_run(self, process: psutil.Process) -> bool:
        earlier = self._latest.get(process.pid)
        self._latest[process.pid] = (process.cpu_times(), _thread_statistics(process.pid))
        return self._latest[process.pid] != earlier


def _thread_statistics(pid: int) -> dict[str, list[str]]:
    """For each thread: nanoseconds on a core, nanoseconds waiting for one, and turns on one."""
    statistics = {}
    for path in (_PROC / str(pid)).glob("task/*/schedstat"):
        with contextlib.suppress(OSError):  # it has ended
            statistics[path.parent.name] = path.read_text().split()
    return statistics


def _waits_ns(pid: int) -> dict[str, int]:
    return {thread: int(counts[1]) for thread, counts in _thread_statistics(pid).items()}


def _cores_of(pid: int) -> set[int]:
    """Those of all its threads: ONNX Runtime pins its own, even outside what `taskset` gave it."""
    cores: set[int] = set()
    for thread in (_PROC / str(pid) / "task").iterdir():
        with contextlib.suppress(ProcessLookupError):  # it has ended
            cores |= os.sched_getaffinity(int(thread.name))
    return cores


def _busy_s(cores: set[int]) -> float:
    """The time that all processes have had on these cores, in user mode and in the kernel."""
    names = {f"cpu{core}" for core in cores}
    rows = (line.split(maxsplit=4) for line in (_PROC / "stat").read_text().splitlines())
    ticks = sum(int(count) for name, *counts in rows if name in names for count in counts[:3])
    return ticks / os.sysconf("SC_CLK_TCK")


def _throttled_s(pid: int) -> float:
    """The time that quotas have withheld from the process's control group, or one above it."""
    total_s = 0.0
    for line in os.fsdecode((_PROC / str(pid) / "cgroup").read_bytes()).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with contextlib.suppress(OSError):  # a container sees only some of them
                words = (_CGROUPS / controllers / folder / "cpu.stat").read_text().split()
                counts = zip(words[::2], words[1::2], strict=True)
                total_s += sum(int(n) * _THROTTLED_UNITS_S.get(key, 0) for key, n in counts)
    return total_s
