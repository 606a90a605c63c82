"""A traced call runs alone, and no call waits for good."""

import threading

from onnxtop.profiler.hook import gate as module
from onnxtop.profiler.hook.gate import Gate


def entering(gate):
    thread = threading.Thread(target=gate.enter)
    thread.start()
    return thread


def test_calls_wait_while_it_is_shut(monkeypatch):
    monkeypatch.setattr(module, "PATIENCE_S", 60)
    gate = Gate()
    with gate.shut() as is_alone:
        (call := entering(gate)).join(0.1)
        assert (is_alone, call.is_alive(), gate.inside) == (True, True, [])
    call.join()
    assert (len(gate.inside), gate.was_forced) == (1, False)


def test_neither_side_waits_past_its_patience_but_for_the_bolt(monkeypatch):
    monkeypatch.setattr(module, "PATIENCE_S", 0.01)
    gate = Gate()
    with gate.passing(), gate.shut() as is_alone:
        assert not is_alone
    with gate.shut():
        with gate.bolt:
            (call := entering(gate)).join(0.2)
            assert gate.inside == []
        call.join()
        assert (len(gate.inside), gate.was_forced) == (1, True)
