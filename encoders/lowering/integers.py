"""Tensors of integers or truth values that the model computes. Their neurons hold the same numbers, exactly."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from encoders.functions import LARGEST_WHOLE
from encoders.lowering.node import Lowering, Node, Result, Tensor
from encoders.network import Neurons

TRUTH = np.dtype(bool)
# Their formulas are the same on integers as on real numbers, which is not so for a division or a mean.
ARITHMETIC = {"Abs", "Add", "Clip", "CumSum", "Max", "Min", "Mul", "Neg", "ReduceMax", "ReduceMin", "ReduceSum", "Sub"}


def limits(node: Node, dtype: np.dtype) -> tuple[float, float]:
    """The values that neither wrap around in this type nor lose digits in the network's floating-point one."""
    if dtype == TRUTH:
        return 0, 1
    exact = min(2.0 ** (np.finfo(node.math.element_type).nmant + 1), LARGEST_WHOLE)
    return max(np.iinfo(dtype).min, -exact), min(np.iinfo(dtype).max, exact)


def require_within(node: Node, x: Neurons, low: float, high: float) -> None:
    """Block any proof where whole numbers may leave this range: a root is undefined there."""
    room = [node.math.combine(node.name, [(sign, x)], 0.5 - sign * end) for sign, end in ((1.0, low), (-1.0, high))]
    node.math.keep(node.math.elementwise(node.name, "sqrt", np.stack(room)))


def integer_tensor(node: Node, x: Neurons, dtype: np.dtype) -> Tensor:
    """Whole neurons, as a tensor of a type that must hold them."""
    require_within(node, x, *limits(node, dtype))
    return Tensor(x, True, integer=dtype)


def lower_on_integers(node: Node, lowering: Lowering, only_moves: bool) -> Result | Sequence[Result]:
    """A node whose lowering does not know of types, and that reads a tensor of integers."""
    dtype = next(x.integer for x in node.operands if isinstance(x, Tensor) and x.integer is not None)
    if not only_moves and node.operator not in ARITHMETIC:
        node.refuse(f"this operator is not supported on {dtype} values that depend on the inputs")
    lowered = lowering(node)
    if only_moves:
        results = lowered if isinstance(lowered, Sequence) else [lowered]
        return [replace(x, integer=dtype) if isinstance(x, Tensor) and x.variable else x for x in results]
    assert isinstance(lowered, np.ndarray | np.integer)
    # The lowering allows for a floating-point error, which integers do not have.
    return integer_tensor(node, node.math.whole(node.name, np.asarray(lowered)), dtype)
