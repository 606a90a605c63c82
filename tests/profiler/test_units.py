import pytest

from onnxtop.profiler import units


@pytest.mark.parametrize(
    ("write", "value", "text"),
    [
        (units.duration, 0, "0 ms"),
        (units.duration, 0.00123, "1.23 µs"),
        (units.duration, -0.82, "-820 µs"),
        (units.duration, 0.99996, "1.000 ms"),
        (units.duration, 11.07, "11.07 ms"),
        (units.duration, 999.96, "1.000 s"),
        (units.duration, 30_000, "30.00 s"),
        (units.size, 512, "512 B"),
        (units.size, 1023 * 1024, "0.999 MiB"),
        (units.size, 192 * 2**30, "192 GiB"),
        (units.energy, 0.0984, "98.4 mJ"),
        (units.energy, 0.99996, "1.00 J"),
        (units.percent, 0, "0%"),
        (units.percent, 0.0001, "<0.1%"),
        (units.percent, 0.019, "1.9%"),
        (units.percent, 0.703, "70%"),
        (units.percent, 0.99999, "99.9%"),
        (units.percent, 1, "100%"),
        (units.change, 0.002, "+0.2%"),
        (units.change, -0.0001, "0.0%"),
        (units.rate, 1_234_567.8, "1,234,568"),
        (units.rate, 23.3249, "23.32"),
        (units.rate, 1 / 30, "0.03333"),
    ],
)
def test_figures(write, value, text):
    assert write(value) == text


def test_counts():
    counts = [units.counted(count, "copy", "copies") for count in (1, 1.5, 1200.0)]
    assert counts == ["1 copy", "1.5 copies", "1,200 copies"]
