"""Which nodes the built-in MIGraphX provider does not support.

It tells only its log, and only in a mode in which it also writes each graph to the current folder,
under the graph's own name.
"""

import contextlib
import os
import re
import tempfile
from collections import Counter
from collections.abc import Callable

from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.protos import all_graphs
from onnxtop.profiler.ort.log import recording_output, verbosely
from onnxtop.profiler.units import counted, tally

_DUMP_VARIABLE = "ORT_MIGRAPHX_DUMP_MODEL_OPS"
_LIST = re.compile(r"= Unsupported nodes =(.*?)\* Unsupported nodes \*", re.DOTALL)
_OPERATOR = re.compile(r"GetCapability\] (\w+)$", re.MULTILINE)
_MOST_TOLERATED = 10


def explain(model: Model, open_session: Callable[[], object]) -> str:
    """Why the provider takes none of a model."""
    operators = _unsupported_operators(model, open_session)
    count = operators.total()
    limit = "takes no part of a graph in which more than ten nodes are unsupported"
    if not count:
        return f"It {limit}, and may drop the parts around even one"
    consequence = limit if count > _MOST_TOLERATED else "drops small parts around such a node"
    return f"It does not support {counted(count, 'node')} ({tally(operators)}), and {consequence}"


def _unsupported_operators(model: Model, open_session: Callable[[], object]) -> Counter[str]:
    if any("/" in graph.name for graph in all_graphs(model.proto.graph)):
        return Counter()  # it would write outside our folder
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        recording_output() as output,
        verbosely(),
    ):
        os.environ[_DUMP_VARIABLE] = "1"
        with contextlib.suppress(Exception):  # the refusal matters more than its detail
            open_session()
        del os.environ[_DUMP_VARIABLE]
        lists = _LIST.findall(output())
    # The main graph's comes after those of branches and loops.
    return Counter(_OPERATOR.findall(lists[-1]) if lists else ())
