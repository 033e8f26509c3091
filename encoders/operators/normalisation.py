"""Normalisation by stored statistics, or by those of the tensor itself."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from encoders.lowering.node import Lowering, Node
from encoders.lowering.rounding import RoundingBuilder
from encoders.network import Error, Floats, Neurons
from encoders.operators.piecewise import clamp
from encoders.operators.reductions import REDUCERS, reduce_axes

DEFAULT_EPSILON = float(np.float32(1e-5))
LARGEST_LOSS, SMALLEST_EPSILON = 1e-3, 1e-30  # within these, rounding and underflow fit the clamp's margin
SCALE_ROUNDINGS = 8  # in gamma / sqrt(variance + epsilon), however the runtime forms it
AFFINE_ROUNDINGS = 2  # a kernel may merge its scale and shift with the statistics first


def _by_channel(values: NDArray, x: Neurons) -> NDArray:
    return values.reshape(-1, *[1] * (x.ndim - 2))


def batch_scale(node: Node) -> Floats:
    """A BatchNormalization's factor for each channel: `gamma / sqrt(variance + epsilon)`."""
    return np.asarray(node.floats(1) / np.sqrt(node.floats(4) + node.attribute("epsilon", DEFAULT_EPSILON)))


def batch_normalisation(node: Node) -> Neurons:
    """Inference mode only."""
    node.ignore("momentum")
    node.require("training_mode", 0)
    node.require("spatial", 1)
    if any(node.proto.output[1:]):
        node.refuse("it is in training mode")
    x = node.neurons()
    scale, beta, mean = (_by_channel(values, x) for values in (batch_scale(node), node.floats(2), node.floats(3)))
    return node.math.rescale(node.math.rescale(x, shift=-mean), scale, beta, roundings=SCALE_ROUNDINGS, computed=3)


def one_pass_variance(
    math: RoundingBuilder, variance: Neurons, mean: Neurons, count: int, epsilon: float = 0.0
) -> tuple[Neurons, Neurons, float]:
    """`variance + epsilon` within `loss * (variance + epsilon + mean^2)`, which covers `E[x^2] - mean^2`.

    Also the part of that error that comes from the mean, and `loss`.
    """
    loss = math.precision.gamma(3 * (count + 4))
    noise = math.noise(math.elementwise(math.name, "square", mean), loss)
    return math.combine(math.name, [(1.0, variance), (1.0, noise)], epsilon, rounding=Error(loss)), noise, loss


def _standardised(node: Node, x: Neurons, axes: Sequence[int]) -> Neurons:
    """`(x - mean) / sqrt(variance + epsilon)`, whether the variance takes one pass, two, or running updates."""
    math = node.math
    node.require("stash_type", 1)
    math.share(x)
    mean = reduce_axes(math, RoundingBuilder.mean, x, axes)
    centred = math.plus(x, mean, -1.0)
    variance = reduce_axes(math, RoundingBuilder.mean, math.apply("square", centred), axes)
    count, epsilon = x.size // mean.size, node.attribute("epsilon", DEFAULT_EPSILON)
    padded, noise, loss = one_pass_variance(math, variance, mean, count, epsilon)
    result = math.over(centred, math.apply("sqrt", padded))
    if loss > LARGEST_LOSS or epsilon < SMALLEST_EPSILON:
        return result
    # No entry passes sqrt(count * variance / padded), which bounds of a product cannot see. The root below is
    # defined only while the noise leaves 7/8 of the variance, so the clamp never changes a value.
    spare = math.combine(node.name, [(1 / 8, variance), (1.0, noise)], 0.99 * epsilon)
    math.keep(math.elementwise(node.name, "sqrt", spare))
    limit = 1.07 * (1 + 8 * loss) * count**0.5
    return clamp(math, result, -limit, limit)


def _trailing_axes(node: Node) -> range:
    rank = node.neurons().ndim
    return range(node.attribute("axis", -1) % rank, rank)


def layer_normalisation(node: Node) -> Neurons:
    """Constant scale and bias; without the outputs of statistics."""
    standard = _standardised(node, node.neurons(), _trailing_axes(node))
    return node.math.rescale(standard, node.floats(1), node.floats(2, 0.0), roundings=AFFINE_ROUNDINGS)


def instance_normalisation(node: Node) -> Neurons:
    """Constant scale and bias."""
    return _by_group(node, node.neurons().shape[1])


def group_normalisation(node: Node) -> Neurons:
    """Constant scale and bias."""
    return _by_group(node, node.attribute("num_groups"))


def _by_group(node: Node, groups: int) -> Neurons:
    x = node.neurons()
    scale, shift = (_by_channel(np.repeat(v, x.shape[1] // len(v)), x) for v in (node.floats(1), node.floats(2)))
    standard = _standardised(node, x.reshape(len(x), groups, -1), [2]).reshape(x.shape)
    return node.math.rescale(standard, scale, shift, roundings=AFFINE_ROUNDINGS)


def rms_normalisation(node: Node) -> Neurons:
    """Constant scale."""
    math, x = node.math, node.neurons()
    node.require("stash_type", 1)
    mean_square = reduce_axes(math, RoundingBuilder.mean, math.apply("square", x), _trailing_axes(node))
    size = math.apply("sqrt", math.rescale(mean_square, shift=node.attribute("epsilon", DEFAULT_EPSILON)))
    return math.rescale(math.over(x, size), node.floats(1))


def lp_normalisation(node: Node) -> Neurons:
    """No proof where the norm can be 0."""
    x, reducer = node.neurons(), REDUCERS[f"ReduceL{node.require('p', 2, 1)}"]
    return node.math.over(x, reduce_axes(node.math, reducer, x, [node.attribute("axis", -1)]))


OPERATORS: dict[str, Lowering] = {
    "BatchNormalization": batch_normalisation,
    "GroupNormalization": group_normalisation,
    "InstanceNormalization": instance_normalisation,
    "LayerNormalization": layer_normalisation,
    "LpNormalization": lp_normalisation,
    "RMSNormalization": rms_normalisation,
}
