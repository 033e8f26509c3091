"""A requirement's limits, as lines in a plot."""

from collections.abc import Iterator
from typing import Literal

from analyses.evidence import Cell, Series
from specs.expressions.numeric import FUNCTIONS, evaluate
from specs.expressions.tree import COMPARISONS, Expression, Name, Operation, names, walk


def limits(condition: Expression, name: str) -> Iterator[float]:
    """The numbers with which a quantity, or its size, is compared."""
    for node in walk(condition):
        if isinstance(node, Operation) and node.operator in COMPARISONS:
            for side, other in (node.operands, node.operands[::-1]):
                if side in (Name(name), Operation("abs", (Name(name),))) and _is_constant(other):
                    limit = float(evaluate(other, {}))
                    yield from (limit,) if isinstance(side, Name) else (-limit, limit)


def _is_constant(expression: Expression) -> bool:
    operators = {node.operator for node in walk(expression) if isinstance(node, Operation)}
    return not names(expression) and operators <= FUNCTIONS.keys()


def limit_lines(condition: Expression, name: str, kind: Literal["hline", "vline"] = "hline") -> list[Series]:
    """No series if the condition sets no limit on this quantity."""
    found: list[Cell] = [*sorted(set(limits(condition, name)))]
    x, y = ([], found) if kind == "hline" else (found, [])
    return [Series(kind, f"limit on {name}", x, y, tone="reference")] if found else []
