"""What must be possible for a condition to demand anything: antecedent failure, in Beer et al.'s "Efficient
detection of vacuity in temporal model checking" (2001).

Any disjunction is an implication whose antecedent is the negation of some of its parts. Those parts are the ones
that are spelt as an antecedent (`A -> B`, `not A or B`, `not (A and not B)`), and the ones that speak of inputs alone,
which no model can change. A plain choice between outputs, such as `y0 < y1 or y0 < y2`, has no antecedent.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from specs.expressions.tree import ALWAYS, Expression, Operation, names, negated


def antecedents(given: Expression, then: Expression, inputs: Collection[str] = ()) -> list[Expression]:
    """Conditions that each need an example, or a part of `given -> then` is idle. Each of them implies `given`."""
    return list(dict.fromkeys(_antecedents(given, _Part(then), frozenset(inputs)))) or [given]


def _both(given: Expression, more: Sequence[Expression]) -> Expression:
    parts = tuple(part for part in (given, *more) if part != ALWAYS)
    if len(parts) > 1:
        return Operation("and", parts)
    return parts[0] if parts else ALWAYS


@dataclass(frozen=True, eq=False)
class _Part:
    """A condition or, unless it is `positive`, its negation."""

    condition: Expression
    positive: bool = True
    is_antecedent: bool = False  # whether it stands left of an arrow

    @property
    def true(self) -> Expression:
        return self.condition if self.positive else negated(self.condition)

    @property
    def false(self) -> Expression:
        return negated(self.true)

    def split(self, *, conjunction: bool) -> list["_Part"]:
        """The parts that `and` joins, or else those that `or` does, with every `not` moved inward."""
        as_written = conjunction == self.positive
        match self.condition:
            case _ if self.is_antecedent:
                return [self]
            case Operation("not", (operand,)):
                parts = [_Part(operand, not self.positive)]
            case Operation("and" | "or" as joint, operands) if (joint == "and") == as_written:
                parts = [_Part(operand, self.positive) for operand in operands]
            case Operation("implies", (left, right)) if not as_written:
                parts = [_Part(left, not self.positive, self.positive), _Part(right, self.positive)]
            case Operation("iff" | "xor" as joint, (left, right)) if conjunction:
                right = right if (joint == "iff") == self.positive else negated(right)
                parts = [_Part(Operation("implies", sides)) for sides in ((left, right), (right, left))]
            case _:
                return [self]
        return [each for part in parts for each in part.split(conjunction=conjunction)]


def _antecedents(given: Expression, demand: _Part, inputs: frozenset[str]) -> Iterator[Expression]:
    for conjunct in demand.split(conjunction=True):
        choices = conjunct.split(conjunction=False)
        yield from _of_choice(given, choices, inputs) if len(choices) > 1 else _of_branches(given, conjunct.condition)


def _of_choice(given: Expression, choices: Sequence[_Part], inputs: frozenset[str]) -> Iterator[Expression]:
    def on_inputs(part: _Part) -> bool:
        return inputs.issuperset(names(part.condition))

    concludes = any(part.positive for part in choices)
    spelt = [part for part in choices if part.is_antecedent or (concludes and not part.positive)]
    conclusions = [part for part in choices if part not in spelt and not on_inputs(part)]
    if not conclusions:  # as in `brake > 0 -> gap < 50`, where a proof shows that the two never fail together
        triggered = _both(given, [part.false for part in spelt])
        yield triggered
        yield _both(given, [part.false for part in choices if on_inputs(part)])
        for part in choices:
            if part not in spelt:
                yield from _antecedents(triggered, part, inputs)
        return
    given = _both(given, [part.false for part in choices if part not in conclusions])
    yield given
    for part in conclusions:
        # One of several cases, as in `(gap < 5 and brake > 0) or (gap >= 5 and brake <= 0)`, applies somewhere.
        guards = [each.true for each in part.split(conjunction=True) if len(conclusions) > 1 and on_inputs(each)]
        case = _both(given, guards)
        yield case
        yield from _antecedents(case, part, inputs)


def _of_branches(given: Expression, expression: Expression) -> Iterator[Expression]:
    """`y >= if(A, a, b)` is `(A -> y >= a) and (not A -> y >= b)`."""
    match expression:
        case Operation("if", (condition, then, otherwise)):
            for side, branch in ((condition, then), (negated(condition), otherwise)):
                taken = _both(given, [side])
                yield taken
                yield from _of_branches(taken, branch)
        case Operation(_, operands):
            for operand in operands:
                yield from _of_branches(given, operand)
