"""The messages with which `verify` asks a runner for values, and gets them."""

import msgspec

from onnxtop.profiler.settings import RunSettings


class Evaluate(msgspec.Struct, tag=True):
    """A request for the outputs of one run."""

    settings: RunSettings
    optimise: bool


class Output(msgspec.Struct, tag=True):
    """One output of an `Evaluate`, as the bytes of an .npy file."""

    name: str
    npy: bytes


EvaluationResult = Output
