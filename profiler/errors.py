"""The errors that reach a user. Each is one clear message, and knows its exit status."""

from typing import ClassVar

EXIT_OK = 0
EXIT_CHECK_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_RUN_FAILED = 3


class OnnxtopError(Exception):
    """Base of every error whose message is written for the user."""

    exit_status: ClassVar[int] = EXIT_RUN_FAILED


class InputError(OnnxtopError):
    """A flag, file or name that the user gave cannot be used."""

    exit_status = EXIT_BAD_INPUT


class RunError(OnnxtopError):
    """The request was sound, but the runtime or the machine could not carry it out."""
