"""Terms: exact linear forms over neurons, as `{neuron: coefficient, CONSTANT: constant}`, and formulas about them."""

from collections.abc import Iterable, Sequence
from fractions import Fraction

from encoders.network import ZERO
from specs.formula import CONSTANT, Formula, Linear, any_of, compare, weighted_sum

HUGE = Fraction(10) ** 30  # a proof that a value stays below it shows only that the value is defined and finite

Range = tuple[Fraction, Fraction]  # the lowest and the highest value
Box = Sequence[Range]
ANY_VALUE: Range = (-(HUGE**2), HUGE**2)  # for a variable that is free, since a region must be bounded


def constant(value: Fraction | float) -> Linear:
    return {CONSTANT: Fraction(value)} if value else {}


def term_of(neuron: int) -> Linear:
    return {} if neuron == ZERO else {int(neuron): Fraction(1)}


def minus(left: Linear, right: Linear) -> Linear:
    return weighted_sum([(1, left), (-1, right)])


def times(factor: Fraction | int, term: Linear) -> Linear:
    return weighted_sum([(factor, term)])


def outside(term: Linear, low: Fraction | None, high: Fraction | None) -> Formula:
    """`term < low or term > high`, for the ends that are given."""
    sides = (("<", low), (">", high))
    return any_of(compare(operator, term, constant(end)) for operator, end in sides if end is not None)


def not_finite(terms: Iterable[Linear]) -> Formula:
    """`|term| > HUGE` for some term. No bound refutes that of a NaN or an infinity."""
    return any_of(outside(term, -HUGE, HUGE) for term in terms)


def inside(term: Linear, low: Fraction, high: Fraction) -> Formula:
    """`low <= term <= high`."""
    return compare("<=", constant(low), term, constant(high))


def value_of(term: Linear) -> Fraction | None:
    """The term's value, if it is a constant."""
    return term.get(CONSTANT, Fraction(0)) if term.keys() <= {CONSTANT} else None
