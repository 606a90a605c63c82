"""The CPU time to regroup and draw a table of 10,000 nodes that have kernels, as on a GPU."""

import functools
import gc
import statistics
import time

from benchmarks.common import Options, heading, interleaved, ratios, row, spread
from onnxtop.profiler.frame import Frame, Instruction, Kernel, Node, Profile
from onnxtop.tui.panes.kernels.table import KernelTable
from onnxtop.tui.state.rows import GROUPINGS, Grouping, Query
from onnxtop.tui.state.session import SavedSession

_NODES = 10_000
_TRACED_RUNS = 24
_SIZE = (160, 40)


def run(options: Options) -> None:
    frame, baseline = _frame(), _frame()
    gc.freeze()
    contenders = {
        f"by {grouping}{', pinned' * bool(pinned)}": functools.partial(_ms, grouping, frame, pinned)
        for pinned in (None, baseline)
        for grouping in GROUPINGS
    }
    results = interleaved(contenders, options.rounds)
    heading("Grouping", "CPU time, ms", "Against by node")
    for name, times in results.items():
        ratio = statistics.median(ratios(times, results["by node"]))
        row(name, spread(times, ".0f"), f"{ratio:.1f}x")


def _ms(grouping: Grouping, frame: Frame, baseline: Frame | None) -> float:
    """One press of `g`, in a new session: neither this burst nor the baseline has that grouping."""
    table = KernelTable(SavedSession([frame], baseline), moved=lambda: None)
    table.view = Query(GROUPINGS[GROUPINGS.index(grouping) - 1])
    table.draw(*_SIZE)
    began = time.process_time()
    table.view = Query(grouping)
    table.draw(*_SIZE)
    return (time.process_time() - began) * 1000


def _frame() -> Frame:
    """Layers of 100 nodes in 20 modules, with 10 operators and 40 kernels."""
    instructions = []
    for index in range(_NODES):
        operator, module = f"Op{index % 10}", f"/model/layers.{index // 100}/part{index % 20}"
        name, symbol = f"{module}/{operator}_{index}", f"kernel{index % 40}"
        samples = tuple(0.01 + run * 1e-6 for run in range(_TRACED_RUNS))
        kernel = Kernel(f"void {symbol}<float>()", symbol, "kernel", 1, 0.01, samples, "cuDNN")
        node = Node(name, operator, module=module, flops=1e6, bytes_moved=4096, compute_type="f32")
        instructions.append(Instruction(name, operator, 0.01, 1, samples, node, (kernel,)))
    return Frame(profile=Profile("device", tuple(instructions), _NODES * 0.01, bursts=1))
