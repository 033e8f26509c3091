"""Folds a scale and a shift into the affine layer before them, with all that this does to its errors."""

from dataclasses import replace

import numpy as np

from encoders.network import EXACT, Affine, Error, Floats, Neurons
from encoders.precision import HEADROOM, Precision, compound, product_is_exact, stored, sum_residual, worst_relative


def fuse(
    layer: Affine, index: Neurons, scale: Floats, shift: Floats, rounding: Error, slack: Error, precision: Precision
) -> Affine | None:
    """The layer whose neurons `index` are `scale * neuron + shift`, or None if its shared weights cannot take that.

    `rounding` and `slack` are the scalar errors of that step. The result covers both ways to run it: step by step,
    and with the scale multiplied into the weights and the shift added anywhere in the sum.
    """
    groups, channels, terms = layer.weights.shape
    row_scale, offset = _scatter(scale, index, groups * channels, 1.0), _scatter(shift, index, layer.size, 0.0)
    if row_scale is None or offset is None:
        return None
    weights, exact, lost = layer.weights, True, 0.0
    gain: float | Floats = 1.0
    scaled_bias = layer.bias
    if (row_scale != 1).any():
        factors = row_scale.reshape(groups, channels, 1)
        weights = layer.weights * factors
        if _hides_overflow(layer, factors) or np.abs(weights).max() > precision.limit:
            return None
        repeated = np.tile(row_scale, layer.size // len(row_scale))
        gain, scaled_bias = np.abs(repeated), layer.bias * repeated
        exact = product_is_exact(layer.weights, factors) and product_is_exact(layer.bias, repeated)
        lost = _weight_underflow(weights, precision)
    bias = scaled_bias + offset
    # An error is relative to |bias|, but was made on its two parts, which may cancel.
    cancelled = np.where(scaled_bias * offset < 0, 2 * np.minimum(np.abs(scaled_bias), np.abs(offset)), 0.0)
    residual = sum_residual(scaled_bias, offset)
    slack = compound(compound(layer.slack, slack, gain), EXACT if exact else stored(1))
    rounding = compound(layer.rounding, rounding, gain)
    rounding = _widened(rounding, terms, cancelled + residual, lost)
    slack = _widened(slack, terms, cancelled, 2 * residual)
    return replace(layer, weights=weights, bias=bias, rounding=rounding, slack=slack)


def _scatter(values: Floats, index: Neurons, size: int, default: float) -> Floats | None:
    """`values` at `index` modulo `size`, or None where two of them disagree."""
    places, result = index % size, np.full(size, default)
    result[places] = values
    return result if (result[places] == values).all() else None


def _hides_overflow(layer: Affine, factors: Floats) -> bool:
    """Whether a value that fusing hides could overflow while the operands and the result are within the headroom."""
    before = np.abs(layer.weights).sum(axis=2, keepdims=True) + np.abs(layer.bias).max() / HEADROOM
    return bool(((before > HEADROOM / 2) & (np.abs(factors) < 1)).any())


def _weight_underflow(weights: Floats, precision: Precision) -> float:
    """What is lost if the runtime's own product of weight and scale is subnormal, for the largest operand allowed."""
    subnormal = (np.abs(weights) < precision.tiny) & (weights != 0)
    return float(subnormal.sum(axis=2).max()) * precision.smallest * precision.limit


def _widened(error: Error, terms: int, magnitude: Floats, absolute: float | Floats) -> Error:
    """The error with more magnitude, and more absolute error, than its layer shows."""
    extra = worst_relative(error, terms) * magnitude + absolute
    return replace(error, absolute=error.absolute + extra) if np.any(extra) else error
