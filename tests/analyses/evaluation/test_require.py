import math

import pytest

from analyses.evaluation.require import judge
from specs.errors import InputError

VALUES = {"accuracy": 0.9, "pcc": 0.5, "bias": 0.0, "share": 19 / 20, "auc": math.nan}
INTERVALS = {"accuracy": (0.88, 0.92), "pcc": (0.45, 0.55), "bias": (-0.1, 0.1)}


@pytest.mark.parametrize(
    ("require", "outcome"),
    [
        ("accuracy >= 85%", "holds"),
        ("accuracy >= 0.89", "inconclusive"),
        ("accuracy >= 0.89 and pcc > 0.6", "violated"),
        ("accuracy >= 0.95 or pcc < 0.6", "holds"),
        ("not accuracy < 0.89", "inconclusive"),
        ("accuracy >= 1.5 * pcc", "holds"),
        ("accuracy - pcc >= 0.35", "inconclusive"),
        ("abs(bias) <= 0.1", "holds"),
        ("abs(bias) <= 0.05", "inconclusive"),
        ("accuracy == 0.9", "inconclusive"),
        ("share >= 95%", "holds"),
        ("auc >= 0", "inconclusive"),
    ],
)
def test_outcomes(require, outcome):
    assert judge(require, VALUES, INTERVALS)[0] == outcome


@pytest.mark.parametrize(("require", "message"), [("acuracy > 0.9", "did you mean 'accuracy'"), ("1 < 2", "no figure")])
def test_refusals(require, message):
    with pytest.raises(InputError, match=message):
        judge(require, VALUES, INTERVALS)


@pytest.mark.parametrize(
    ("require", "interval"),
    [("gap <= 0.1", (0.0, math.nan)), ("gap >= 0.01", (math.nan, 1.0)), ("not gap > 0.1", (0.0, math.nan))],
)
def test_an_end_that_is_not_a_number_bounds_nothing(require, interval):
    assert judge(require, {"gap": 0.05}, {"gap": interval})[0] == "inconclusive"
