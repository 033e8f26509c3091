"""The graph that a formula is evaluated on: few operators, and one node for equal sub-formulas."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from specs.errors import InputError
from specs.expressions.tree import COMPARISONS, Expression, Operation, Window

MAX_DEPTH = 130  # the visitor recurses, with several calls to a node
STEPS = {"next": 1, "s_next": 1, "prev": -1, "s_prev": -1}
WINDOWS_AHEAD, WINDOWS_BACK = ("always", "eventually", "until"), ("historically", "once", "since")


@dataclass(frozen=True, eq=False)
class Node:
    source: Operation  # with a derived operator spelt out
    written: Operation
    children: tuple["Node", ...]  # none for a comparison
    depth: int


def _of(operator: str, *operands: Expression) -> Operation:
    return Operation(operator, operands)


def reduced(formula: Operation) -> Operation:
    """The formula with its top operator, if a derived one, spelt out, and a long `and` or `or` halved."""
    match formula:
        case Operation("iff", (left, right)):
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
    """A formula's nodes, children first and the root last."""
    nodes: dict[Expression, Node] = {}

    def node_of(part: Expression) -> Node:
        assert isinstance(part, Operation)
        if part in nodes:
            return nodes[part]
        plain = reduced(part)
        children = () if is_atom(plain) else tuple(map(node_of, plain.operands))
        node = Node(plain, part, children, 1 + max((child.depth for child in children), default=0))
        if node.depth > MAX_DEPTH:
            raise InputError(f"with iff, xor, unless, rise and fall spelt out, the formula is over {MAX_DEPTH} deep")
        nodes[part] = node
        return node

    node_of(formula)
    return list(nodes.values())
