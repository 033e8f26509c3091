"""Builds a network layer by layer. A tensor is an array of neuron numbers, so NumPy does all the reshaping."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from encoders.functions import WHOLE_THRESHOLDS
from encoders.network import EXACT, ZERO, Affine, Elementwise, Error, Layer, Network, Neurons, Product, Staircase
from encoders.prune import prune
from specs.errors import UnsupportedModel

MAX_NEURONS = 5_000_000
MAX_LAYERS = 50_000
MAX_OPERANDS = 50_000_000
ATTACK_ROOM = 8  # times the neurons and operands, for a network that is only differentiated


class NetworkBuilder:
    """Layers are exact unless they are given an `Error`, whose arrays follow the flattened result."""

    def __init__(
        self,
        input_count: int,
        element_type: type[np.floating] = np.float32,
        *,
        rounds_inputs: bool = True,
        room: int = 1,
    ) -> None:
        self.element_type, self._rounds_inputs, self._room = element_type, rounds_inputs, room
        self.layers: list[Layer] = []
        self.size = 1
        self._operand_count = 0
        self.inputs = self._allocate(input_count)

    def check_room(self, neurons: int, operands: int = 0) -> None:
        """Refuse a layer that would pass the limits, before its arrays exist."""
        for what, count, limit in (
            ("neurons", self.size + neurons, self._room * MAX_NEURONS),
            ("layers", len(self.layers), MAX_LAYERS),
            ("operands", self._operand_count + operands, self._room * MAX_OPERANDS),
        ):
            if count > limit:
                raise UnsupportedModel(f"the network has more than the limit of {limit:,} {what}")

    def add(self, layer: Layer) -> Neurons:
        """Append a layer and return its neurons."""
        self._operand_count += layer.operands.size
        if layer.size:
            self.layers.append(layer)
        return self._allocate(layer.size)

    def affine(
        self,
        name: str,
        weights: ArrayLike,
        x: Neurons,
        bias: ArrayLike = 0.0,
        *,
        rounding: Error = EXACT,
        slack: Error = EXACT,
    ) -> Neurons:
        """A matrix [C, K] applied to the last axis: [..., K] -> [..., C]."""
        matrix = np.ascontiguousarray(weights, np.float64)
        shape = (*x.shape[:-1], len(matrix))
        layer = Affine(name, matrix[None], x.reshape(-1, x.shape[-1]), _spread(bias, shape), rounding, slack)
        return self.add(layer).reshape(shape)

    def combine(
        self,
        name: str,
        terms: Sequence[tuple[ArrayLike, Neurons]],
        bias: ArrayLike = 0.0,
        *,
        rounding: Error = EXACT,
        slack: Error = EXACT,
    ) -> Neurons:
        """`sum(coefficient * x for coefficient, x in terms) + bias`, broadcast."""
        shape = np.broadcast_shapes(np.shape(bias), *(np.shape(part) for term in terms for part in term))
        self.check_room(int(np.prod(shape)))
        weights = np.stack([_spread(coefficient, shape) for coefficient, _ in terms], axis=-1)
        operands = np.stack([np.broadcast_to(x, shape).ravel() for _, x in terms], axis=-1)
        return self.add(Affine(name, weights[:, None], operands, _spread(bias, shape), rounding, slack)).reshape(shape)

    def constant(self, name: str, values: ArrayLike) -> Neurons:
        """Neurons with fixed values, one for each distinct value other than zero."""
        distinct, index = np.unique(values, return_inverse=True)
        neurons = np.full(len(distinct), ZERO)
        neurons[distinct != 0] = self.combine(name, [(0.0, np.array(ZERO))], distinct[distinct != 0])
        return neurons[index.ravel()].reshape(np.shape(values))

    def elementwise(self, name: str, function: str, x: Neurons, *, rounding: Error = EXACT) -> Neurons:
        return self.add(Elementwise(name, function, x.ravel(), rounding)).reshape(x.shape)

    def product(self, name: str, x: Neurons, y: Neurons, *, rounding: Error = EXACT) -> Neurons:
        self.check_room(np.broadcast(x, y).size)
        pairs = np.stack(np.broadcast_arrays(x, y), axis=-1)
        return self.add(Product(name, pairs.reshape(-1, 2), rounding)).reshape(pairs.shape[:-1])

    def step(self, name: str, x: Neurons, threshold: ArrayLike = 0.0, *, strict: bool = True) -> Neurons:
        """1 where x is above the threshold (or at it, unless `strict`), and 0 elsewhere, broadcast.

        A tie with the threshold is decided exactly. One inside an affine layer is lost to the bounds' roundoff.
        """
        self.check_room(np.broadcast(x, threshold).size)
        return self._staircase(name, "above" if strict else "at_least", x, threshold)

    def whole(self, name: str, x: Neurons, function: str = "round") -> Neurons:
        """x as a whole number: by "round" (ties to even), "floor" or "ceil"."""
        return self._staircase(name, function, x, WHOLE_THRESHOLDS[function])

    def select(self, name: str, condition: Neurons, chosen: Neurons, otherwise: Neurons) -> Neurons:
        """`chosen` where the condition is 1 and `otherwise` where it is 0, broadcast."""
        lead = self.combine(name, [(1.0, chosen), (-1.0, otherwise)]) if otherwise.any() else chosen
        return self.combine(name, [(1.0, otherwise), (1.0, self.product(name, condition, lead))])

    def maximum(self, name: str, x: Neurons) -> Neurons:
        """The largest along the last axis."""
        return self._extreme(name, x, 1.0)

    def minimum(self, name: str, x: Neurons) -> Neurons:
        """The smallest along the last axis."""
        return self._extreme(name, x, -1.0)

    def embed(self, network: Network, inputs: Neurons) -> Neurons:
        """Append a copy of `network` that reads `inputs`, and return its outputs.

        If it leaves the rounding to an input layer and reads this builder's inputs, they are rounded from now on.
        """
        if network.rounds_inputs and not self._rounds_inputs:
            self._rounds_inputs = bool(np.isin(inputs, self.inputs).any())
        added = np.arange(network.size - network.starts[0]) + self.size
        renamed = np.concatenate([[ZERO], np.reshape(inputs, network.input_count), added])
        for layer in network.layers:
            self.add(replace(layer, operands=renamed[layer.operands]))
        return renamed[network.outputs]

    def build(self, outputs: ArrayLike) -> Network:
        """The network, without the neurons that neither `outputs` nor a guard depend on."""
        flat = np.asarray(outputs, np.int64).ravel()
        return prune(Network(len(self.inputs), tuple(self.layers), flat, self.element_type, self._rounds_inputs))

    def _allocate(self, count: int) -> Neurons:
        self.check_room(count)
        self.size += count
        return np.arange(self.size - count, self.size)

    def _staircase(self, name: str, function: str, x: Neurons, threshold: ArrayLike) -> Neurons:
        x, thresholds = np.broadcast_arrays(x, np.asarray(threshold, np.float64))
        return self.add(Staircase(name, function, x.flatten(), thresholds=thresholds.flatten())).reshape(x.shape)

    def _extreme(self, name: str, x: Neurons, sign: float) -> Neurons:
        """A balanced tree of max(a, b) = a + relu(b - a). Each contender stays a sum of neurons until the end."""
        sums = x[..., None]  # [..., contender, term]: the first term plus `sign` times the others
        weights = np.ones(1)
        while (count := sums.shape[-2]) > 1:
            first, second = sums[..., 0::2, :], sums[..., 1::2, :]
            pairs = np.concatenate([second, first[..., : count // 2, :]], axis=-1)
            lead = self.affine(name, [sign * np.concatenate([weights, -weights])], pairs)
            gain = np.full((*first.shape[:-1], 1), ZERO)
            gain[..., : count // 2, :] = self.elementwise(name, "relu", lead)
            sums, weights = np.concatenate([first, gain], axis=-1), np.append(weights, sign)
        return x[..., 0] if len(weights) == 1 else self.affine(name, [weights], sums)[..., 0, 0]


def _spread(values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    return np.full(shape, values, np.float64).ravel()
