"""The keys, and what each figure means."""

from collections.abc import Iterable, Iterator

from onnxtop.tui import keys
from onnxtop.tui.panes.scrolling import Document
from onnxtop.tui.render.drawing import WIDEST_TEXT, Line, fit, hanging, section

_KEYS = {
    "Pages": [*keys.PAGE_KEYS, keys.BACK],
    "The run": keys.RUN_KEYS,
    "Your own program": keys.PROGRAM_KEYS,
    "The table": [keys.MOVE, *keys.TABLE_KEYS],
    "Findings": keys.FINDING_KEYS,
    "Timeline and roofline": [*keys.TIMELINE_KEYS, *keys.ROOFLINE_KEYS],
    "Anywhere": keys.GENERAL_KEYS,
}
_FIGURES = {
    "How it is measured": {
        "clean": "Runs with no tracer attached. Rate and latency come from these alone.",
        "tracer adds": "With graph capture the tracer stays attached, and slows runs this much.",
        "traced": "Runs in a short burst under a tracer. Kernel times come from these.",
        "host time": "By the clock of the CPU, from the call of a run to its end.",
        "device time": "From the start of a kernel on the GPU to its end. Launching is not in it.",
        "n/a": "Not measured. The reason is beside it, or on the info page.",
    },
    "Rate and run": {
        "Rate": "Inferences a second: the batch size over the time of a run.",
        "its graph": "The rate in each second. The marks at its side are against the figure above.",
        "Run": "The host time of recent clean runs: a trimmed mean, as in migraphx-driver perf.",
        "p50 p90 p99": "The times that 50%, 90% and 99% of clean runs stay within. p90 "
        "needs 10 runs, and p99 needs 100.",
        "drift": "How much slower the later half of the runs was than the earlier.",
        "steady": "The drift is small. While it is not, the run reads as unsettled.",
        "histogram": "How many of the clean runs took each time, from a sample of them.",
        "kernels": "The time of all kernels in a run. On the CPU, of all nodes.",
        "copies": "The time of copies and fills in a run.",
        "overhead": "A clean run less its kernels and copies: launching, waiting and host work.",
        "traced sum": "Traced times add up to that much more than a clean run; overhead shows 0.",
        "launches": "Kernels, copies and fills in a run.",
        "empty run": "A run that computes nothing, through the same provider.",
    },
    "Generation": {
        "128+64": "The tokens of the prompt, and the new ones, in each sequence of the batch.",
        "tokens/s": "New tokens a second after the first, in the whole batch.",
        "first token": "TTFT: the time of all the phases before decode.",
        "prefill": "The tokens of the prompts over that time.",
        "Each token": "TPOT: the time of a decode step. The percentiles are of these.",
        "depth": "The tokens that are already cached. The plot has the median time at each.",
        "bandwidth": "The weights and cache that a step must read, over its time. The share is of "
        "the fastest pass over the device's memory, which is measured at start-up.",
        "cache": "Its size when fullest, and whether a step writes it in place or copies it.",
        "J/tok": "Energy for one new token, with its share of prefill.",
        "phase": "encode, prefill or decode. The table, timeline and roofline show one at a time.",
        "/onnxtop/": "Nodes that onnxtop adds, to choose the next token on the device.",
    },
    "Load and mixes": {
        "Rate": "Counted: the inferences that were completed in a second.",
        "in flight": "How many requests may run at once.",
        "requests": "Those completed in a second, of those that were offered.",
        "waiting": "The mean time from when a request was due until it started.",
        "running": "The mean time from then to its end. The percentiles are of both together.",
        "backlog": "Requests that are due, and have not started.",
        "p99 plot": "A point for each level of load so far. The present one is filled.",
        "Mean run": "Of all requests, or in a mix of each shape by its share.",
        "steady": "A shape's time alone, after a run of the same shape.",
        "switched": "The same, after a run of another.",
    },
    "Your own program": {
        "Calls/s": "Calls that completed in the last seconds, in all processes.",
        "In run": "The share of the time in which a process that uses the model is inside it.",
        "first call": "It may compile or search for algorithms, so it is in no percentile.",
        "! CPU": "The program asked for another provider, and did not get it.",
    },
    "Device": {
        "Power": "The latest reading, and the cap that the GPU is held to.",
        "J/inf": "Energy for one inference, from the energy counter or else from mean power.",
        "Busy, Cores": "The share of time in which the device had work, from any process. On the "
        "CPU, a pillar is a core, or a few where there is no room.",
        "Ours": "The cores that the runner keeps busy, against all of the host's.",
        "SM": "The share of the compute units with work, which may be waiting for memory.",
        "TC": "The share of the time in which the tensor cores work.",
        "BW": "The share of the memory's bandwidth in use; on AMD, of its controller's time.",
        "VRAM, RAM": "Memory in use by all processes, and the total.",
        "this run": "Memory that the runner holds, workspace included, without the tracer's.",
        "Clock, Temp": "The clock of the compute units, and the temperature of the GPU.",
        "throttled": "The GPU is holding its clock down, for the cause that is named.",
    },
    "Table": {
        "by role": "An operator in the same module of every layer. A * stands for the layer.",
        "Calls": "How often the row's nodes or kernels execute in a run.",
        "Time": "Their time in one run, over all calls.",
        "Share": "Their part of the time of all rows. Bars are drawn against the slowest row.",
        "Trend": "The time in each recent traced run. One step is 10%.",
        "vs pinned": "The change from the baseline, or new, or gone. From 3%, ✓ marks a gain "
        "and ✗ a loss.",
        "TFLOP/s": "Arithmetic counted from the shapes, over the time.",
        "GB/s": "Bytes that the inputs and outputs hold, over the time. Caches can raise it.",
        "Type": "The type of the arithmetic, or mix for several.",
        "Library": "Where the kernels come from, by their names. A + stands for lesser others.",
        "on CPU": "Nodes that the GPU provider left to the CPU. Their host time is measured once "
        "at start-up, and is in no total.",
        "traced ago": "The age of the kernel times.",
        "traced runs": "How many runs the times rest on. The slowest of two or more is left out.",
        "cost": "The share of wall time that bursts take from the model.",
    },
    "Timeline and roofline": {
        "lanes": "A column is as tall as the share of its time that was spent in that lane.",
        "idle": "Time of the traced run with nothing executing. Tracing itself adds some.",
        "Idle before": "The gap between a kernel and the end of the work before it.",
        "FLOP/B": "Arithmetic for each byte moved. Where it is low, memory is the limit.",
        "ceilings": "The best TFLOP/s and GB/s that this device was measured to reach.",
        "Of its roof": "Achieved TFLOP/s over what the lower ceiling allows, and which that is.",
    },
    "Other pages": {
        "At stake": "The most that curing a finding could save: the time of the work it names.",
        "Precision": "The share of the time, and of the counted arithmetic, in each type.",
        "Activations": "Tensors from the node that makes each to the last that reads it.",
        "Room": "What this run needs, scaled to the memory that was free after loading.",
        "TF32": "fp32 convolutions and matrix products are computed with fewer bits.",
        "grid, block": "A launch's size: blocks in the grid, and threads in a block.",
        "History": "A column is the mean of its time. least and most are of single seconds.",
        "Procs": "Processes with memory on that GPU.",
        "hidden": "A GPU that this run's provider does not see.",
    },
}


class HelpPage(Document):
    def heading(self) -> Line:
        return [("Help", "text bold"), (" · the keys, then the figures", "muted")]

    def body(self, width: int) -> list[Line]:
        lines: list[Line] = []
        for heading, bindings in _KEYS.items():
            entries = ((each.key_display or each.key, each.tooltip) for each in bindings)
            lines += _entries(heading, entries, 7, width)
        for heading, figures in _FIGURES.items():
            lines += _entries(heading, figures.items(), 13, width)
        return lines[1:]


def _entries(
    heading: str, entries: Iterable[tuple[str, str]], indent: int, width: int
) -> Iterator[Line]:
    yield from section(heading, width)
    for term, meaning in entries:
        yield from hanging((fit(term, indent), "accent bold"), meaning, min(width, WIDEST_TEXT))
