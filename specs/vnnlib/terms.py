"""Interprets the expression of an assertion as a formula."""

import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from typing import Any

from specs.errors import InputError
from specs.formula import (
    CONSTANT,
    FALSE,
    TRUE,
    Formula,
    Junction,
    Linear,
    all_of,
    any_of,
    compare,
    negation,
    weighted_sum,
)
from specs.query import Row
from specs.vnnlib.syntax import Form, SExpression, Source, elements, is_word

MAX_PRODUCTS = 10_000
MAX_BITS = 10_000  # of a coefficient: far beyond float64, and short of stalling exact arithmetic

ONE, MINUS_ONE = Fraction(1), Fraction(-1)
COMPARISONS = {"<": "<", "<=": "<=", ">": ">", ">=": ">=", "=": "==", "==": "==", "!=": "!=", "distinct": "!="}
ORDERS = {"<": (ONE, True), "<=": (ONE, False), ">": (MINUS_ONE, True), ">=": (MINUS_ONE, False)}
CONNECTIVES: dict[str, Callable[[list[Formula]], Formula]] = {
    "and": all_of,
    "or": any_of,
    "not": lambda parts: negation(parts[0]),
    "=>": lambda parts: any_of([*map(negation, parts[:-1]), parts[-1]]),
}
OPERATORS = (*CONNECTIVES, *COMPARISONS, "+", "-", "*", "/")
ARITIES = {"not": (1, 1), "!=": (2, 2), "distinct": (2, 2), "=>": (2, None), "/": (2, None)}
ARITIES |= dict.fromkeys(COMPARISONS.keys() - ARITIES.keys(), (2, None))

_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,1100}(?:\.[0-9]{0,1100})?|\.[0-9]{1,1100})(?:[eE][+-]?[0-9]{1,3})?")
_LARGEST = Decimal("1.797e308")
_LARGEST_SIDE = int(_LARGEST)


class Interpreter:
    """A product of two variables becomes a further variable, numbered from `first_product` on, if that is given."""

    def __init__(
        self, source: Source, number: Callable[[str], int], first_product: int | None, literal: Callable[[Decimal], Any]
    ) -> None:
        self.products: dict[tuple[int, int], int] = {}
        self._source, self._number, self._first_product, self._literal = source, number, first_product, literal
        self._known: dict[str, Formula | Linear] = {"true": TRUE, "false": FALSE}

    def formula(self, assertion: SExpression, offset: int) -> Formula:
        value = self._tree(assertion) if isinstance(assertion, Form) else self._leaf(assertion, offset)
        if not isinstance(value, Row | Junction):
            raise self._source.error("an assertion must be true or false, not a number", offset, assertion)
        return value

    def _tree(self, root: Form) -> Formula | Linear:
        stack: list[tuple[Form, Any, list[Formula | Linear]]] = [(root, iter(root[1:]), [])]
        while True:
            form, pending, values = stack[-1]
            for item in pending:
                if isinstance(item, Form):
                    stack.append((item, iter(item[1:]), []))
                    break
                values.append(self._known.get(item) or self._leaf(item, form.offset, form))
            else:
                try:
                    value = self._apply(_operator(form), values)
                except InputError as error:
                    raise self._source.error(error.cause, form.offset) from None
                stack.pop()
                if not stack:
                    return value
                stack[-1][2].append(value)

    def _leaf(self, text: str, offset: int, parent: Form | None = None) -> Formula | Linear:
        """A word, or a list of words."""
        try:
            value = self._known[text] = self._word(text) if text[0] != "(" else self._flat(elements(text))
        except InputError as error:
            # An unknown operator such as `let` explains a bad operand better than the operand does.
            cause = error.cause if parent is None or parent[0] in OPERATORS else _unknown(parent)
            raise self._source.error(cause, offset, text) from None
        return value

    def _flat(self, words: list[Any]) -> Formula | Linear:
        if len(words) == 3 and words[0] in ORDERS and words[1][0].isalpha() and _NUMBER.fullmatch(words[2]):
            sign, strict = ORDERS[words[0]]  # a plain bound, which is nearly all of a big spec
            bound = self._constant(words[2], negated=sign is MINUS_ONE)
            return Row(((self._number(words[1]), sign),), bound, strict)
        return self._apply(_operator(words), [self._word(word) for word in words[1:]])

    def _word(self, word: str) -> Formula | Linear:
        if _NUMBER.fullmatch(word):
            return {CONSTANT: self._constant(word)}
        if not word[0].isalpha():
            raise InputError(f"'{word[:40]}' is neither a number nor a variable")
        return self._known.get(word) or {self._number(word): ONE}

    def _constant(self, word: str, negated: bool = False) -> Fraction:
        value = Decimal(word)
        if value.copy_abs() > _LARGEST:
            raise InputError(f"{word[:40]} is beyond the range of float64")
        return Fraction(*self._literal(value.copy_negate() if negated else value).as_integer_ratio())

    def _apply(self, operator: str, values: list[Any]) -> Formula | Linear:
        least, most = ARITIES.get(operator, (0 if operator in CONNECTIVES else 1, None))
        if len(values) < least or (most and len(values) > most):
            raise InputError(f"'{operator}' takes {'' if most else 'at least '}{least} operand(s), not {len(values)}")
        kinds = set(map(type, values))
        if operator in CONNECTIVES:
            if dict in kinds:
                raise InputError(f"'{operator}' takes comparisons, not numbers")
            return CONNECTIVES[operator](values)
        if kinds != {dict}:
            raise InputError(f"'{operator}' takes numbers, not comparisons")
        if operator in COMPARISONS:
            if max((abs(factor) for value in values for factor in value.values()), default=0) > _LARGEST_SIDE:
                raise InputError("a coefficient is beyond the range of float64")
            return compare(COMPARISONS[operator], *values)
        if operator == "+":
            return weighted_sum((1, value) for value in values)
        if operator == "-":
            first_sign = -1 if len(values) == 1 else 1
            return weighted_sum([(first_sign, values[0]), *((-1, value) for value in values[1:])])
        return reduce(self._multiply, values if operator == "*" else [values[0], *map(_reciprocal, values[1:])])

    def _multiply(self, left: Linear, right: Linear) -> Linear:
        product = weighted_sum((a * b, {self._monomial(v, w): ONE}) for v, a in left.items() for w, b in right.items())
        if any(part.bit_length() > MAX_BITS for factor in product.values() for part in factor.as_integer_ratio()):
            raise InputError(f"a coefficient needs more than {MAX_BITS:,} bits")
        return product

    def _monomial(self, v: int, w: int) -> int:
        if CONSTANT in (v, w):
            return w if v == CONSTANT else v
        if self._first_product is None:
            raise InputError("a product of two variables is not linear, and needs VNN-LIB 2.0")
        variable = self.products.setdefault((min(v, w), max(v, w)), self._first_product + len(self.products))
        if len(self.products) > MAX_PRODUCTS:
            raise InputError(f"there are more than {MAX_PRODUCTS:,} products of variables")
        return variable


def _operator(items: list[SExpression]) -> str:
    if not items or items[0] not in OPERATORS:
        raise InputError(_unknown(items))
    return str(items[0])


def _unknown(items: list[SExpression]) -> str:
    found = f"'{items[0][:40]}'" if items and is_word(items[0]) else "none"
    return f"expected an operator after '(' and found {found}; known: {' '.join(OPERATORS)}"


def _reciprocal(value: Linear) -> Linear:
    if value.keys() != {CONSTANT} or not value[CONSTANT]:
        raise InputError("'/' divides only by a constant other than zero")
    return {CONSTANT: 1 / value[CONSTANT]}
