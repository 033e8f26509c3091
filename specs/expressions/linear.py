"""Exact linear forms of expressions, and conditions as cases of linear inequalities."""

from collections import defaultdict
from collections.abc import Iterable, Set
from dataclasses import dataclass
from fractions import Fraction

from specs.errors import InputError
from specs.expressions.tree import COMPARISONS, Expression, Name, Number, Operation, names, negative, walk

MAX_CASES = 10_000
MAX_BITS = 100_000

_ZERO, _ONE = Number(Fraction(0)), Number(Fraction(1))
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_PIECEWISE = ("abs", "relu", "min", "max", "clip", "if")


class NotLinear(InputError):
    """An expression is not linear where it has to be."""


@dataclass(frozen=True)
class LinearForm:
    """`sum(coefficient * name) + constant`, with no zero coefficient."""

    terms: dict[str, Fraction]
    constant: Fraction


@dataclass(frozen=True)
class Inequality:
    """`sum(coefficient * name) <= bound`, or `<` when strict."""

    terms: dict[str, Fraction]
    bound: Fraction
    strict: bool = False


Cases = list[list[Inequality]]
Coefficients = dict[str | None, Expression]


def _times(left: Expression, right: Expression) -> Expression:
    if left == _ONE:
        return right
    return left if right == _ONE else Operation("*", (left, right))


def linear_in(expression: Expression, variables: Set[str]) -> Coefficients:
    """Each variable's coefficient, as an expression in the other names. What has no variable is under None."""
    if variables.isdisjoint(names(expression)):
        return {None: expression}
    match expression:
        case Name(name):
            return {name: _ONE}
        case Operation("+", operands):
            parts = defaultdict(list)
            for operand in operands:
                for variable, part in linear_in(operand, variables).items():
                    parts[variable].append(part)
            return {key: Operation("+", tuple(terms)) if len(terms) > 1 else terms[0] for key, terms in parts.items()}
        case Operation("neg", (operand,)):
            return {key: negative(part) for key, part in linear_in(operand, variables).items()}
        case Operation("*", (left, right)) if variables.isdisjoint(names(left)):
            return {key: _times(left, part) for key, part in linear_in(right, variables).items()}
        case Operation("*", (left, right)) if variables.isdisjoint(names(right)):
            return {key: _times(part, right) for key, part in linear_in(left, variables).items()}
        case Operation("/", (left, right)) if variables.isdisjoint(names(right)):
            return {key: Operation("/", (part, right)) for key, part in linear_in(left, variables).items()}
        case Operation("^", (base, exponent)) if exponent == _ONE:
            return linear_in(base, variables)
    involved = ", ".join(name for name in names(expression) if name in variables)
    raise NotLinear(f"'{expression}' is not linear in {involved}; a sum of terms such as 2*x or x/4 would do")


def _constant(expression: Expression) -> Fraction:
    if isinstance(expression, Number):
        return expression.value
    assert isinstance(expression, Operation)
    match expression.operator, [_constant(operand) for operand in expression.operands]:
        case "+", values:
            return sum(values, Fraction(0))
        case "neg", [value]:
            return -value
        case "*", [left, right]:
            return left * right
        case "/", [left, right] if right:
            return left / right
        case "^", [base, exponent] if exponent.denominator == 1 and (base or exponent >= 0):
            if abs(exponent) * max(base.numerator.bit_length(), base.denominator.bit_length()) <= MAX_BITS:
                return base ** int(exponent)
    raise NotLinear(f"'{expression}' has no exact value; write it as a decimal number")


def linear_form(expression: Expression) -> LinearForm:
    values = {key: _constant(part) for key, part in linear_in(expression, set(names(expression))).items()}
    terms = {name: value for name, value in values.items() if name is not None and value}
    return LinearForm(terms, values.get(None, Fraction(0)))


def _limit(count: int) -> None:
    if count > MAX_CASES:
        raise InputError(f"the condition has more than {MAX_CASES:,} cases; split it into several requirements")


def _any_of(parts: Iterable[Cases]) -> Cases:
    cases: Cases = []
    for part in parts:
        cases += part
        _limit(len(cases))
    return cases


