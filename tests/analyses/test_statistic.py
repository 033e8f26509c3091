import math

import numpy as np
import pytest

from analyses.judging.finding import Open
from analyses.judging.statistic import ANY_NUMBER, SHARE, Figure, InEach, Statistic, limits_from_above
from specs.errors import InputError
from specs.expressions.numeric import evaluate
from specs.expressions.parser import parse_condition

FIGURES = {
    "accuracy": Figure(0.9, SHARE, (0.88, 0.92), 1000),
    "pcc": Figure(0.5, SHARE, (0.45, 0.55), 1000),
    "bias": Figure(0.0, ANY_NUMBER, (-0.1, 0.1), 1000),
    "share": Figure(19 / 20, SHARE, "exact", 20),
    "auc": Figure(math.nan, SHARE, None, 1000),
    "guess": Figure(0.9, SHARE, None, 1000),
    "unfounded": Figure(0.9, SHARE, (0.9, 0.9), 0),
}


def verdict(require, figures=FIGURES):
    return Statistic(parse_condition(require), figures).verdict()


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
        ("0 <= pcc <= 0.6", "holds"),
        ("auc >= 0", "inconclusive"),
        ("guess >= 0.5", "inconclusive"),
        ("unfounded >= 0.5", "inconclusive"),
    ],
)
def test_outcomes(require, outcome):
    assert verdict(require).outcome == outcome


@pytest.mark.parametrize(
    "require",
    [
        "pcc <= 5",
        "accuracy >= 0",
        "accuracy >= 0.8 and share <= 100%",
        "accuracy >= 0.8 and accuracy <= 95",
        "accuracy >= 0.8 or pcc <= 5",
        "accuracy >= 0.8 or accuracy < 0.85",
        "accuracy > 0.85 -> accuracy > 0.8",
        "accuracy - pcc >= -1",
        "accuracy >= accuracy",
        "abs(bias) >= 0",
        "accuracy >= pcc or pcc >= accuracy",
    ],
)
def test_what_cannot_fail_is_no_pass(require):
    found = verdict(require)
    assert found.outcome == "inconclusive" and "cannot fail" in found.reason


def test_a_verdict_agrees_with_every_point_of_the_intervals():
    rng = np.random.default_rng(0)
    points = {name: rng.uniform(*FIGURES[name].interval, 500) for name in ("accuracy", "pcc")}
    seen = set()
    for _ in range(200):
        parts = [
            f"{rng.integers(-2, 3)} * accuracy + {rng.integers(-2, 3)} * pcc < {rng.uniform(-2, 2):.2f}"
            for _ in range(3)
        ]
        require = "({} {} {}) {} {}".format(
            parts[0], rng.choice(["and", "or"]), parts[1], rng.choice(["and", "or"]), parts[2]
        )
        met, outcome = evaluate(parse_condition(require), points), verdict(require).outcome
        assert {"holds": met.all(), "violated": not met.any(), "inconclusive": True}[outcome], require
        seen.add(outcome)
    assert len(seen) == 3


@pytest.mark.parametrize(("require", "message"), [("acuracy > 0.9", "did you mean 'accuracy'"), ("1 < 2", "no figure")])
def test_refusals(require, message):
    with pytest.raises(InputError, match=message):
        verdict(require)


@pytest.mark.parametrize(
    ("require", "interval"),
    [("gap <= 0.1", (0.0, math.nan)), ("gap >= 0.01", (math.nan, 1.0)), ("not gap > 0.1", (0.0, math.nan))],
)
def test_an_end_that_is_not_a_number_bounds_nothing(require, interval):
    assert verdict(require, {"gap": Figure(0.05, ANY_NUMBER, interval, 100)}).outcome == "inconclusive"


@pytest.mark.parametrize(
    ("require", "limited"),
    [
        ("pcc < 0.6 and share <= 1%", True),
        ("not share > 0.5", True),
        ("share <= 100%", False),
        ("share >= 0.01", False),
        ("pcc < 0.6 or share <= 1%", False),
        ("pcc < 0.6", False),
    ],
)
def test_naming_a_figure_is_not_limiting_it(require, limited):
    assert limits_from_above(parse_condition(require), "share", FIGURES["share"]) == limited


def test_the_worst_part_decides():
    met, missed = (Statistic.limit("accuracy", FIGURES["accuracy"], ">=", limit) for limit in (0.8, 0.95))
    parts = {"day": met, "dusk": Open("there are no rows."), "night": missed}
    outcomes = [InEach("slices", dict(list(parts.items())[:count]), "met").verdict().outcome for count in range(4)]
    assert outcomes == ["inconclusive", "holds", "inconclusive", "violated"]
    assert InEach("slices", parts, "met").verdict().reason.startswith("In 1 of 3 slices, such as night, accuracy >=")
