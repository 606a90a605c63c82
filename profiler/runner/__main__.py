"""The runner's entry point: it serves one request, and reports however that ends."""

import contextlib
import os
import sys

from onnxtop.profiler.backends.install import install_command, provider_to_install
from onnxtop.profiler.errors import EXIT_RUN_FAILED, OnnxtopError
from onnxtop.profiler.frame import Failure
from onnxtop.profiler.ort.runtime import RuntimeMissingError
from onnxtop.profiler.protocol import failures
from onnxtop.profiler.protocol.channel import Inbox, Outbox
from onnxtop.profiler.protocol.messages import (
    Failed,
    Finished,
    GaveUp,
    Measure,
    Message,
    ProbeProviders,
    Request,
)
from onnxtop.profiler.protocol.verdicts import Verify
from onnxtop.profiler.runner.session.giving_up import GivenUpError


def main() -> None:
    descriptor = int(sys.argv[1])
    os.set_inheritable(descriptor, False)  # or a compiler's child process would hide our death
    inbox: Inbox[Request] = Inbox(sys.stdin.fileno(), Request)
    outbox = Outbox(descriptor)
    last_message = _serve(inbox, outbox)
    with contextlib.suppress(BrokenPipeError):  # the front process has gone
        outbox.send(last_message)
        outbox.drain()
    os._exit(0)  # exit handlers of GPU libraries crash or hang, and have nothing of ours to save


def _serve(inbox: Inbox[Request], outbox: Outbox) -> Message:
    """Do what is asked, and return the last message."""
    try:
        while not (requests := inbox.receive(None)):
            pass
        _dispatch(requests[0], inbox, outbox)
    except GivenUpError as error:
        return GaveUp(error.name, str(error))
    except RuntimeMissingError as error:
        cure = install_command(provider_to_install())
        return Failed(Failure(f"{error}. Install it with: {cure}", error.exit_status))
    except OnnxtopError as error:
        return Failed(Failure(str(error), error.exit_status))
    except MemoryError:
        return Failed(Failure("out of memory: try a smaller --batch", EXIT_RUN_FAILED))
    except OSError as error:
        return Failed(failures.unexplained(f"failed: {error}"))
    except Exception as error:
        failure, traceback = failures.internal(error)
        with contextlib.suppress(OSError):  # a log that nobody reads fills up
            print(*traceback, sep="\n", file=sys.stderr)
        return Failed(failure)
    return Finished()


def _dispatch(request: Request, inbox: Inbox[Request], outbox: Outbox) -> None:
    # Imported here so that a broken installation is reported like any other failure.
    from onnxtop.profiler.runner.loop import measure
    from onnxtop.profiler.runner.session.provider_selection import probe_providers
    from onnxtop.profiler.runner.verifying.verification import verify

    match request:
        case Measure():
            measure(request, inbox, outbox)
        case Verify():
            verify(request, outbox)
        case ProbeProviders():
            outbox.send(probe_providers())


if __name__ == "__main__":
    main()
