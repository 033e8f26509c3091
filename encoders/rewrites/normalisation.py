"""Normalisations that are spelt out in elementary nodes, and that onnxruntime replaces by one kernel."""

from typing import NamedTuple

import numpy as np

from encoders.lowering.matching import constant_step, made_by, operand_made_by
from encoders.lowering.node import Node, Tensor
from encoders.network import Neurons
from encoders.operators.algebra import add_tensors, multiply_tensors
from encoders.operators.normalisation import DEFAULT_EPSILON, one_pass_variance


class RootMeanSquare(NamedTuple):
    """The nodes of `x / sqrt(mean(x ** p) + epsilon) * gain`, with the operands of each in either order."""

    power: Node
    mean: Node
    padded: Node
    root: Node
    quotient: Node
    gain: Tensor
    epsilon: Tensor

    @classmethod
    def ending_in(cls, product: Node | None) -> "RootMeanSquare | None":
        quotient, side = operand_made_by(product, "Div")
        root, _ = operand_made_by(quotient, "Sqrt")
        padded = root and made_by(root.tensor(0), "Add")
        mean, mean_side = operand_made_by(padded, "ReduceMean")
        if not (product and quotient and root and padded and mean and (power := made_by(mean.tensor(0), "Pow"))):
            return None
        return cls(power, mean, padded, root, quotient, product.tensor(1 - side), padded.tensor(1 - mean_side))

    def oddity(self) -> str:
        """How the nodes differ from the kernel's formula, if they do."""
        exponent, epsilon = self.power.tensor(1), self.epsilon
        if exponent.variable or (exponent.array != 2).any():
            return "its exponent is not 2"
        if not made_by(self.quotient.tensor(1), "Sqrt"):
            return "the root is not the divisor"
        if _drops_axes(self.mean):
            return "a mean has keepdims=0"
        if epsilon.variable or epsilon.array.dtype != np.float32 or np.ptp(epsilon.array):
            return "its epsilon is not one float32 constant"
        if epsilon.array.min() < 0:
            return "its epsilon is negative"
        if epsilon is self.padded.tensor(0) and (epsilon.array != DEFAULT_EPSILON).any():
            return "its epsilon is the first operand of Add"
        return ""


def _drops_axes(mean: Node) -> bool:
    return not mean.attribute("keepdims", 1) and mean.result.array.size > 1


def _refuse(node: Node, oddity: str) -> None:
    node.refuse(f"onnxruntime may run the nodes that end here as a standard normalisation, although {oddity}")


def refuse_lookalike(node: Node, result: Neurons) -> Neurons:
    if (match := RootMeanSquare.ending_in(node)) and (oddity := match.oddity()):
        _refuse(node, oddity)
    return result


def cover_one_pass(node: Node, result: Neurons) -> Neurons:
    """At the Add that ends a layer normalisation: compute it again from a variance that may have taken one pass."""
    product, side = operand_made_by(node, "Mul")
    if not product or not (match := RootMeanSquare.ending_in(product)):
        return result
    differences = [made_by(reader.tensor(0), "Sub") for reader in (match.quotient, match.power)]
    for difference in differences:
        mean, mean_side = operand_made_by(difference, "ReduceMean")
        if not mean or not mean.result.variable:
            return result
        if mean_side == 0 or _drops_axes(mean):
            _refuse(node, "the mean comes first in Sub" if mean_side == 0 else "a mean has keepdims=0")
    assert mean
    x, means, math = mean.tensor(0), mean.result.array, node.math
    axes = np.size(mean.setting("axes", 1, []))
    if match.gain.array.ndim > axes or means.shape != match.mean.result.array.shape:
        return result  # no release fuses these
    _cover_reordered_sum(node, x)
    for replaced in (match.root, match.quotient, product):
        math.bypass(replaced.result.array)
    padded = one_pass_variance(math, match.padded.result.array, means, x.array.size // means.size)[0]
    standard = math.over(match.quotient.neurons(0), math.apply("sqrt", padded))
    scaled = multiply_tensors(math, Tensor(standard, True), match.gain)
    return add_tensors(math, Tensor(scaled, True), node.tensor(1 - side))


def cover_skip_connection(node: Node, result: Neurons) -> Neurons:
    x = node.tensor(0)
    if x.array.ndim == 3 and made_by(x, "Add") and node.attribute("axis", -1) % 3 != 2 and node.constant(1).ndim == 1:
        node.refuse("after an Add, onnxruntime normalises over the last axis only, whatever `axis` says")
    _cover_reordered_sum(node, x)
    return result


def _cover_reordered_sum(node: Node, x: Tensor) -> None:
    """`(a + bias) + skip` may be computed as `(a + skip) + bias`, which rounds `skip` twice."""
    if x.array.ndim != 3 or not x.variable or not (total := made_by(x, "Add")):
        return
    math, sums = node.math, total.result.array
    has_bias = any(constant_step(made_by(total.tensor(index), "Add"), "Add") for index in (0, 1))
    if has_bias and np.min(math.layer_of(sums).rounding.relative) < math.precision.gamma(2):
        math.charge(sums, math.precision.error(1))
