"""What a proof must allow for in each layer of a network, under one arithmetic."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from analyses.proofs.lines import TINY
from encoders.network import (
    EXACT,
    Affine,
    Arithmetic,
    Elementwise,
    Floats,
    Layer,
    Network,
    Neurons,
    Staircase,
    layer_errors,
    opposite_pairs,
)
from encoders.precision import overflow_limit

CASE_ROWS = 4096  # a case's further rows are left out, which can only lose a proof
LARGEST = 1e100
INFLATION = 1 + 2.0**-20  # covers the rounding of the error terms themselves
FEEDS_RELU, FEEDS_CURVE = 1, 2
SPARSE_WIDTH, SPARSE_OPERANDS = 256, 8


@dataclass(frozen=True)
class Step:
    """A layer, its neurons and its errors."""

    layer: Layer
    start: int
    end: int
    relative: float
    per_term: float
    absolute: Floats | float
    limit: float
    signed: tuple[Floats, ...]  # an affine layer's positive and negative weights, as [G, K, C]
    faint_gain: float | None  # a dot product's error from operands that do not count as terms, by their reach

    @cached_property
    def opposites(self) -> Neurons:
        return self.start + opposite_pairs(self.layer)


class Share(NamedTuple):
    """Subtrees and leaves are dealt out in turn. A proof is checked once every share of a count has passed."""

    number: int = 0
    of: int = 1

    def takes(self, turns: Any) -> Any:
        return turns % self.of == self.number


WHOLE = Share()


def is_relu(layer: Layer) -> bool:
    return isinstance(layer, Elementwise) and layer.function == "relu"


class Rules:
    """`roundoff` bounds the relative float64 error of any sum that the checker forms. `steps` has each layer."""

    def __init__(self, network: Network, arithmetic: Arithmetic, deadline: float = math.inf) -> None:
        self.deadline = deadline
        self.network, self.arithmetic, self.starts = network, arithmetic, np.array(network.starts)
        self.variables, self.input_layer = network.variables, network.input_layer(arithmetic)
        operands = [layer.operands for layer in network.layers if isinstance(layer, Affine)]
        named = np.bincount(np.concatenate([[0], *(each.ravel() for each in operands)]))[1:].max(initial=0)
        repeats = np.bincount(self.variables)[1:].max(initial=2)
        roundings = max([2 * network.size + named + CASE_ROWS // 2 * repeats, *(each.shape[1] for each in operands)])
        # No term of any sum here passes through more than twice so many roundings, of 2^-53 each.
        self.roundoff = 2.0**-52 * int(roundings)
        self.limit = LARGEST if arithmetic == "real" else min(overflow_limit(network.element_type), LARGEST)
        self.steps = [self._step(layer, start) for layer, start in zip(network.layers, network.starts, strict=False)]
        # How many objectives share a backward pass: enough for BLAS, and few enough to stay small.
        self.lanes = int(np.clip((1 << 24) // max([2 * network.size, *(each.size for each in operands)]), 8, 1024)) & ~1

    def _step(self, layer: Layer, start: int) -> Step:
        rounding, slack = layer_errors(layer, self.arithmetic)
        absolute, signed = INFLATION * (rounding.absolute + slack.absolute), []
        faint_gain = None
        if isinstance(layer, Affine):
            if rounding.is_dot_product:
                faint_gain = 4 * float(abs(layer.weights).sum(axis=2).max())
            signed = [clip(layer.weights, 0.0).transpose(0, 2, 1) for clip in (np.maximum, np.minimum)]
            if layer.weights[abs(layer.weights) < TINY].any():  # only then can a weight times a bound underflow
                absolute = absolute + TINY
        relative = self.roundoff + INFLATION * float(np.max(rounding.relative + slack.relative))
        per_term = INFLATION * (rounding.per_term + slack.per_term)
        limit = LARGEST if layer.rounding is EXACT else self.limit
        return Step(layer, start, start + layer.size, relative, per_term, absolute, limit, tuple(signed), faint_gain)

    def layer_of(self, neurons: np.ndarray | int) -> np.ndarray:
        """-1 for the inputs."""
        return np.asarray(self.starts.searchsorted(neurons, side="right") - 1)

    def is_sparse_up_to(self, index: int) -> bool:
        """Which of the two backward passes is the faster. Either is right."""
        layers = self.network.layers[: index + 1]
        is_wide = self.steps[index].start >= SPARSE_WIDTH * len(layers)
        dense = sum(layer.size * width for layer in layers if (width := layer.operands[0].size) > SPARSE_OPERANDS)
        return is_wide and dense <= self.steps[index].start // SPARSE_OPERANDS

    def roles(self, free: np.ndarray) -> np.ndarray:
        """Which neurons a refresh bounds again, given the inputs that are free. Soundness does not depend on it."""
        varies, role = np.zeros(self.network.size, bool), np.zeros(self.network.size, np.uint8)
        varies[self.network.inputs] = free
        for step in self.steps:
            layer = step.layer
            moving = varies[layer.operands].reshape(len(layer.operands), -1)
            varies[step.start : step.end] = moving.any(axis=1).repeat(layer.size // len(moving))
            if is_relu(layer):
                role[layer.operands] |= FEEDS_RELU
            elif isinstance(layer, Staircase):
                role[layer.operands] |= FEEDS_CURVE
            elif not isinstance(layer, Affine):
                role[layer.operands[moving.all(axis=1)]] |= FEEDS_CURVE
        return role
