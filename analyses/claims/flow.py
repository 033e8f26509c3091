"""A closed loop as the claim that a flowpipe proves, and the validated integration that confirms a failing path."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import chain

from analyses.claims.argument import CustomClaim, Witness
from analyses.claims.builder import ClaimBuilder, Scope
from analyses.claims.digest import data_digest
from analyses.claims.loop import ClosedLoop
from analyses.claims.terms import constant, minus, times, value_of
from analyses.parallel import Map
from analyses.plant import TIME
from analyses.proofs.flows.breach import Breach, find_breach
from analyses.proofs.flows.certificate import check_flow
from analyses.proofs.flows.flow import Condition, Flow, Joined, Test, Timing
from encoders.network import Arithmetic, Floats, Network
from specs.expressions.tree import COMPARISONS, Expression, Operation
from specs.formula import CONSTANT, Formula, Linear, compare, weighted_sum
from specs.query import Row


class _Builder(ClaimBuilder):
    """For one instant: its inputs are the states, the time and `others`. It computes a repeated term once."""

    def __init__(self, loop: ClosedLoop, others: Sequence[str] = ()) -> None:
        plant = loop.plant
        super().__init__([*plant.states, TIME, *others], loop.element_type, real=True)
        self.time, self._terms = self.inputs[len(plant.states)], dict[Expression, Linear]()
        self.values = {name: constant(value) for name, value in plant.constants.items()}
        self.values |= {TIME: self.time} if plant.has_clock else {}
        given = (term for term in self.inputs if term is not self.time)
        self.values |= zip([*plant.states, *others], given, strict=True)

    def term(self, expression: Expression, scope: Scope) -> Linear:
        if expression not in self._terms:
            self._terms[expression] = super().term(expression, scope)
        return self._terms[expression]


class _RateBuilder(_Builder):
    """The intervals of `abs(x)` and `max(x, 0)` start at 0, so that a root of either is defined."""

    def _operation(self, expression: Operation, terms: list[Linear]) -> Linear:
        if expression.operator == "abs":
            return weighted_sum((1, self._function("relu", times(sign, terms[0]))) for sign in (1, -1))
        if expression.operator in ("max", "min"):
            terms = sorted(terms, key=lambda term: value_of(term) is None)
        return super()._operation(expression, terms)


def flow_of(loop: ClosedLoop, steps: int, *, for_ever: bool = False) -> Flow:
    plant, noise = loop.plant, list(loop.plant.disturbances)
    sample, rates = _Builder(loop, noise), None
    if plant.continuous:
        held = [name for name in plant.sampled if name in plant.equations_use(between_samples=True)]
        plant.sample(sample.values, sample.term, sample.apply, held)
        outputs = [sample.values[name] for name in held] or [constant(0)]
        between = _RateBuilder(loop, [*(held or [""]), *noise])
        rates = between.network([*plant.rates(between.values, between.term), constant(1), *[{}] * len(outputs)])
    else:
        outputs = [
            *plant.advance(sample.values, sample.term, sample.apply),
            minus(sample.time, constant(-plant.period)),
        ]
    sample.keep(loop.sampled_terms(sample.values), outputs)
    goal, at_end = (None if each is None else condition_of(loop, each) for each in (loop.goal, loop.at_end))
    networks: tuple[Network, Network | None] = sample.network(outputs), rates
    ranges = tuple(loop.initial), tuple(loop.noise)
    return Flow(
        *ranges, plant.period, steps, *networks, condition_of(loop, loop.safe), goal, at_end, for_ever, loop.is_timeless
    )


def condition_of(loop: ClosedLoop, expression: Expression) -> Condition:
    """The network gives by how much each comparison is met."""
    builder, margins = _Builder(loop), [constant(0)]

    def of_rows(formula: Formula) -> Test:
        if not isinstance(formula, Row):
            return Joined(formula.conjunction, tuple(map(of_rows, formula.parts)))
        if dict(formula.terms).keys() == builder.time.keys():
            return Timing(formula.terms[0][1], formula.bound, formula.strict)
        margins.append(minus({CONSTANT: formula.bound}, dict(formula.terms)))
        return len(margins) - 1

    def test(condition: Expression, truth: bool) -> Test:
        """That the condition has this truth value."""
        assert isinstance(condition, Operation)
        match condition.operator, condition.operands:
            case operator, sides if operator in COMPARISONS:
                terms = (builder.term(side, builder.values) for side in sides)
                return of_rows(compare(operator if truth else _OPPOSITE[operator], *terms))
            case "not", (operand,):
                return test(operand, not truth)
            case "and" | "true" | "or" | "false" as joint, operands:
                return Joined((joint in ("and", "true")) == truth, tuple(test(each, truth) for each in operands))
            case "implies", (left, right):
                return Joined(not truth, (test(left, not truth), test(right, truth)))
        (left, right), same = condition.operands, (condition.operator == "iff") == truth
        return Joined(
            False, tuple(Joined(True, (test(left, side), test(right, side == same))) for side in (True, False))
        )

    found = test(expression, True)
    return Condition(builder.network(margins), found)


_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


@dataclass(frozen=True, eq=False)
class FlowClaim(CustomClaim):
    """A witness is an initial state and then the disturbances of each step, which stay constant within it.

    A discrete plant's path is judged by `replay`, and a continuous one's by validated integration.
    """

    flow: Flow
    name: str
    replay: Callable[[Witness], bool]
    _breaches: dict[tuple[Fraction, ...], Breach | None] = field(default_factory=dict, init=False, repr=False)

    @staticmethod
    def of(loop: ClosedLoop, steps: int, name: str, *, for_ever: bool = False) -> "FlowClaim":
        flow = flow_of(loop, steps, for_ever=for_ever)
        return FlowClaim(flow, name, lambda path: loop.failure(path, steps, arrive=not for_ever) is not None)

    @cached_property
    def digest(self) -> str:
        return data_digest(self.flow)

    @cached_property
    def _ranges(self) -> list[tuple[Fraction, Fraction]]:
        return list(chain(self.flow.initial, *[self.flow.noise] * self.flow.steps))

    def witness(self, point: Floats) -> Witness | None:
        sides = zip(point.tolist(), self._ranges, strict=True)
        path = [min(max(Fraction(value), low), high) for value, (low, high) in sides]
        return path if self.is_broken_by(path) else None

    def is_broken_by(self, witness: Witness) -> bool:
        if len(witness) != len(self._ranges):
            return False
        if not all(low <= value <= high for value, (low, high) in zip(witness, self._ranges, strict=True)):
            return False
        return self.breach(witness) is not None if self.flow.rates else self.replay(witness)

    def breach(self, witness: Witness) -> Breach | None:
        if (key := tuple(witness)) not in self._breaches:
            self._breaches[key] = find_breach(self.flow, witness)
        return self._breaches[key]

    def check(self, certificate: bytes, arithmetic: Arithmetic, deadline: float, spread: Map) -> None:
        check_flow(self.flow, arithmetic, certificate, deadline, spread)
