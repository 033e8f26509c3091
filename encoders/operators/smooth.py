"""Smooth activations and functions: those of the graph, and those composed from them."""

from math import pi, sqrt

import numpy as np

from encoders.lowering.node import Lowering, Node
from encoders.lowering.rounding import RoundingBuilder
from encoders.network import Neurons
from encoders.operators.piecewise import clamp, magnitude
from encoders.precision import ACCURACY, stored

GELU_CUBIC = 0.044715
SELU_ALPHA, SELU_GAMMA = np.float32(1.6732632423543772), np.float32(1.0507009873554805)


def _reused(node: Node) -> Neurons:
    """The first operand, for a formula that reads it twice."""
    x = node.neurons()
    node.math.share(x)
    return x


def primitive(node: Node) -> Neurons:
    return node.math.apply(node.operator.lower(), node.neurons())


def tangent(node: Node) -> Neurons:
    x = node.neurons()
    return node.math.over(node.math.apply("sin", x), node.math.apply("cos", x))


def hyperbolic(node: Node) -> Neurons:
    math, x = node.math, _reused(node)
    rising, falling = math.apply("exp", np.stack([x, math.rescale(x, -1.0)]))
    terms = [(0.5, rising), (0.5 if node.operator == "Cosh" else -0.5, falling)]
    return math.combine(node.name, terms, rounding=math.precision.error(2))


def arc_cosine(node: Node) -> Neurons:
    angle = node.math.elementwise(node.name, "asin", node.neurons())
    rounding = node.math.precision.error(ACCURACY["asin"][0])
    return node.math.combine(node.name, [(-1.0, angle)], pi / 2, rounding=rounding, slack=stored(1))


def area_tangent(node: Node) -> Neurons:
    """No proof where the operand can be 1 in size."""
    math, x = node.math, node.neurons()
    sides = np.stack([math.combine(node.name, [(sign, x)], 1.0) for sign in (1.0, -1.0)])
    rising, falling = math.elementwise(node.name, "log", sides)
    return math.combine(node.name, [(0.5, rising), (-0.5, falling)], rounding=math.precision.error(10, 4))


def exponential_unit(math: RoundingBuilder, x: Neurons, alpha: float, rate: float = 1.0) -> Neurons:
    """`relu(x) + alpha * (exp(min(x, 0) / rate) - 1)`."""
    negative_part = math.apply("relu", math.combine(math.name, [(-1.0, x)]))
    decay = math.apply("exp", math.divide(negative_part, -rate))
    terms = [(1.0, math.apply("relu", x)), (alpha, decay)]
    return math.combine(math.name, terms, -alpha, rounding=math.precision.error(2))


def elu(node: Node) -> Neurons:
    return exponential_unit(node.math, node.neurons(), node.attribute("alpha", 1.0))


def celu(node: Node) -> Neurons:
    """Positive alpha."""
    if (alpha := node.attribute("alpha", 1.0)) <= 0:
        node.refuse(f"alpha={alpha} is not supported")
    return exponential_unit(node.math, node.neurons(), alpha, alpha)


def selu(node: Node) -> Neurons:
    unit = exponential_unit(node.math, node.neurons(), float(node.attribute("alpha", SELU_ALPHA)))
    return node.math.rescale(unit, node.attribute("gamma", SELU_GAMMA))


def gelu(node: Node) -> Neurons:
    """Exact or with `approximate="tanh"`."""
    math, x = node.math, _reused(node)
    if node.require("approximate", "none", "tanh") == "none":
        step = math.apply("erf", math.rescale(x, sqrt(0.5), roundings=1, computed=1))
    else:
        terms = [(sqrt(2 / pi), x), (sqrt(2 / pi) * GELU_CUBIC, math.times(math.apply("square", x), x))]
        step = math.apply("tanh", math.combine(node.name, terms, rounding=math.precision.error(6), slack=stored(4)))
    return math.times(x, math.rescale(step, 0.5, 0.5))


def softsign_of(math: RoundingBuilder, x: Neurons) -> Neurons:
    return math.over(x, math.rescale(magnitude(math, x), shift=1.0))


def softsign(node: Node) -> Neurons:
    return softsign_of(node.math, node.neurons())


def swish(node: Node) -> Neurons:
    math, x = node.math, _reused(node)
    return math.times(x, math.apply("sigmoid", math.rescale(x, node.attribute("alpha", 1.0))))


def hard_swish(node: Node) -> Neurons:
    math, x = node.math, _reused(node)
    return math.times(x, clamp(math, math.rescale(x, 1 / 6, 0.5, roundings=1, computed=1), 0.0, 1.0))


def mish(node: Node) -> Neurons:
    math, x = node.math, node.neurons()
    return math.times(x, math.apply("tanh", math.apply("softplus", x)))


OPERATORS: dict[str, Lowering] = {function.capitalize(): primitive for function in ACCURACY if function != "square"} | {
    "Acos": arc_cosine,
    "Atanh": area_tangent,
    "Celu": celu,
    "Cosh": hyperbolic,
    "Elu": elu,
    "Gelu": gelu,
    "HardSwish": hard_swish,
    "Mish": mish,
    "Selu": selu,
    "Sinh": hyperbolic,
    "Softsign": softsign,
    "Swish": swish,
    "Tan": tangent,
}
