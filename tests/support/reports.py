"""Reports in the driver's dialects, written for these tests. Their figures are made up."""

from onnxtop.profiler.formats.report.parsing import parse_reports

INSTRUCTIONS = """\
@0 = check_context::migraphx::gpu::context -> float_type, {}, {}: 9.5e-05ms, 1%
main:#output_0 = @param:main:#output_0 -> half_type, {16, 10}, {10, 1}: 0.000305ms, 1%
x = @param:x -> half_type, {16, 8, 14, 14}, {1568, 196, 14, 1}: 0.0002ms, 1%
@3 = gpu::convolution[padding={1, 1, 1, 1},stride={1, 1},group=1](x) -> \
half_type, {16, 8, 14, 14}, {1568, 196, 14, 1}: 1.81234ms, 73%
@4 = gpu::code_object[code_object=4096,symbol_name=mlir_dot_add,global=512,local=256,]\
(@3,main:#output_0) -> half_type, {16, 10}, {10, 1}: 0.68706ms, 28%
"""
SUMMARY = """\
Summary:
gpu::convolution: 1.81234ms / 1 = 1.81234ms, 73%
gpu::code_object::mlir_dot_add: 0.68706ms / 1 = 0.68706ms, 28%
@param: 0.000505ms / 2 = 0.0002525ms, 1%
check_context::migraphx::gpu::context: 9.5e-05ms / 1 = 9.5e-05ms, 1%
"""
DETAILED_SUMMARY = """\
Summary:
gpu::convolution<half_type(16x8x14x14, 8x8x3x3, 16x8x14x14)>: 1.81234ms / 12 = 0.151028ms, 73%
gpu::code_object::mlir_dot_add<half_type(16x10:0x1, 16x1568)>: 0.68706ms / 1 = 0.68706ms, 28%
@param<half_type()>: 0.000505ms / 2 = 0.0002525ms, 1%
"""
FOOTER = """\
Batch size: 16
Rate: 6820.61 inferences/sec
Total time: 2.34583ms (Min: 2.301ms, Max: 13.7384ms, Mean: 2.46045ms, Median: 2.34501ms)
Percentiles (90%, 95%, 99%): (2.37391ms, 2.39541ms, 2.62018ms)
Total instructions time: 2.5ms
Overhead time: 0.0542455ms, -0.15417ms
Overhead: 2%, -7%
"""
UNITS_IN_LABELS = """\
Batch size: 16
Rate (inf/sec): 6820.61
Total time (ms): 2.34583 (Min: 2.301, Max: 13.7384, Mean: 2.46045, Median: 2.34501)
Percentiles (90%, 95%, 99%) (ms): (2.37391, 2.39541, 2.62018)
Total instructions time (ms): 2.5
Overhead time (ms): 0.0542455, -0.15417
Overhead: 2%, -7%
"""
CURRENT = f"{INSTRUCTIONS}\n{SUMMARY}\n{FOOTER}"

_UNTIMED = "".join(line.rpartition(": ")[0] + "\n" for line in INSTRUCTIONS.splitlines())
WITH_CHATTER = f"""\
Running [ MIGraphX Version: 2.15.0 ]: migraphx-driver perf net.onnx --batch 16
[2026-01-02 03:04:05]
Reading: net.onnx
Compiling ...
module: "main"
{_UNTIMED}Compilation time: 1234ms
Allocating params ...
Running performance report ...
{CURRENT}MIGRAPHX_DISABLE_MLIR=0\\
[2026-01-02 03:04:09]
[ MIGraphX Version: 2.15.0 ] Complete(3.9s): migraphx-driver perf net.onnx --batch 16
"""


def footer(rate, batch=1):
    total_ms = batch * 1000 / rate
    return f"Batch size: {batch}\nRate: {rate:g} inferences/sec\nTotal time: {total_ms:g}ms\n"


def only_report(text):
    (report,) = parse_reports(text)
    return report
