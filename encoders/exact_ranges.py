"""Ranges in rational numbers through a network's last exact layers, such as a Clip. Float64 bounds pass its limits."""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from encoders.network import EXACT, Affine, Arithmetic, Elementwise, Network, layer_errors
from specs.query import Region, Row

MOST_DEPTH, MOST_TERMS = 6, 3

End = Fraction | float  # a float only if infinite


@dataclass(frozen=True)
class ExactRanges:
    network: Network
    arithmetic: Arithmetic
    known: Callable[[int], tuple[End, End]] = lambda neuron: (-math.inf, math.inf)  # bounds on each neuron

    def refute(self, row: Row, region: Region) -> bool:
        """Whether no run from the region whose values are all finite meets the row."""
        least: End = Fraction()
        for variable, coefficient in row.terms:
            if variable < (count := self.network.input_count):
                least += coefficient * (region.lower[variable], region.upper[variable])[coefficient < 0]
            else:
                least += coefficient * self._ends(int(self.network.outputs[variable - count]), 0)[coefficient < 0]
        return least >= row.bound if row.strict else least > row.bound

    def _ends(self, neuron: int, depth: int) -> tuple[End, End]:
        (low, high), starts = self.known(neuron), self.network.starts
        if depth == MOST_DEPTH or (index := bisect_right(starts, neuron) - 1) < 0:
            return low, high
        layer, at = self.network.layers[index], neuron - starts[index]
        if isinstance(layer, Elementwise) and layer.function == "relu":
            least, most = (max(end, Fraction()) for end in self._ends(int(layer.operands[at]), depth + 1))
            return max(low, least), min(high, most)
        is_exact = all(error is EXACT for error in layer_errors(layer, self.arithmetic))
        if not (isinstance(layer, Affine) and is_exact and layer.weights.shape[2] <= MOST_TERMS):
            return low, high
        position, channel = divmod(at, layer.weights.shape[1])
        least = most = Fraction(layer.bias[at])
        weights = layer.weights[position % len(layer.weights), channel].tolist()
        for operand, weight in zip(layer.operands[position].tolist(), weights, strict=True):
            if operand and weight:
                parts = [Fraction(weight) * end for end in self._ends(operand, depth + 1)]
                least, most = least + min(parts), most + max(parts)
        return max(low, least), min(high, most)
