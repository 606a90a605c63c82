import pytest

from onnxtop.profiler.backends.amd.sensors.amdsmi import EnergyCheck


@pytest.mark.parametrize(
    ("polls", "verdicts"),
    [
        ([(100, 0, 500), (350, 0.5, 500), (600, 1, 500)], [True, True, True]),
        ([(100, 0, 90), (145, 0.5, 700)], [True, True]),  # the load has only just begun
        ([(100, 0, 500), (100, 0.01, 500), (350, 0.5, 500)], [True, True, True]),  # a cached table
        ([(100, 0, None), (350, 0.5, None)], [True, True]),
        ([(0.9, 0, 40), (1.0, 0.5, 40), (21, 1, 40)], [True, False, False]),
        ([(100, 0, 500), (50, 0.5, 500)], [True, False]),
        ([(100, 0, 500), (1e6, 0.5, 500)], [True, False]),
    ],
)
def test_a_counter_is_trusted_until_it_contradicts_the_power(polls, verdicts):
    check = EnergyCheck()
    assert [check.passes(*poll) for poll in polls] == verdicts
