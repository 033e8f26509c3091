"""Elementwise math."""

from functools import reduce

import numpy as np
from numpy.typing import NDArray

from encoders.lowering.node import Lowering, Node, Tensor
from encoders.lowering.rounding import RoundingBuilder
from encoders.network import Neurons, Staircase
from encoders.precision import ACCURACY

LARGEST_WHOLE_POWER = 64
POW_ROUNDINGS = 6


def add_tensors(math: RoundingBuilder, left: Tensor, right: Tensor, sign: float = 1.0) -> Neurons:
    """`left + sign * right`, where at least one is variable."""
    if left.variable and right.variable:
        return math.plus(left.array, right.array, sign)
    x, scale, shift = (left.array, 1.0, sign * right.array) if left.variable else (right.array, sign, left.array)
    if (masked := math.masks(shift)).any():  # Softmax leaves these entries out, and any other reader is refused
        math.keep(x)
        return np.where(masked, math.constant(math.name, -np.inf), math.rescale(x, scale, np.where(masked, 0, shift)))
    return math.rescale(x, scale, shift, roundings=math.precision.replacement_roundings(shift))


def add(node: Node) -> Neurons:
    return add_tensors(node.math, node.tensor(0), node.tensor(1))


def subtract(node: Node) -> Neurons:
    return add_tensors(node.math, node.tensor(0), node.tensor(1), -1.0)


def negate(node: Node) -> Neurons:
    return node.math.rescale(node.neurons(), -1.0)


def multiply_tensors(math: RoundingBuilder, left: Tensor, right: Tensor) -> Neurons:
    """`left * right`, where at least one is variable."""
    if left.variable and right.variable:
        source = math.only_layer_of(right.array)
        if source and isinstance(source[0], Staircase):  # the search settles a product by a step that comes first
            left, right = right, left
        return math.times(left.array, right.array)
    x, factor = (left.array, right.array) if left.variable else (right.array, left.array)
    return math.rescale(x, factor, roundings=math.precision.replacement_roundings(factor))


def multiply(node: Node) -> Neurons:
    return multiply_tensors(node.math, node.tensor(0), node.tensor(1))


def multiply_or_clear(node: Node) -> Neurons | Tensor:
    """A product with zeros is a constant."""
    for own, other in ((0, 1), (1, 0)):
        # skl2onnx makes constants so, and then chooses a bin by an exact tie with them.
        factor = node.tensor(other)
        if not factor.variable and factor.array.dtype in (np.float32, np.float64) and not factor.array.any():
            node.math.keep(x := node.neurons(own))
            return Tensor(np.zeros(np.broadcast(x, factor.array).shape, factor.array.dtype))
    return multiply(node)


def divide(node: Node) -> Neurons:
    """No proof where the divisor can be 0."""
    if not node.is_variable(1):
        return node.math.divide(node.neurons(), node.floats(1))
    if node.is_variable(0):
        return node.math.over(node.neurons(0), node.neurons(1))
    return node.math.rescale(node.math.apply("reciprocal", node.neurons(1)), node.floats(0))


def sum_(node: Node) -> Neurons:
    if len(node.operands) == 2:
        return add(node)
    return node.math.total(np.stack(np.broadcast_arrays(*map(node.neurons, range(len(node.operands)))), axis=-1))


def mean(node: Node) -> Neurons:
    return node.math.divide(sum_(node), len(node.operands))


def power(node: Node) -> Neurons:
    """The base must be positive unless the exponent is a constant whole number or half."""
    if node.is_variable(1):
        if node.is_variable(0):
            exponent = node.math.times(node.math.apply("log", node.neurons(0)), node.neurons(1))
        elif node.constant(0).dtype.kind != "f":
            node.refuse("a power of an integer is rounded to an integer, which is not continuous")
        else:
            node.takes_type_of(node.constant(0))
            logarithm = np.log(node.floats(0))
            exponent = node.math.rescale(node.neurons(1), logarithm, roundings=ACCURACY["log"][0], computed=2)
        return node.math.apply("exp", exponent)
    x, exponents = np.broadcast_arrays(node.neurons(), node.floats(1))
    result = np.empty(x.shape, np.int64)
    for value in np.unique(exponents):
        result[exponents == value] = _constant_power(node.math, x[exponents == value], float(value))
    return result


def _constant_power(math: RoundingBuilder, x: Neurons, exponent: float) -> NDArray:
    if exponent in (0, 1):
        return x if exponent else math.constant(math.name, np.ones(x.shape))
    if abs(exponent) > LARGEST_WHOLE_POWER or not (2 * exponent).is_integer():
        return math.apply("exp", math.rescale(math.apply("log", x), exponent))
    # Each step takes the error of a whole call of pow, which covers repeated multiplication too.
    name, rounding = math.name, math.precision.error(1 if exponent in (2, 3) else POW_ROUNDINGS)
    whole = int(abs(exponent))
    factors = [math.apply("sqrt", x, rounding)] if abs(exponent) > whole else []
    for bit in range(whole.bit_length()):  # exponentiation by squaring
        if bit:
            x = math.apply("square", x, rounding)
        if whole >> bit & 1:
            factors.append(x)
    result = reduce(lambda left, right: math.product(name, left, right, rounding=rounding), factors)
    return math.apply("reciprocal", result, rounding) if exponent < 0 else result


OPERATORS: dict[str, Lowering] = {
    "Add": add,
    "Div": divide,
    "Mean": mean,
    "Mul": multiply_or_clear,
    "Neg": negate,
    "Pow": power,
    "Sub": subtract,
    "Sum": sum_,
}
