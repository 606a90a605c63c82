"""A program for `onnxtop run` to watch. It prints its figures on one line.

python watched_loop.py MODEL PROVIDER ROWS (fit | cost | rate | threads) SECONDS
"""

import itertools
import statistics
import sys
import threading
import time
from collections.abc import Callable

import numpy as np
import onnxruntime
import psutil

_BLOCK = 200
_FITTING_TURNS = 8
_START_UP_S = 1  # for onnxtop to read the model and its profile


def ones(session: onnxruntime.InferenceSession, rows: int) -> dict[str, np.ndarray]:
    return {x.name: np.ones((rows, *x.shape[1:]), np.float32) for x in session.get_inputs()}


def main() -> None:
    model, provider, rows, job, seconds = sys.argv[1:]
    getattr(onnxruntime, "preload_dlls", int)()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=[provider])
    feed = ones(session, int(rows))
    run = onnxruntime.InferenceSession.run

    # The hook's cost is CPU time. A busy host adds waits to the wall time that dwarf it.
    clock = time.thread_time if job == "cost" else time.perf_counter

    def block_s(call: Callable[..., object] = run) -> float:
        began = clock()
        for _ in range(_BLOCK):
            call(session, None, feed)
        return clock() - began

    block_s()
    if job == "fit":  # the rows at which a call takes a millisecond
        fitted = int(rows)
        for _ in range(_FITTING_TURNS):
            fitted = max(1, round(fitted * _BLOCK / 1000 / block_s()))
            feed = ones(session, fitted)
            block_s()
        print(fitted)
        return
    time.sleep(_START_UP_S)
    deadline = time.monotonic() + float(seconds)
    turns = itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count())
    if job == "cost":  # microseconds a call, from blocks with and without the hook in turn
        pairs_s = [(block_s(), block_s(run.__wrapped__)) for _ in turns]
        added_s = statistics.median(hooked - bare for hooked, bare in pairs_s)
        bare_s = statistics.median(bare for _, bare in pairs_s)
        print(added_s / _BLOCK * 1e6, bare_s / _BLOCK * 1e6)
    elif job == "rate":  # and the cores that its parent, which may be onnxtop, uses meanwhile
        parent = psutil.Process().parent()
        parent.cpu_percent()
        print(_BLOCK / statistics.fmean(block_s() for _ in turns), parent.cpu_percent() / 100)
    else:  # what the process grows by, once its threads have their memory
        threads = [threading.Thread(target=lambda: [block_s() for _ in turns]) for _ in range(4)]
        for thread in threads:
            thread.start()
        time.sleep(1)
        before = psutil.Process().memory_info().rss
        for thread in threads:
            thread.join()
        print(psutil.Process().memory_info().rss - before)


main()
