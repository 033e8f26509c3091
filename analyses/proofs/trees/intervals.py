"""Interval arithmetic through a network with trees. Arrays are [neuron, box]."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from analyses.proofs.lines import TINY, function_range
from analyses.proofs.rules import INFLATION, LARGEST, is_relu
from encoders.evaluate import layer_values, weighted_sums
from encoders.functions import FUNCTIONS
from encoders.network import (
    EXACT,
    LEAF,
    Affine,
    Arithmetic,
    Elementwise,
    Ensemble,
    Floats,
    Layer,
    Network,
    layer_errors,
)
from encoders.precision import overflow_limit
from encoders.spans import layer_spans

ROUNDOFF = 2.0**-52
LIBRARY_ERROR = 2.0**-44  # of float64 functions such as exp
GRID, GRID_REACH = 2.0**12, 2.0**28  # sums of products of multiples of 1 / GRID are exact below GRID_REACH


@dataclass(frozen=True)
class Intervals:
    """`low <= neuron <= high`, and each neuron is within `error` of its layer's formula.

    A NaN stands for a value that may be undefined or overflow.
    """

    low: Floats
    high: Floats
    error: Floats

    @property
    def is_defined(self) -> bool:
        return not np.isnan(self.low + self.high).any()

    @property
    def is_empty(self) -> bool:
        return bool((self.low > self.high).any())

    def of_box(self, box: int) -> "Intervals":
        return Intervals(self.low[:, box], self.high[:, box], self.error[:, box])


def enclose(
    network: Network,
    arithmetic: Arithmetic,
    lower: Floats,
    upper: Floats,
    limits: Iterable[tuple[int, tuple[float, float]]] = (),
) -> Intervals:
    """Given the bounds [input, box] of the input neurons. `limits` confine some neurons to a range.

    Trees are bounded once, over the hull of the boxes.
    """
    low, high, error = np.zeros((3, network.size, lower.shape[1]))
    limit = LARGEST if arithmetic == "real" else min(overflow_limit(network.element_type), LARGEST)
    floor, ceiling = np.full((network.size, 1), -np.inf), np.full((network.size, 1), np.inf)
    for neuron, ends in limits:
        floor[neuron], ceiling[neuron] = max(floor[neuron, 0], ends[0]), min(ceiling[neuron, 0], ends[1])

    def store(span: slice, least: Floats, most: Floats, is_finite: np.ndarray) -> None:
        low[span] = np.where(is_finite, np.maximum(least, floor[span]), np.nan)
        high[span] = np.where(is_finite, np.minimum(most, ceiling[span]), np.nan)

    store(slice(1, network.starts[0]), lower, upper, np.maximum(-lower, upper) < limit)
    with np.errstate(all="ignore"):
        for layer, span in layer_spans(network):
            least, most, size, error[span] = layer_range(layer, arithmetic, low, high)
            store(span, least, most, size < (LARGEST if layer.rounding is EXACT else limit))
    return Intervals(low, high, error)


def layer_range(layer: Layer, arithmetic: Arithmetic, low: Floats, high: Floats) -> tuple[Floats, ...]:
    """The least and greatest value of each neuron, its magnitude and its error, given the bounds of the operands."""
    terms = layer.weights.shape[2] if isinstance(layer, Affine) else 0
    least, most, size, roundoff = _formula_range(layer, low, high)
    errors = layer_errors(layer, arithmetic)
    relative = INFLATION * np.reshape(sum(each.relative + each.per_term * terms for each in errors), (-1, 1))
    absolute = INFLATION * np.reshape(sum(each.absolute for each in errors), (-1, 1))
    error = relative * size + absolute
    # A function's relative error is that of its value, so that a small positive one stays positive.
    at_least, at_most = (abs(least), abs(most)) if isinstance(layer, Elementwise) else (size, size)
    share = relative + roundoff + (error > 0) * 4 * ROUNDOFF
    margin = absolute + TINY * ((share > 0) & (size > 0))
    return least - (share * at_least + margin), most + (share * at_most + margin), size, error


def _formula_range(layer: Layer, low: Floats, high: Floats) -> tuple[Floats, Floats, Floats, Floats | float]:
    """Without the layer's error: least, greatest, magnitude, and the share of it that float64 may have lost."""
    if isinstance(layer, Affine):
        return _affine_range(layer, low, high)
    if isinstance(layer, Ensemble):
        return _ensemble_range(layer, low[layer.operands].min(axis=1), high[layer.operands].max(axis=1))
    if not isinstance(layer, Elementwise):
        corners = np.array(
            [x[layer.operands[:, 0]] * y[layer.operands[:, 1]] for x in (low, high) for y in (low, high)]
        )
        least, most, roundoff = corners.min(axis=0), corners.max(axis=0), 2 * ROUNDOFF
    elif is_relu(layer) or layer.function not in FUNCTIONS:  # exact, and never falling
        least, most, roundoff = layer_values(layer, low), layer_values(layer, high), 0.0
    else:
        function, roundoff = FUNCTIONS[layer.function], LIBRARY_ERROR
        least, most = function_range(function, low[layer.operands], high[layer.operands])
        most = np.maximum(most, TINY) if function.never_zero else most
    return least, most, np.maximum(-least, most), roundoff


