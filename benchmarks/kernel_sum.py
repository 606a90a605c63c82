"""Our sum of kernel times against Nsight Compute's, for ResNet-50 at batch 64."""

import csv
import shutil
import statistics
import subprocess

from benchmarks import bare_loop
from benchmarks.common import Options, heading, interleaved, parse_case, ratios, row, spread
from onnxtop.profiler.monitor.measure import measure

_CASE = parse_case("sample:resnet50@64")
_METRIC = "gpu__time_duration.sum"
_NCU = (
    f"ncu --cache-control none --clock-control none --profile-from-start off --metrics {_METRIC} "
    "--csv --print-units base"
).split()


def run(options: Options) -> None:
    if not (options.on_gpu and shutil.which("ncu")):
        print("Skipped: this needs an NVIDIA GPU and ncu.")
        return
    results = interleaved({"ours": _ours, "ncu": _nsight}, options.rounds)
    (ours_ms, our_counts), (ncu_ms, ncu_counts) = (zip(*r, strict=True) for r in results.values())
    heading("onnxtop", "Nsight Compute", "onnxtop / Nsight Compute")
    row(
        f"{statistics.median(ours_ms):.2f} ms in {statistics.median(our_counts):.0f} kernels",
        f"{statistics.median(ncu_ms):.2f} ms in {statistics.median(ncu_counts):.0f} kernels",
        spread(ratios(ours_ms, ncu_ms)),
    )


def _ours() -> tuple[float, float]:
    profile = measure(_CASE, duration=1).profile
    assert profile
    kernels = [kernel for each in profile.instructions for kernel in each.kernels]
    return profile.kernel_ms, sum(kernel.calls for kernel in kernels if kernel.kind == "kernel")


def _nsight() -> tuple[float, float]:
    command = [*_NCU, *bare_loop.command(_CASE, 0, "--mark-one-run")]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
    rows = [cells for cells in csv.reader(output.splitlines()) if _METRIC in cells]
    if not rows:
        raise SystemExit(f"ncu measured nothing:\n{output}")
    return sum(float(cells[-1].replace(",", "")) for cells in rows) / 1e6, len(rows)
