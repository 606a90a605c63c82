"""Finding the cause in an error message of ONNX Runtime."""

import re

_MAX_CAUSE = 400
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : "
    r"|Load model from .*? failed:"
    r"|Exception during initialization: "
    r"|Error in execution: "
    r"| ; GPU=\d+ ; hostname=.*"
    r"|Non-zero status code returned while running \S+ node\. Name:'.*?' Status Message: "
    # Where in its source it was raised: the file and line, then the function and its condition.
    r"|\S+\.(?:cc|cpp|cu|h):\d+ (?:[^\n]*? was false\. |[^\n]*?\)(?: const)?(?:::<lambda\(\)>)?"
    r"(?: \[with .*?\])? (?=[A-Z])|\S+ )"
)


def plain_cause(message: str) -> str:
    """An error of ONNX Runtime on one line, without its codes and its places in the source."""
    cause = " ".join(_NOISE.sub("", message).split()).rstrip(".")
    return cause if len(cause) <= _MAX_CAUSE else f"{cause[:_MAX_CAUSE]}..."
