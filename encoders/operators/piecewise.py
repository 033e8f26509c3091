"""Piecewise-linear functions, all built from ReLU. Their helper layers are exact, as the operations themselves are."""

import numpy as np
from numpy.typing import ArrayLike

from encoders.lowering.node import Lowering, Node
from encoders.lowering.rounding import RoundingBuilder
from encoders.network import EXACT, Error, Floats, Neurons
from encoders.precision import is_power_of_two, stored, sum_residual

FAR = 2.0**16  # written as bound - relu(bound - x), a bound beyond this would swallow the digits of x


def _slack_of_sum(left: ArrayLike, right: ArrayLike) -> Error:
    return stored(int(np.any(sum_residual(left, right))))


def clamp(math: RoundingBuilder, x: Neurons, low: ArrayLike = -np.inf, high: ArrayLike = np.inf) -> Neurons:
    """`min(max(x, low), high)`. The ReLUs are nested, so that plain intervals find the range."""
    low, high = np.asarray(low, np.float64), np.asarray(high, np.float64)
    if low.any() and max(np.abs(low).max(), np.abs(high).max()) <= FAR:
        excess = math.apply("relu", math.combine(math.name, [(1.0, x)], -low))
        room = math.combine(math.name, [(-1.0, excess)], high - low, slack=_slack_of_sum(high, -low))
        return math.combine(math.name, [(-1.0, math.apply("relu", room))], high)
    return _limit(math, _limit(math, x, low, 1.0), high, -1.0)


def _limit(math: RoundingBuilder, x: Neurons, bound: Floats, sign: float) -> Neurons:
    """`max(x, bound)` for sign 1 and `min(x, bound)` for sign -1."""
    x = np.broadcast_to(x, np.broadcast_shapes(x.shape, bound.shape))
    absent = sign * bound <= -float(np.finfo(math.element_type).max)
    if absent.all():
        return x
    if absent.any():
        return np.where(absent, x, _limit(math, x, np.where(absent, 0.0, bound), sign))
    if sign > 0 and not bound.any():
        return math.apply("relu", x)
    if (sign * bound).min() < -FAR:
        beyond = math.apply("relu", math.combine(math.name, [(-sign, x)], sign * bound))
        return math.combine(math.name, [(1.0, x), (sign, beyond)])
    within = math.apply("relu", math.combine(math.name, [(sign, x)], -sign * bound))
    return math.combine(math.name, [(sign, within)], bound)


def leaky(math: RoundingBuilder, x: Neurons, slope: ArrayLike) -> Neurons:
    """`slope * x + (1 - slope) * relu(x)`."""
    slope = np.asarray(slope, np.float64)
    if not slope.any():
        return math.apply("relu", x)
    rounding = EXACT if (np.abs(slope) == 1).all() else math.precision.error(int(not is_power_of_two(slope).all()))
    terms = [(slope, x), (1 - slope, math.apply("relu", x))]
    return math.combine(math.name, terms, rounding=rounding, slack=_slack_of_sum(1.0, -slope))


def magnitude(math: RoundingBuilder, x: Neurons) -> Neurons:
    """|x| as relu(x) + relu(-x). It costs a second ReLU, but is plainly not negative, as a divisor must be."""
    both = math.apply("relu", np.stack([x, math.combine(math.name, [(-1.0, x)])]))
    return math.combine(math.name, [(1.0, both[0]), (1.0, both[1])])


def hard_gate(math: RoundingBuilder, x: Neurons, slope: float, offset: float) -> Neurons:
    """The hard sigmoid, `clip(slope * x + offset, 0, 1)`."""
    return clamp(math, math.rescale(x, slope, offset), 0.0, 1.0)


def relu(node: Node) -> Neurons:
    return node.math.apply("relu", node.neurons())


def leaky_relu(node: Node) -> Neurons:
    return leaky(node.math, node.neurons(), node.attribute("alpha", np.float32(0.01)))


def parametric_relu(node: Node) -> Neurons:
    """Constant slopes."""
    return leaky(node.math, node.neurons(), node.floats(1))


def absolute(node: Node) -> Neurons:
    return leaky(node.math, node.neurons(), -1.0)


def clip(node: Node) -> Neurons:
    if not node.is_variable(1) and not node.is_variable(2):
        return clamp(node.math, node.neurons(), node.setting("min", 1, -np.inf), node.setting("max", 2, np.inf))
    x = node.neurons()
    for index, extreme in ((1, node.math.maximum), (2, node.math.minimum)):
        if node.has(index):
            x = extreme(node.name, np.stack(np.broadcast_arrays(x, node.neurons(index)), axis=-1))
    return x


def hard_sigmoid(node: Node) -> Neurons:
    return hard_gate(node.math, node.neurons(), node.attribute("alpha", np.float32(0.2)), node.attribute("beta", 0.5))


def extremum(node: Node) -> Neurons:
    largest, indices = node.operator == "Max", range(len(node.operands))
    variables = np.broadcast_arrays(*(node.neurons(index) for index in indices if node.is_variable(index)))
    x = (node.math.maximum if largest else node.math.minimum)(node.name, np.stack(variables, axis=-1))
    for index in indices:
        if not node.is_variable(index):
            x = _limit(node.math, x, node.floats(index), 1.0 if largest else -1.0)
    return x


OPERATORS: dict[str, Lowering] = {
    "Abs": absolute,
    "Clip": clip,
    "HardSigmoid": hard_sigmoid,
    "LeakyRelu": leaky_relu,
    "Max": extremum,
    "Min": extremum,
    "PRelu": parametric_relu,
    "Relu": relu,
}