def _all_of(parts: Iterable[Cases]) -> Cases:
    cases: Cases = [[]]
    for part in parts:
        _limit(len(cases) * len(part))
        cases = [left + right for left in cases for right in part]
    return cases


def _pieces(function: Operation) -> list[tuple[Expression, Expression]]:
    """A piecewise-linear function as pairs of a condition and the value under it. The conditions cover everything."""
    match function.operator, function.operands:
        case "if", (condition, then, otherwise):
            return [(condition, then), (Operation("not", (condition,)), otherwise)]
        case "abs", (operand,):
            return _pieces(Operation("max", (operand, negative(operand))))
        case "relu", (operand,):
            return _pieces(Operation("max", (operand, _ZERO)))
        case "clip", (operand, low, high):
            return _pieces(Operation("min", (Operation("max", (operand, low)), high)))
    beats, options = ">=" if function.operator == "max" else "<=", function.operands
    return [
        (Operation("and", tuple(Operation(beats, (best, other)) for other in options if other is not best)), best)
        for best in options
    ]


def _replaced(expression: Expression, old: Expression, new: Expression) -> Expression:
    if expression == old:
        return new
    if isinstance(expression, Operation):
        return Operation(expression.operator, tuple(_replaced(operand, old, new) for operand in expression.operands))
    return expression


def _below(small: Expression, large: Expression, strict: bool) -> Cases:
    """The cases of `small <= large`, or `<`."""
    match small, large:
        case Operation("abs", (operand,)), _:
            return _below(Operation("max", (operand, negative(operand))), large, strict)
        case _, Operation("abs", (operand,)):
            return _below(small, Operation("max", (operand, negative(operand))), strict)
        case Operation("max" | "min" as extreme, options), _:
            return (_all_of if extreme == "max" else _any_of)(_below(option, large, strict) for option in options)
        case _, Operation("max" | "min" as extreme, options):
            return (_any_of if extreme == "max" else _all_of)(_below(small, option, strict) for option in options)
    difference = Operation("+", (small, negative(large)))
    bends = [node for node in walk(difference) if isinstance(node, Operation) and node.operator in _PIECEWISE]
    if bends:
        _limit(2 ** len(set(bends)))
        return _any_of(
            _all_of([comparison_cases(where), _below(_replaced(difference, bends[0], value), _ZERO, strict)])
            for where, value in _pieces(bends[0])
        )
    form = linear_form(difference)
    if form.terms:
        return [[Inequality(form.terms, -form.constant, strict)]]
    return [[]] if form.constant < 0 or (form.constant == 0 and not strict) else []


def _compared(operator: str, left: Expression, right: Expression) -> Cases:
    if operator == "==":
        return _all_of([_below(left, right, False), _below(right, left, False)])
    if operator == "!=":
        return _any_of([_below(left, right, True), _below(right, left, True)])
    small, large = (left, right) if operator[0] == "<" else (right, left)
    return _below(small, large, strict="=" not in operator)


def comparison_cases(condition: Expression, negate: bool = False) -> Cases:
    """The condition, or its negation, holds exactly where all inequalities of some case do."""
    match condition:
        case Operation("true" | "false" as truth):
            return [[]] if (truth == "true") != negate else []
        case Operation("not", (operand,)):
            return comparison_cases(operand, not negate)
        case Operation("and" | "or" as joint, operands):
            join = _all_of if (joint == "and") != negate else _any_of
            return join(comparison_cases(part, negate) for part in operands)
        case Operation("implies", (left, right)):
            return comparison_cases(Operation("or", (Operation("not", (left,)), right)), negate)
        case Operation("iff" | "xor" as joint, (left, right)):
            _limit(2 ** sum(getattr(node, "operator", "") in ("iff", "xor") for node in walk(condition)))
            differ = (joint == "xor") != negate
            sides = ([comparison_cases(left, side), comparison_cases(right, side != differ)] for side in (False, True))
            return _any_of(map(_all_of, sides))
        case Operation(operator, (left, right)) if operator in COMPARISONS:
            return _compared(_OPPOSITE[operator] if negate else operator, left, right)
    raise NotLinear(f"'{condition}' is not a condition on one instant")
