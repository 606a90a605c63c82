import time


def frame_when(monitor, condition):
    """The monitor's first frame that meets the condition."""
    deadline = time.monotonic() + 60
    while not condition(frame := monitor.frame()):
        assert time.monotonic() < deadline, frame.status
        time.sleep(0.02)
    return frame


def wait_for(look):
    """The first true value that `look` gives."""
    deadline = time.monotonic() + 60
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found
