"""Finds sums of products that read one neuron twice, as a GRU's `(1 - z) n + z h` does.

Intervals take the two readings as independent. But such a sum is linear in each neuron, so its extremes are at corners.
"""

from dataclasses import dataclass

import numpy as np

from encoders.network import Affine, Network, Neurons, Product

MOST_LEAVES, MOST_DEPTH = 4, 8


@dataclass(frozen=True, eq=False)
class Term:
    """Neurons [n] of one layer. With `parts` they are the product of those or, with `weights` [n, parts], their sum."""

    neurons: Neurons
    parts: tuple["Term", ...] = ()
    weights: np.ndarray | None = None
    bias: np.ndarray | float = 0.0

    @property
    def leaves(self) -> list[bytes]:
        return [leaf for part in self.parts for leaf in part.leaves] or [self.neurons.tobytes()]

    @property
    def is_multilinear(self) -> bool:
        is_square = self.parts and self.weights is None and set(self.parts[0].leaves) & set(self.parts[1].leaves)
        return not is_square and all(part.is_multilinear for part in self.parts)

    @property
    def has_product(self) -> bool:
        return bool(self.parts) and (self.weights is None or any(part.has_product for part in self.parts))


def blends(network: Network) -> dict[int, Term]:
    """By layer."""
    found: dict[int, Term] = {}
    if not any(isinstance(layer, Product) for layer in network.layers):
        return found
    starts = np.array(network.starts)

    def term(neurons: Neurons, depth: int) -> Term:
        """A sum at depths 0 and 2, a product at depth 1, and below those only scalings, as in a hard gate."""
        index, last = starts.searchsorted([neurons.min(), neurons.max()], side="right") - 1
        if index < 0 or index != last or index in found or depth > MOST_DEPTH:
            return Term(neurons)
        layer, at = network.layers[index], neurons - starts[index]
        if depth == 1 and isinstance(layer, Product):
            return Term(neurons, tuple(term(column, 2) for column in layer.operands[at].T))
        shapes = [(1, 1)] if depth > 2 else [(1, 1), (1, 2)]
        if depth == 1 or not isinstance(layer, Affine) or layer.weights.shape[1:] not in shapes:
            return Term(neurons)
        parts = tuple(term(column, depth + 1) for column in layer.operands[at].T)
        return Term(neurons, parts, layer.weights[at % len(layer.weights), 0], layer.bias[at])

    for index, layer in enumerate(network.layers):
        if isinstance(layer, Affine) and layer.weights.shape[1:] == (1, 2):
            top = term(np.arange(*starts[index : index + 2]), 0)
            distinct = len(set(top.leaves))
            if distinct < len(top.leaves) and distinct <= MOST_LEAVES and top.has_product and top.is_multilinear:
                found[index] = top
    return found
