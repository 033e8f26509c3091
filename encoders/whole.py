"""Which neurons take only whole values, so that a comparison with them can keep clear of ties."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from encoders.network import EXACT, ZERO, Affine, Elementwise, Ensemble, Layer, Network, Neurons, Staircase
from specs.query import Query, Row

CLEARANCE = Fraction(1, 64)  # keeps a solver's solution off the row's boundary


class WholeNeurons:
    """Staircases, and what exact sums with whole weights, ReLUs and products make of them. `layers` may grow."""

    def __init__(self, input_count: int, layers: Sequence[Layer]) -> None:
        self._layers, self._seen, self._size = layers, 0, 1 + input_count
        self._flags = np.arange(self._size) == ZERO

    def __call__(self, x: Neurons) -> NDArray[np.bool_]:
        for layer in self._layers[self._seen :]:
            if (end := self._size + layer.size) > len(self._flags):
                self._flags = np.append(self._flags, np.zeros(end, bool))
            self._flags[self._size : end] = self._of_layer(layer)
            self._seen, self._size = self._seen + 1, end
        return self._flags[x]

    def _of_layer(self, layer: Layer) -> NDArray[np.bool_] | bool:
        if isinstance(layer, Staircase):
            return True
        if isinstance(layer, Ensemble):
            return False
        if layer.rounding is not EXACT or (isinstance(layer, Elementwise) and layer.function != "relu"):
            return False
        reads_whole = self._flags[layer.operands].reshape(len(layer.operands), -1).all(axis=1)
        if not isinstance(layer, Affine):
            return np.asarray(reads_whole)
        if layer.slack is not EXACT or not reads_whole.any() or (np.rint(layer.weights) != layer.weights).any():
            return False
        return np.asarray(reads_whole.repeat(layer.weights.shape[1]) & (np.rint(layer.bias) == layer.bias))


def without_ties(network: Network, query: Query) -> Query:
    """The same query, with `y < b` as `y <= ceil(b) - 1`, and a little clearance, where y is always whole.

    Bounds are rounded outward, so they could never refute `action < 0`.
    """
    if not network.jumps:
        return query
    is_whole = WholeNeurons(network.input_count, network.layers)(network.variables)

    def cleared(row: Row) -> Row:
        if not (row.strict and row.terms and all(is_whole[variable] for variable, _ in row.terms)):
            return row
        unit = Fraction(1, math.lcm(*(factor.denominator for _, factor in row.terms)))  # the sum is a multiple of it
        return replace(row, bound=(math.ceil(row.bound / unit) - 1 + CLEARANCE) * unit, strict=False)

    regions = (replace(each, cases=tuple(tuple(map(cleared, case)) for case in each.cases)) for each in query.regions)
    return replace(query, regions=tuple(regions)) if is_whole.any() else query
