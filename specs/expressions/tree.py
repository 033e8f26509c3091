"""The immutable tree of an expression, and its text."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from functools import cached_property

from specs.errors import InputError, suggest
from specs.time_units import SECONDS as SECONDS

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
CONNECTIVES = ("not", "and", "or", "implies", "iff", "xor", "true", "false")
FUTURE = ("always", "eventually", "until", "unless", "next", "s_next")
PAST = ("historically", "once", "since", "prev", "s_prev", "rise", "fall")
TEMPORAL = FUTURE + PAST
CHANGES = ("previous", "rate")  # numbers that read a signal's sample before; the first is written `prev`

# `\w` leaves out the combining marks that many scripts are written with.
LETTER = r"[\w\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0fff\u1000-\u109f\u1780-\u17d3\u3099\u309a]"
_RESERVED = "|".join(word for word in CONNECTIVES + TEMPORAL if word not in ("rise", "fall"))
PLAIN_NAME = rf"(?!(?i:{_RESERVED})(?!{LETTER}|\.))[^\W\d]{LETTER}*(?:\.{LETTER}+|\[[0-9]+\])*"

_WRITTEN = {"implies": "->", "previous": "prev"}
_SUM, _PRODUCT, _SIGN, _POWER, _ATOM = 8, 9, 10, 11, 12
_BINDING = {
    "xor": 0,
    "iff": 1,
    "implies": 2,
    "or": 3,
    "and": 4,
    **dict.fromkeys(("until", "unless", "since"), 5),
    **dict.fromkeys(COMPARISONS, 7),
    "+": _SUM,
    "*": _PRODUCT,
    "/": _PRODUCT,
    "neg": _SIGN,
    "^": _POWER,
}


@dataclass(frozen=True)
class Number:
    value: Fraction
    percent: bool = field(default=False, compare=False, repr=False)  # whether it was written as `20%`
    implied: bool = field(default=False, compare=False, repr=False)  # whether it is the 0 that a bare signal is above

    def __hash__(self) -> int:
        return hash(self.value.as_integer_ratio())  # a Fraction's own takes a modular inverse

    def __str__(self) -> str:
        return number_text(self.value)


@dataclass(frozen=True)
class Name:
    name: str
    quoted: bool = field(default=False, compare=False, repr=False)  # if so, it may turn out to be a state's

    def __str__(self) -> str:
        if re.fullmatch(PLAIN_NAME, self.name):
            return self.name
        return f"`{self.name}`" if '"' in self.name else f'"{self.name}"'


@dataclass(frozen=True)
class Window:
    """A closed range of time, endless where `high` is None. Without a unit it is in the trace's own."""

    low: Fraction
    high: Fraction | None
    unit: str = ""

    def __hash__(self) -> int:
        return hash((self.low.as_integer_ratio(), self.high and self.high.as_integer_ratio(), self.unit))

    def __str__(self) -> str:
        ends = (self.low, self.high)
        return "[{},{}]".format(*("inf" if end is None else number_text(end) + self.unit for end in ends))


@dataclass(frozen=True)
class Operation:
    """An operator or a function on its operands. `+`, `and` and `or` take any number; `a - b` is `a + neg(b)`."""

    operator: str
    operands: tuple["Expression", ...] = ()
    window: Window | None = None

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.name for node in walk(self) if isinstance(node, Name)))

    @cached_property
    def changes(self) -> tuple["Operation", ...]:
        found = (node for node in walk(self) if isinstance(node, Operation) and node.operator in CHANGES)
        return tuple(sorted(dict.fromkeys(found), key=lambda change: -len(list(walk(change)))))

    @cached_property
    def _hash(self) -> int:
        return hash((self.operator, self.operands, self.window))

    def __hash__(self) -> int:
        return self._hash

    def __getstate__(self) -> dict[str, object]:
        """Text has other hashes in another process."""
        return {"operator": self.operator, "operands": self.operands, "window": self.window}

    def __str__(self) -> str:
        word = f"{_WRITTEN.get(self.operator, self.operator)}{self.window or ''}"
        if not self.operands:
            return word
        if self.operator not in _BINDING:
            return f"{word}({', '.join(map(str, self.operands))})"
        binding = _BINDING[self.operator]
        first, *rest = self.operands
        if self.operator == "neg":
            return "-" + _bracketed(first, _POWER)
        if self.operator == "+":
            return _bracketed(first, _PRODUCT) + "".join(map(_signed_term, rest))
        head = _bracketed(first, binding if binding == _PRODUCT else binding + 1)
        return f" {word} ".join([head, *(_bracketed(operand, binding + 1) for operand in rest)])


