"""And/or trees over linear rows: what every surface syntax of a network property is parsed into.

Variables are numbered as in `specs.query`. Build trees with the functions here, which flatten them and bound their
depth, so that code which walks one may recurse.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

from specs.errors import InputError
from specs.query import Row

MAX_DEPTH = 200


@dataclass(frozen=True, eq=False)
class Junction:
    """True when all of its parts are or, unless it is a `conjunction`, when any is."""

    conjunction: bool
    parts: tuple["Formula", ...]
    depth: int = 1  # a negation counts too, since each one copies all that it covers

    def __post_init__(self) -> None:
        if self.depth > MAX_DEPTH:
            raise InputError(f"'and', 'or' and 'not' alternate more than {MAX_DEPTH} levels deep")


Formula = Row | Junction
TRUE, FALSE = Junction(True, ()), Junction(False, ())

# A linear expression: the coefficient of each variable, and the constant under CONSTANT.
Linear = Mapping[int, Fraction]
CONSTANT = -1


def all_of(parts: Iterable[Formula]) -> Formula:
    return _join(True, parts)


def any_of(parts: Iterable[Formula]) -> Formula:
    return _join(False, parts)


def _join(conjunction: bool, parts: Iterable[Formula]) -> Formula:
    flat: list[Formula] = []
    depth = 1
    for part in parts:
        if isinstance(part, Row):
            flat.append(part)
        elif part.conjunction == conjunction:
            flat.extend(part.parts)
            depth = max(depth, part.depth)
        else:
            flat.append(part)
            depth = max(depth, part.depth + 1)
    return flat[0] if len(flat) == 1 else Junction(conjunction, tuple(flat), depth)


def negation(formula: Formula) -> Formula:
    if isinstance(formula, Row):
        return Row(tuple((variable, -factor) for variable, factor in formula.terms), -formula.bound, not formula.strict)
    return Junction(not formula.conjunction, tuple(map(negation, formula.parts)), formula.depth + 1)


def weighted_sum(parts: Iterable[tuple[Fraction | int, Linear]]) -> Linear:
    total: dict[int, Fraction] = {}
    for weight, part in parts:
        for variable, factor in part.items():
            total[variable] = total.get(variable, 0) + weight * factor
    return {variable: factor for variable, factor in total.items() if factor}


def compare(operator: str, *sides: Linear) -> Formula:
    """`a operator b`, chained over further sides. The operator is one of <, <=, >, >=, == and !=."""
    if operator == "!=":
        return negation(compare("==", *sides))
    if operator == "==":
        return all_of([compare("<=", *sides), compare(">=", *sides)])
    ascending = sides if operator[0] == "<" else sides[::-1]
    return all_of(_below(small, large, strict=len(operator) == 1) for small, large in pairwise(ascending))


def _below(small: Linear, large: Linear, strict: bool) -> Formula:
    difference = dict(weighted_sum([(1, small), (-1, large)]))
    bound = -difference.pop(CONSTANT, Fraction(0))
    row = Row(tuple(sorted(difference.items())), bound, strict)
    if row.terms:
        return row
    return TRUE if is_met(row, ()) else FALSE


def variables(formula: Formula) -> set[int]:
    if isinstance(formula, Row):
        return {variable for variable, _ in formula.terms}
    return set().union(*map(variables, formula.parts))


def renumbered(formula: Formula, numbers: Sequence[int]) -> Formula:
    """The formula with `numbers[v]` in place of each variable v. Several may become one."""
    if isinstance(formula, Junction):
        return _join(formula.conjunction, [renumbered(part, numbers) for part in formula.parts])
    left = weighted_sum((1, {numbers[variable]: factor}) for variable, factor in formula.terms)
    return _below(left, {CONSTANT: formula.bound}, formula.strict)


def is_met(formula: Formula, point: Sequence[float | Fraction]) -> bool:
    """Evaluate exactly. As in IEEE 754, no comparison with a NaN is met."""
    if isinstance(formula, Junction):
        # Backwards, since specs list the input bounds first and those are nearly always met.
        return (all if formula.conjunction else any)(is_met(part, point) for part in reversed(formula.parts))
    try:
        left, right = _cross_multiplied(formula, point)
    except (OverflowError, ValueError):
        return sum(float(factor) * point[variable] for variable, factor in formula.terms) < 0  # an infinity or a NaN
    return left < right if formula.strict else left <= right


def _cross_multiplied(row: Row, point: Sequence[float | Fraction]) -> tuple[int, int]:
    """Integers that compare as the row's two sides do. Most rows have one term, and need no slow `Fraction`."""
    if len(row.terms) == 1:
        ((variable, factor),) = row.terms
        top, bottom = point[variable].as_integer_ratio()
        top, bottom = top * factor.numerator, bottom * factor.denominator
    else:
        top, bottom = sum(factor * Fraction(point[variable]) for variable, factor in row.terms).as_integer_ratio()
    return top * row.bound.denominator, row.bound.numerator * bottom
