"""Builds rtamt's tree from ours. rtamt's own text reader misreads arithmetic and skips characters."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from rtamt.semantics.interval.interval import Interval
from rtamt.syntax.node.ltl.always import Always
from rtamt.syntax.node.ltl.conjunction import Conjunction
from rtamt.syntax.node.ltl.disjunction import Disjunction
from rtamt.syntax.node.ltl.eventually import Eventually
from rtamt.syntax.node.ltl.historically import Historically
from rtamt.syntax.node.ltl.implies import Implies
from rtamt.syntax.node.ltl.neg import Neg
from rtamt.syntax.node.ltl.next import Next
from rtamt.syntax.node.ltl.once import Once
from rtamt.syntax.node.ltl.previous import Previous
from rtamt.syntax.node.ltl.since import Since
from rtamt.syntax.node.ltl.strong_next import StrongNext
from rtamt.syntax.node.ltl.strong_previous import StrongPrevious
from rtamt.syntax.node.ltl.until import Until
from rtamt.syntax.node.ltl.variable import Variable
from rtamt.syntax.node.stl.timed_always import TimedAlways
from rtamt.syntax.node.stl.timed_eventually import TimedEventually
from rtamt.syntax.node.stl.timed_historically import TimedHistorically
from rtamt.syntax.node.stl.timed_once import TimedOnce
from rtamt.syntax.node.stl.timed_since import TimedSince
from rtamt.syntax.node.stl.timed_until import TimedUntil

from specs.errors import InputError
from specs.expressions.tree import COMPARISONS, Expression, Operation, Window

Node = Any  # rtamt has no type annotations. Each of our nodes has a `source`: the Operation that it stands for

MAX_DEPTH = 130  # the visitor recurses, with several calls to a node
STEPS = {"next": 1, "s_next": 1, "prev": -1, "s_prev": -1}
WINDOWS_AHEAD, WINDOWS_BACK = ("always", "eventually", "until"), ("historically", "once", "since")

_UNTIMED = {
    "not": Neg,
    "and": Conjunction,
    "or": Disjunction,
    "implies": Implies,
    **dict(zip(STEPS, (Next, StrongNext, Previous, StrongPrevious), strict=True)),
    **dict(zip(WINDOWS_AHEAD + WINDOWS_BACK, (Always, Eventually, Until, Historically, Once, Since), strict=True)),
}
_TIMED = {
    Always: TimedAlways,
    Eventually: TimedEventually,
    Until: TimedUntil,
    Historically: TimedHistorically,
    Once: TimedOnce,
    Since: TimedSince,
}


def _of(operator: str, *operands: Expression) -> Operation:
    return Operation(operator, operands)


def reduced(formula: Operation) -> Operation:
    """The formula with its top operator, if a derived one, spelt out, and a long `and` or `or` halved."""
    match formula:
        case Operation("iff", (left, right)):  # rtamt's own scores two true operands below zero
            return _of("and", _of("or", _of("not", left), right), _of("or", left, _of("not", right)))
        case Operation("xor", (left, right)):
            return _of("not", reduced(_of("iff", left, right)))
        case Operation("unless", (left, right), window):
            throughout = Operation("always", (left,), window and Window(Fraction(0), window.high, window.unit))
            return _of("or", throughout, Operation("until", (left, right), window))
        case Operation("rise", (operand,)):
            return _of("and", _of("not", _of("s_prev", operand)), operand)
        case Operation("fall", (operand,)):
            return _of("and", _of("prev", operand), _of("not", operand))
        case Operation("and" | "or" as joint, parts) if len(parts) > 2:
            halves: Sequence[tuple[Expression, ...]] = (parts[: len(parts) // 2], parts[len(parts) // 2 :])
            return _of(joint, *(_of(joint, *half) if half[1:] else half[0] for half in halves))
    return formula


def is_atom(formula: Operation) -> bool:
    return formula.operator in (*COMPARISONS, "true", "false")


def build(formula: Expression) -> list[Node]:
    """rtamt's nodes for a formula, children first and the root last. Equal sub-formulas share a node.

    A comparison becomes a variable, whose value is the comparison's margin.
    """
    nodes: dict[Expression, Node] = {}

    def node_of(part: Expression) -> Node:
        assert isinstance(part, Operation)
        if part in nodes:
            return nodes[part]
        plain = reduced(part)
        if is_atom(plain):
            node = Variable(f"margin{len(nodes)}")
        else:
            children, kind = [node_of(operand) for operand in plain.operands], _UNTIMED[plain.operator]
            window = plain.window
            node = _TIMED[kind](*children, Interval(window.low, window.high)) if window else kind(*children)
            # rtamt joins its children's names and variables, which doubles at each shared node.
            node.children, node.name, node.out_vars = children, "", []
        node.source, node.written = plain, part
        node.depth = 1 + max((child.depth for child in node.children), default=0)
        if node.depth > MAX_DEPTH:
            raise InputError(f"with iff, xor, unless, rise and fall spelt out, the formula is over {MAX_DEPTH} deep")
        nodes[part] = node
        return node

    node_of(formula)
    return list(nodes.values())
