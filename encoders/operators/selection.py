"""Where. A condition on the inputs is supported only in the forms whose result is continuous."""

import numpy as np

from encoders.lowering.node import Lowering, Node, Tensor
from encoders.network import Error, Neurons
from specs.errors import UnsupportedModel


class Comparison(UnsupportedModel):
    """`greater > lesser`, or `>=`. To any operator but Where it is a refusal."""

    greater: Tensor
    lesser: Tensor


def compare(node: Node) -> Comparison:
    """Only as the condition of a Where."""
    comparison = Comparison("a comparison is not continuous", place=node.place)
    order = (0, 1) if node.operator.startswith("Greater") else (1, 0)
    comparison.greater, comparison.lesser = map(node.tensor, order)
    return comparison


def step(node: Node) -> UnsupportedModel:
    """In `verify` on VNN-LIB, where the result provably stays the same on the region."""
    node.refuse("this operator is not continuous")


def where(node: Node) -> Tensor | Neurons:
    """A constant condition; or a choice between the two compared values; or PyTorch's thresholded Softplus."""
    condition = node.operands[0]
    if not isinstance(condition, Comparison):
        choices, variable = node.alike((1, 2))
        node.check_size(np.broadcast(node.constant(0), *choices).shape)
        return Tensor(np.where(node.constant(0), *choices), variable)
    chosen, other, math = node.tensor(1), node.tensor(2), node.math
    for first, second, extreme in ((chosen, other, math.maximum), (other, chosen, math.minimum)):
        if _same(first, condition.greater) and _same(second, condition.lesser):
            return extreme(node.name, np.stack(np.broadcast_arrays(node.neurons(1), node.neurons(2)), axis=-1))
    if _same(chosen, condition.greater) and other.variable and not condition.lesser.variable:
        threshold = condition.lesser.array
        if threshold.size == 1 and np.array_equal(math.argument_of("softplus", other.array), chosen.array):
            math.bypass(other.array)
            jump = Error(absolute=2 * float(np.exp(-np.float64(threshold.item()))))  # softplus(x) - x < exp(-x)
            return math.combine(node.name, [(1.0, other.array)], slack=jump)
    raise condition


def _same(left: Tensor, right: Tensor) -> bool:
    return left.variable == right.variable and np.array_equal(left.array, right.array)


OPERATORS: dict[str, Lowering] = {
    **dict.fromkeys(["Greater", "GreaterOrEqual", "Less", "LessOrEqual"], compare),
    **dict.fromkeys(["Ceil", "Equal", "Floor", "Round", "Sign"], step),
    "Where": where,
}
