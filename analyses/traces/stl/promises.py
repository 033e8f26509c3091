"""Finds the implications that a formula asserts, however spelt: `a -> b`, `not a or b`, `not (a and not b)`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from analyses.traces.stl.reach import shifts_of
from analyses.traces.stl.tautology import cannot_fail
from specs.expressions.tree import COMPARISONS, CONNECTIVES, FUTURE, TEMPORAL, Expression, Operation, names, walk

Fired = Mapping[Expression, bool]  # by each promise's `key`, whether its trigger ever held


class Literal(NamedTuple):
    formula: Expression
    positive: bool

    def negated(self) -> "Literal":
        return Literal(self.formula, not self.positive)

    def written(self) -> Expression:
        return self.formula if self.positive else Operation("not", (self.formula,))


@dataclass(frozen=True)
class Promise:
    """Where all of `trigger` is true, one of `response` must be."""

    trigger: tuple[Literal, ...]
    response: tuple[Literal, ...]
    reach: tuple[float, float]  # the times, from the formula's own, at which it is read
    assumed: bool = False  # whether the formula leaves open which side is the trigger

    @property
    def key(self) -> Expression:
        """`trigger -> response` or, where the trigger is only assumed, `not trigger or response`."""
        response = _joined("or", self.response)
        if self.assumed:
            return Operation("or", (_joined("or", [literal.negated() for literal in self.trigger]), response))
        return Operation("implies", (_joined("and", self.trigger), response))


def _joined(operator: str, literals: Sequence[Literal]) -> Expression:
    parts = tuple(literal.written() for literal in literals)
    return Operation(operator, parts) if parts[1:] else parts[0]


def fired_in_any(runs: Iterable[Fired]) -> dict[Expression, bool]:
    fired: dict[Expression, bool] = {}
    for run in runs:
        fired |= {implication: on or fired.get(implication, False) for implication, on in run.items()}
    return fired


def trigger_of(key: Expression) -> Expression:
    """From a promise's `key`."""
    match key:
        case Operation("implies", (trigger, _)) | Operation("or", (Operation("not", (trigger,)), _)):
            return trigger
    assert isinstance(key, Operation)
    return Operation("not", key.operands[:1])


def has_operator(formula: Expression, operators: Sequence[str]) -> bool:
    return any(isinstance(node, Operation) and node.operator in operators for node in walk(formula))


def _alternatives(literal: Literal) -> list[Literal]:
    """The literal as a disjunction. An implication is left whole."""
    match literal:
        case Operation("not", (operand,)), positive:
            return _alternatives(Literal(operand, not positive))
        case (Operation("or", operands), True) | (Operation("and", operands), False):
            return [part for operand in operands for part in _alternatives(Literal(operand, literal.positive))]
    return [literal]


def _is_denial(literal: Literal) -> bool:
    match literal:
        case Operation("always", (Operation("not"),)), True:
            return True
    return not literal.positive


def _premises(options: Sequence[Literal], must_guess: bool) -> list[tuple[list[Literal], bool]]:
    """The sets of alternatives that may stand for a denied trigger, and for each whether that is only assumed.

    They are the denied ones, and those that do not look ahead. Failing both, those about any one signal could be.
    """
    denied = list(filter(_is_denial, options))
    present = [option for option in options if not has_operator(option.formula, FUTURE)]
    if marked := [chosen for chosen in (denied, present) if 0 < len(chosen) < len(options)]:
        return [(chosen, False) for chosen in marked]
    by_signals: dict[frozenset[str], list[Literal]] = defaultdict(list)
    for option in options:
        by_signals[frozenset(names(option.formula))].append(option)
    return [(chosen, True) for chosen in by_signals.values()] if must_guess and len(by_signals) > 1 else []


def _on_branch(node: Expression, condition: Expression, taken: bool) -> Expression:
    if not isinstance(node, Operation):
        return node
    if node.operator == "if" and node.operands[0] == condition:
        return _on_branch(node.operands[1 if taken else 2], condition, taken)
    return Operation(node.operator, tuple(_on_branch(operand, condition, taken) for operand in node.operands))


def _arithmetic_triggers(comparison: Literal) -> Iterator[Literal]:
    """The `a` of `if(a, b, 1) > 0`: a condition without which the comparison cannot fail."""
    for node in walk(comparison.formula):
        if isinstance(node, Operation) and node.operator == "if":
            for taken in (True, False):
                if cannot_fail(_on_branch(comparison.written(), node.operands[0], taken), {}):
                    yield Literal(node.operands[0], not taken)


def promises(formula: Expression, asserted: bool, unit: str, *, outer: bool = False) -> list[Promise]:
    """With `outer`, only those outside every temporal operator. Otherwise the formula is the body of an `always`."""

    def found(
        literal: Literal, given: tuple[Literal, ...], reach: tuple[float, float], throughout: bool
    ) -> Iterator[Promise]:
        """`given` are the triggers around the literal. `throughout`: it must hold at every instant, come what may."""
        options = _alternatives(literal)
        if options[1:]:
            premises = _premises(options, must_guess=throughout)
            for premise, assumed in premises:
                response = tuple(option for option in options if option not in premise)
                yield Promise((*given, *(option.negated() for option in premise)), response, reach, assumed)
            stated = next((premise for premise, assumed in premises if not assumed), [])
            for option in options:
                if option not in stated:
                    yield from found(option, (*given, *(each.negated() for each in stated)), reach, False)
            return
        node, positive = options[0]
        assert isinstance(node, Operation)
        operator, operands = node.operator, node.operands
        if operator == "implies" and positive:
            trigger, consequent = (*given, Literal(operands[0], True)), Literal(operands[1], True)
            yield Promise(trigger, (consequent,), reach)
            yield from found(consequent, trigger, reach, False)
        elif operator in COMPARISONS and (throughout or given) and not outer:
            yield from (Promise((*given, each), (options[0],), reach) for each in _arithmetic_triggers(options[0]))
        elif operator == "iff" and positive:
            for trigger_part, answer in (operands, operands[::-1]):
                if has_operator(answer, FUTURE) and not has_operator(trigger_part, FUTURE):
                    yield Promise((*given, Literal(trigger_part, True)), (Literal(answer, True),), reach)
        elif operator in CONNECTIVES and operator not in ("iff", "xor"):
            for index, operand in enumerate(operands):
                sign = positive or (operator == "implies" and index == 0)
                yield from found(Literal(operand, sign), given, reach, throughout)
        elif operator in TEMPORAL and operator not in ("rise", "fall") and not outer:
            early, late = shifts_of(node, unit)
            universal = operator in (("always", "historically") if positive else ("eventually", "once"))
            for index, operand in enumerate(operands):
                start, end = (early, late) if index == len(operands) - 1 else (min(early, 0.0), max(late, 0.0))
                inner = reach[0] + start, reach[1] + end
                yield from found(Literal(operand, positive), (), inner, throughout and universal)

    return list(dict.fromkeys(found(Literal(formula, asserted), (), (0.0, 0.0), asserted and not outer)))
