"""The flags of `migraphx-driver perf` that are no run options, so that its commands can be pasted.

Some say what a run option says, or what holds anyway. Each of the rest gets one line of advice.
"""

import argparse
from typing import Any, NoReturn

from onnxtop.profiler.backends.registry import ANY_GPU
from onnxtop.profiler.errors import InputError

_ALWAYS_SO = {
    "--onnx": "does nothing: every model is ONNX",
    "--disable-fast-math": "does nothing: ONNX Runtime always has MIGraphX's fast math off",
}
ADVICE = {
    "--test": "name the model sample:tiny instead",
    "--model": "name the model with no flag: a path, or sample:resnet50",
    "--tf": "convert the model to ONNX first, with tf2onnx",
    "--nhwc --nchw": "leave it out, since it applies only to TensorFlow models",
    "--migraphx --migraphx-json": (
        "name the .onnx file that the program was made from, or list an .mxr with 'onnxtop show'"
    ),
    "--ref": "use --cpu, or 'onnxtop verify' to check the results against the CPU's",
    "--dyn-input-dim": "a run has one shape: give it with --input-dim",
    "--default-dyn-dim": "a run has one shape: give it with --batch or --dim-param",
    "--output-names --trim -t --trim-size -s": (
        "cut the model first, with onnx.utils.extract_model"
    ),
    "--skip-unknown-operators": "every operator must run: load yours with --custom-op-library",
    "--int4-weights": "quantise the model first, with ONNX Runtime's MatMulNBitsQuantizer",
    "--mlir": "set MIGRAPHX_MLIR_USE_SPECIFIC_OPS to choose what is compiled with MLIR",
    "--optimize -O --apply-pass -p --replace-literals --strip-context": (
        "leave it out, since the provider alone decides which passes run"
    ),
    "--debug-symbols": "leave it out, since onnxtop names the nodes wherever it can",
    "--output -o --binary": (
        "leave it out: compiled models are kept anyway, and 'perf --save' saves the report"
    ),
    "--text --brief --graphviz -g --cpp --python --py --netron": (
        "leave it out; 'migraphx-driver compile' prints the program in that form"
    ),
    "--log-level --log-file --log-stdout": (
        "leave it out; notes go to stderr, and 'i' in the live view shows the runtime's log"
    ),
}
"""What to do instead, for each group of flags."""


def add_driver_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("as migraphx-driver spells them").add_argument
    add("--gpu", dest="provider", action=_AskForGpu, nargs=0, help="any GPU, and never the CPU")
    add("--cpu", dest="provider", action="store_const", const="cpu", help="--provider cpu")
    for flag, summary in _ALWAYS_SO.items():
        add(flag, action="store_true", help=summary)
    for flags, advice in ADVICE.items():
        add(*flags.split(), action=_Advise, const=advice, nargs="*", help=argparse.SUPPRESS)


class _AskForGpu(argparse.Action):
    """Rules out the CPU, and keeps any other provider that has been named already."""

    def __call__(self, parser: Any, args: Any, values: Any, flag: str | None = None) -> None:
        if args.provider in (None, "auto", "cpu"):
            args.provider = ANY_GPU


class _Advise(argparse.Action):
    """Refuses a flag, with what to do instead."""

    def __call__(self, parser: Any, args: Any, values: Any, flag: str | None = None) -> NoReturn:
        raise InputError(f"{flag} is for migraphx-driver only: {self.const}")
