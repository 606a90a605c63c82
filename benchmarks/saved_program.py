"""The time and memory of reading a MIGraphX program with 2 GB of weights, against one with none."""

import functools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import msgspec

from benchmarks.common import Options, heading, interleaved, ratios, row, spread

_LAYERS = 1000
_WEIGHT_BYTES = 2_000_000
_CODE_BYTES = 20_000
_READ = """
import json, re, sys, time
from pathlib import Path
from onnxtop.profiler.backends.amd.program.file import ProgramFile

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) / 1024

before, began = peak(), time.perf_counter()
ProgramFile(Path(sys.argv[1]))
print(json.dumps([time.perf_counter() - began, peak() - before, peak()]))
"""


def run(options: Options) -> None:
    with tempfile.TemporaryDirectory() as folder:
        bare, whole = Path(folder, "bare.mxr"), Path(folder, "whole.mxr")
        _write(bare, 0)
        _write(whole, _WEIGHT_BYTES)
        contenders = {
            "no weights": functools.partial(_read, bare),
            "2 GB, in the page cache": functools.partial(_read, whole, _cache),
            "2 GB, from the disk": functools.partial(_read, whole, _evict),
        }
        results = interleaved(contenders, options.rounds)
    columns = ("Time, s", "Against no weights", "Memory added, MiB", "Peak of the process, MiB")
    heading(f"{3 * _LAYERS:,} instructions", *columns)
    references = [seconds for seconds, *_ in results["no weights"]]
    for name, runs in results.items():
        times, *memory = zip(*runs, strict=True)
        ratio = spread(ratios(times, references), ".1f")
        row(name, spread(times), ratio, *(spread(each, ".0f") for each in memory))


def _read(path: Path, prepare: Callable[[BinaryIO], None] | None = None) -> list[float]:
    if prepare:
        with path.open("rb") as file:
            prepare(file)
    return json.loads(subprocess.check_output([sys.executable, "-P", "-c", _READ, path]))


def _cache(file: BinaryIO) -> None:
    while file.read(1 << 24):
        pass


def _evict(file: BinaryIO) -> None:
    os.fsync(file.fileno())
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _write(path: Path, weight_bytes: int) -> None:
    """A chain of matrix products, written a node at a time."""
    encode = msgspec.msgpack.encode
    shape = {"type": "half_type", "lens": [1000, 1000], "strides": [1000, 1], "sub_shapes": []}
    kernel = {"code_object": [bytes(_CODE_BYTES)], "symbol_name": "mlir_dot", "output": shape}
    head = encode({"version": 8, "modules": {"main": {"nodes": None}}})
    with path.open("wb") as file:
        file.write(head[:-1] + b"\xdd" + (3 * _LAYERS).to_bytes(4, "big"))  # an array, for the nil
        for first in range(0, 3 * _LAYERS, 3):
            arguments = [f"@{max(index, 0)}" for index in (first - 1, first, first + 1)]
            nodes = (
                ("hip::hip_copy_literal", {"literal": {"data": [bytes(weight_bytes)]}}, []),
                ("hip::allocate", {"shape": shape}, []),
                ("gpu::code_object", kernel | {"expected_inputs": [shape] * 3}, arguments),
            )
            for index, (name, operator, inputs) in enumerate(nodes, first):
                node = {"output": f"@{index}", "name": name, "shape": shape}
                file.write(encode(node | {"operator": operator, "inputs": inputs}))
