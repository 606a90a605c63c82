"""What the benchmarks share: the cases, the interleaving and the tables."""

import os
import statistics
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from onnxtop.profiler.monitor.jobs import probe
from onnxtop.profiler.settings import RunSettings

ONNXTOP = [sys.executable, "-P", "-m", "onnxtop.tui"]

_T = TypeVar("_T")


@dataclass(frozen=True)
class Options:
    cases: Sequence[RunSettings]
    rounds: int
    seconds: float
    on_gpu: bool


def parse_case(word: str) -> RunSettings:
    model, _, batch = word.rpartition("@")
    return RunSettings(model=model, batch=int(batch))


def default_cases(on_gpu: bool) -> list[RunSettings]:
    large = ["sample:resnet50@64", "sample:bert-base@32"] if on_gpu else []
    return list(map(parse_case, ["sample:resnet50@1", "sample:bert-base@1", *large]))


def case_name(case: RunSettings) -> str:
    return f"{case.model.rpartition('/')[2]}, batch {case.batch}"


def describe_machine() -> tuple[str, bool]:
    """A line that names the hardware, and whether runs will be on a GPU."""
    found = probe()
    provider = next(provider for provider in found.providers if provider.devices)
    cores = len(os.sched_getaffinity(0))
    line = f"{provider.devices[0].name}, {cores} cores, ONNX Runtime {found.runtime_version}"
    return line, provider.name != "cpu"


def interleaved(contenders: Mapping[str, Callable[[], _T]], rounds: int) -> dict[str, list[_T]]:
    """Each one's results. The order rotates, so that drift favours none."""
    results: dict[str, list[_T]] = {name: [] for name in contenders}
    names = list(contenders)
    for turn in range(rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            results[name].append(contenders[name]())
    return results


def ratios(values: Iterable[float], references: Iterable[float]) -> list[float]:
    return [value / reference for value, reference in zip(values, references, strict=True)]


def spread(values: Sequence[float], form: str = ".3f") -> str:
    """The median, and the range."""
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def heading(*columns: str) -> None:
    row(*columns)
    print("|" + "---|" * len(columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
