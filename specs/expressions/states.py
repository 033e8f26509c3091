"""Comparisons of a signal with a state's name, as in `mode == "braking"`."""

import hashlib
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from fractions import Fraction

from specs.expressions.tree import Expression, Name, Number, Operation, walk
from specs.tables.table import category_name


@dataclass(frozen=True)
class State(Number):
    """A state's code, which prints as it was written."""

    text: str = ""

    def __str__(self) -> str:
        return f"`{self.text}`" if '"' in self.text else f'"{self.text}"'


def state_code(text: str) -> int:
    """The same in every file and letter case, with or without a full stop, and exact as a float."""
    return int.from_bytes(hashlib.sha256(category_name(text).rstrip(".").encode(errors="replace")).digest()[:6])


def _equated(node: Expression) -> tuple[Name, Name] | None:
    match node:
        case Operation("==" | "!=", (Name() as left, Name() as right)):
            return left, right
    return None


def equations(formula: Expression) -> tuple[tuple[Name, Name], ...]:
    """The pairs of names that are compared for equality. Only a log can tell whether one is a state."""
    return tuple(filter(None, map(_equated, walk(formula))))


def only_equated(formula: Expression) -> frozenset[str]:
    """The names with which the formula does nothing else, so that they may be text."""
    uses = Counter(node.name for node in walk(formula) if isinstance(node, Name))
    equated = Counter(side.name for pair in equations(formula) for side in pair)
    return frozenset(name for name in equated if equated[name] == uses[name])


def state_in(pair: tuple[Name, Name], texts: Collection[str]) -> Name | None:
    """The side in quotes, if the other is one of the signals of text."""
    return next((word for own, word in (pair, pair[::-1]) if own.name in texts and word.quoted), None)


def with_states(formula: Expression, texts: Collection[str]) -> Expression:
    if not texts or not isinstance(formula, Operation):
        return formula
    if (pair := _equated(formula)) and (word := state_in(pair, texts)):
        state = State(Fraction(state_code(word.name)), text=word.name)
        return Operation(formula.operator, tuple(state if side is word else side for side in pair))
    return Operation(formula.operator, tuple(with_states(each, texts) for each in formula.operands), formula.window)