Expression = Number | Name | Operation
ALWAYS, NEVER = Operation("true"), Operation("false")


def number_text(value: Fraction) -> str:
    """The exact decimal where there is one, or else a quotient."""
    places = value.denominator.bit_length()
    digits = value * 10**places
    if digits.denominator != 1:
        return f"({value})"
    text = f"{Decimal(f'{digits}e-{places}'):f}"
    return text.rstrip("0").rstrip(".")


def _bracketed(expression: Expression, at_least: int) -> str:
    binding = _ATOM
    if isinstance(expression, Operation):
        binding = _BINDING.get(expression.operator, _ATOM)
    elif isinstance(expression, Number) and expression.value < 0:
        binding = _SIGN
    return str(expression) if binding >= at_least else f"({expression})"


def _signed_term(term: Expression) -> str:
    match term:
        case Operation("neg", (operand,)):
            return " - " + _bracketed(operand, _PRODUCT)
        case Number(value) if value < 0:
            return " - " + number_text(-value)
    return " + " + _bracketed(term, _PRODUCT)


def negative(expression: Expression) -> Expression:
    if isinstance(expression, Number):
        return Number(-expression.value, expression.percent)
    return Operation("neg", (expression,))


def negated(condition: Expression) -> Expression:
    if isinstance(condition, Operation) and condition.operator == "not":
        return condition.operands[0]
    return Operation("not", (condition,))


def is_condition(expression: Expression) -> bool:
    """Whether the expression is true or false, as opposed to a number."""
    return isinstance(expression, Operation) and expression.operator in COMPARISONS + CONNECTIVES + TEMPORAL


def walk(expression: Expression) -> Iterator[Expression]:
    """Every node, parents first and from left to right."""
    pending = [expression]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, Operation):
            pending.extend(reversed(node.operands))


def names(expression: Expression) -> tuple[str, ...]:
    """The names used, in order of first appearance."""
    if isinstance(expression, Operation):
        return expression.names
    return (expression.name,) if isinstance(expression, Name) else ()


def changes(expression: Expression) -> list[Operation]:
    """Each `prev(y)` and `rate(y)`, those with more inside them first."""
    return list(expression.changes) if isinstance(expression, Operation) else []


def percent_limits(expression: Expression) -> dict[str, Fraction]:
    """The names that are compared with a percentage, as in `charge >= 20%` or `abs(bias) < 1%`, and its value."""
    limits = {}
    for node in walk(expression):
        if isinstance(node, Operation) and node.operator in COMPARISONS:
            for sides in (node.operands, node.operands[::-1]):
                match sides:
                    case (Name(name) | Operation("abs", (Name(name),)), Number(value, True)) if value:
                        limits[name] = value
    return limits


def require_known(expression: Expression, known: Iterable[str], what: str = "name", file: str | None = None) -> None:
    options = dict.fromkeys(known)
    for name in names(expression):
        if name not in options:
            raise InputError(f"unknown {what} '{name}'; {suggest(name, options)}", file)


def substitute(expression: Expression, replacements: Mapping[str, Expression]) -> Expression:
    match expression:
        case Name(name):
            return replacements.get(name, expression)
        case Operation(operator, operands, window):
            return Operation(operator, tuple(substitute(operand, replacements) for operand in operands), window)
    return expression


def conjuncts(expression: Expression) -> tuple[Expression, ...]:
    """The parts that an outer `and` joins, or else the expression alone."""
    if isinstance(expression, Operation) and expression.operator == "and":
        return tuple(part for operand in expression.operands for part in conjuncts(operand))
    return (expression,)