def _affine_range(layer: Affine, low: Floats, high: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """`W+ low + W- high + b <= z <= W+ high + W- low + b`. Copies, and small whole numbers, stay exact."""

    def sums(weights: np.ndarray, values: Floats) -> Floats:
        return weighted_sums(weights, layer.operands, values)

    def is_off_grid(values: Floats) -> Floats:
        return (values * GRID % 1 != 0) * 1.0

    positive, negative, bias = np.maximum(layer.weights, 0), np.minimum(layer.weights, 0), layer.bias[:, None]
    reach = np.maximum(abs(low), abs(high))
    size = sums(positive - negative, reach) + abs(bias)
    ones = np.ones((len(low), 1))
    inexact = sums(layer.weights != 0, is_off_grid(low) + is_off_grid(high)) + is_off_grid(bias)
    inexact += sums(is_off_grid(layer.weights), ones) + (size >= GRID_REACH)
    least, most = sums(positive, low) + sums(negative, high) + bias, sums(positive, high) + sums(negative, low) + bias
    # One operand, or its negative, plus a constant: that rounds once, by a share of the result.
    is_shift = (sums(layer.weights != 0, ones) == 1) & (sums(positive - negative, ones) == 1)
    shifting = 2 * ROUNDOFF * (is_shift & (inexact > 0) & (bias != 0))
    roundoff = (layer.weights.shape[2] + 4) * ROUNDOFF * (~is_shift & (inexact > 0))
    return least - shifting * abs(least), most + shifting * abs(most), size + TINY * (roundoff > 0), roundoff


def _ensemble_range(layer: Ensemble, low: Floats, high: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The sums of each tree's least and greatest leaf, among those whose tests can each be met."""
    is_reached, nodes = np.zeros(len(layer.feature), bool), layer.roots
    while len(nodes):
        is_reached[nodes] = True
        nodes = nodes[layer.feature[nodes] != LEAF]
        feature, threshold = layer.feature[nodes], layer.threshold[nodes]
        left = ~(low[feature] > threshold)
        nodes = np.append(layer.children[nodes[left], 0], layer.children[nodes[~left | (high[feature] > threshold)], 1])
        nodes = np.sort(nodes[~is_reached[nodes]])
        nodes = nodes[np.diff(nodes, prepend=-1) > 0]
    leaves = np.flatnonzero(is_reached & (layer.feature == LEAF))
    leaves = leaves[np.argsort(layer.tree[leaves], kind="stable")]
    starts = np.flatnonzero(np.diff(layer.tree[leaves], prepend=-1))
    least, most = (extreme.reduceat(layer.values[leaves], starts) for extreme in (np.minimum, np.maximum))
    sizes = np.maximum(abs(least), abs(most))
    additions = np.maximum(np.count_nonzero(sizes, axis=0) - 1, 0)
    size = np.where(np.isnan(low + high).any(), np.nan, sizes.sum(axis=0))
    return least.sum(axis=0)[:, None], most.sum(axis=0)[:, None], size[:, None], 2 * ROUNDOFF * additions[:, None]
