import itertools
import math
import random
from fractions import Fraction

import pytest

from specs.errors import InputError
from specs.formula import CONSTANT, FALSE, all_of, any_of, compare, is_met, negation, renumbered
from specs.reduction import to_query

X, W, Y = ({variable: Fraction(1)} for variable in range(3))


def number(value):
    return {CONSTANT: Fraction(value)}


def between(low, term, high):
    return compare("<=", number(low), term, number(high))


def random_formula(rng, depth):
    if not depth or rng.random() < 0.2:
        left = {
            variable: Fraction(rng.choice([-2, -1, 1, 3])) for variable in rng.sample(range(3), rng.choice([1, 1, 2]))
        }
        return compare(rng.choice(["<", "<=", ">", ">=", "==", "!="]), left, number(rng.randint(-2, 2)))
    formula = rng.choice([all_of, any_of])([random_formula(rng, depth - 1) for _ in range(2)])
    return negation(formula) if rng.random() < 0.3 else formula


@pytest.mark.parametrize("seed", range(60))
def test_the_query_is_met_exactly_where_the_formula_is(seed):
    formula = all_of([between(-1, X, 1), between(-1, W, 1), random_formula(random.Random(seed), 3)])
    query = to_query(formula, 2, 1)
    for point in itertools.product([-2.0, -1.0, -0.5, 0.0, 0.5, 1.0], repeat=3):
        reduced = any(
            all(low <= x <= high for low, x, high in zip(region.lower, point, region.upper, strict=False))
            and any(all(is_met(row, point) for row in case) for case in region.cases)
            for region in query.regions
        )
        assert reduced == is_met(formula, point)


def test_evaluation_is_exact():
    assert not is_met(compare("<=", X, number("0.1")), [0.1])
    assert is_met(compare(">", {0: Fraction(1), 1: Fraction(1)}, number(10**17)), [1e17, 1.0])


def test_no_comparison_with_nan_is_met_and_infinities_are_ordered():
    assert not is_met(any_of([compare("<=", X, number(0)), compare(">", X, number(0))]), [math.nan])
    assert is_met(compare(">", X, number(0)), [math.inf])
    assert not is_met(compare("<", X, number(0)), [math.inf])


def test_cases_with_equal_boxes_share_a_region():
    cases = [
        all_of([between(0, X, high), compare(">=", {1: Fraction(1)}, number(k))]) for k, high in enumerate([1, 2, 1])
    ]
    regions = to_query(any_of(cases), 1, 1).regions
    assert [(region.upper, len(region.cases)) for region in regions] == [((1,), 2), ((2,), 1)]


@pytest.mark.parametrize("empty", [between(1, X, 0), compare("<", number(0), X, number(0)), FALSE])
def test_an_empty_box_is_dropped(empty):
    assert to_query(empty, 1, 1).regions == ()


def test_a_box_of_one_point_is_kept():
    assert to_query(between(0, X, 0), 1, 1).regions[0].upper == (0,)


def test_rows_between_inputs_bound_them():
    (region,) = to_query(all_of([between(0, X, 1), compare("==", W, {0: Fraction(2)})]), 2, 1).regions
    assert (region.lower, region.upper) == ((0, 0), (1, 2))


def test_an_unbounded_input_is_named():
    with pytest.raises(InputError, match="X_1 has no upper bound"):
        to_query(all_of([between(0, X, 1), compare(">=", W, number(0))]), 2, 1)


def test_an_exponential_normal_form_is_refused_before_it_is_built():
    choices = [compare("!=", Y, number(k)) for k in range(80)]
    with pytest.raises(InputError, match="more than 200,000 cases"):
        to_query(all_of(choices), 2, 1)
    assert to_query(all_of([any_of([all_of(choices), compare("<", Y, X)]), FALSE]), 2, 1).regions == ()


def test_renumbering_may_merge_variables():
    assert renumbered(compare("<", X, W), [0, 0]) is FALSE
