from fractions import Fraction

import numpy as np
import pytest

from analyses.evidence import Record, Table
from analyses.outward import bound_text, interval_text
from reports.content.result import show_result
from reports.content.surroundings import Surroundings
from workbench.cli.output import print_record


def read(text):
    return Fraction(text.removesuffix("%")) / (100 if text.endswith("%") else 1)


@pytest.mark.parametrize("spec", [".2g", ".4g", ".8g", ".4f", ".1%"])
def test_the_printed_ends_enclose_the_value_and_one_is_the_nearest(spec):
    rng = np.random.default_rng(0)
    for value in rng.normal(size=500) * 10.0 ** rng.integers(-12, 7, 500):
        low, high = (read(bound_text(value, spec, side)) for side in ("lower", "upper"))
        assert low <= Fraction(value) <= high
        assert read(format(value, spec)) in (low, high)


def test_short_and_endless_values_stay_as_they_are():
    assert interval_text((0.3, 1.1), ".4g") == "[0.3, 1.1]"
    assert interval_text((0.07, 0.29), ".1%") == "[7.0%, 29.0%]"
    assert interval_text((-np.inf, np.inf), ".4g") == "[-inf, inf]"


def test_reports_and_the_terminal_round_guarantees_outward(capsys):
    """To nearest, the interval would seem to meet 0.95 and the radius 0.1."""
    low, high, radius = 0.94999999, 0.97000001, 0.09999999
    record = Record("inconclusive", "none", "", "", values={"share": 0.96, "radius": radius, "mean": radius})
    record.intervals, record.bounds = {"share": (low, high)}, {"radius": "lower"}
    record.tables = [Table("", ["low", "high", "radius", "mean"], [[low, high, 100 * radius, radius]])]
    measures, grid, _ = show_result(record.to_json(), Surroundings()).blocks
    assert [row[1:3] for row in measures.rows] == [("0.96", "[0.9499, 0.9701]"), ("0.0999999", ""), ("0.1", "")]
    assert grid.rows == [("0.9499", "0.9701", "9.99999", "0.1000")]
    print_record(record)
    assert "0.96  [0.949999, 0.970001]\n  radius  0.0999999\n  mean    0.1\n" in capsys.readouterr().out
