"""Finds patterns backwards from a node, as an optimiser sees them once it has removed the nodes that do nothing."""

from collections.abc import Iterator

import numpy as np

from encoders.lowering.node import Node, Tensor

CASTS = {"Cast", "CastLike"}
MOVES = CASTS | {"Dropout", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}
NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}


def constant_step(node: Node | None, *operators: str) -> tuple[Tensor, Tensor] | None:
    """`(x, c)` if the node is one of these binary operators, applied to x and a constant c."""
    if node is None or node.operator not in operators or len(node.operands) != 2:
        return None
    x, c = node.tensor(0), node.tensor(1)
    if node.operator in ("Add", "Mul", "Sum") and not x.variable and (c.variable or x.array.size < c.array.size):
        x, c = c, x
    return None if c.variable else (x, c)


def moves_behind(tensor: Tensor) -> Iterator[Tensor]:
    """The tensor, then each earlier one whose values it only moves about."""
    yield tensor
    while node := tensor.producer:
        step = constant_step(node, *NEUTRAL)
        if node.operator in MOVES:
            tensor = node.tensor(0)
        elif step and step[1].array.size == 1 and step[1].array.item() == NEUTRAL[node.operator]:
            tensor = step[0]
        else:
            return
        yield tensor


def before_moves(tensor: Tensor) -> Tensor:
    return [*moves_behind(tensor)][-1]


def identities(tensor: Tensor) -> np.ndarray:
    """Its array, in a form that is the same for all readers, though each has its own rounding to float16."""
    node = tensor.producer
    return node.math.before_narrowing(tensor.array) if node and tensor.variable and tensor.element else tensor.array


def before_no_ops(tensor: Tensor) -> Tensor:
    """The earliest tensor with the same values in the same places."""
    for earlier in moves_behind(tensor):
        is_cast = tensor.producer and tensor.producer.operator in CASTS
        if earlier is tensor or is_cast or np.array_equal(identities(earlier), identities(tensor)):
            tensor = earlier
    return tensor


def made_by(tensor: Tensor, operator: str) -> Node | None:
    """The node that computes the tensor, if it is this operator."""
    node = before_no_ops(tensor).producer
    return node if node and node.operator == operator else None


def operand_made_by(node: Node | None, operator: str) -> tuple[Node, int] | tuple[None, int]:
    """The node of this operator that computes one of a binary node's operands, and which operand that is."""
    for index in (0, 1):
        if node and (found := made_by(node.tensor(index), operator)):
            return found, index
    return None, 0
