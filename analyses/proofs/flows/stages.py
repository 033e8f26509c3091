"""A network rearranged for affine arithmetic: layers of one depth and kind become one stage, with dense weights."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from analyses.proofs.flows.zonotope import LARGEST, MOST_TERMS
from analyses.proofs.lines import TINY
from analyses.proofs.rules import INFLATION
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
)
from encoders.precision import overflow_limit
from encoders.spans import layer_spans

AFFINE, PRODUCT = "affine", "product"
MOST_NEURONS = MOST_TERMS - 2048  # the rest is for the symbols of the states

Placed = tuple[Layer, Neurons]  # a layer and its neurons


@dataclass(frozen=True)
class Stage:
    """`kind` of `weights @ neurons[sources] + bias`. For a product, that has the left operands and then the right."""

    kind: str  # AFFINE, PRODUCT or an elementwise function
    neurons: Neurons
    sources: Neurons
    picks: NDArray[np.intp]  # unless it is affine, each operand's place among the sources
    reads: list[tuple[int, Floats]]  # the weights on the whole of each earlier stage that has sources; 0 is the inputs
    copies: int | None  # the earlier stage whose neurons, in order, are exactly the operands
    signed: Floats  # [2 sources, 2 operands]: from the sources' lower and upper bounds to the operands'
    sizes: Floats  # [sources, operands]: the sum of the sizes of the weights
    counts: Floats  # likewise, their number
    bias: Floats
    thresholds: Floats  # of a staircase
    relative: Floats  # these three as in `Error`
    absolute: Floats
    per_term: Floats
    limit: Floats  # of a magnitude, past which execution may overflow


def stages(network: Network, arithmetic: Arithmetic) -> list[Stage]:
    """The last stage holds the outputs."""
    assert not network.rounds_inputs  # each model has its own layer for that
    assert not network.has_trees
    depth, groups = np.zeros(network.size, int), defaultdict[tuple[int, str], list[Placed]](list)
    for layer, span in layer_spans(network):
        depth[span] = 1 + depth[layer.operands].max()
        kind = layer.function if isinstance(layer, Elementwise) else AFFINE if isinstance(layer, Affine) else PRODUCT
        groups[depth[span.start], kind].append((layer, np.arange(span.start, span.stop)))
    count = len(network.outputs)
    outputs = Affine("outputs", np.ones((1, 1, 1)), network.outputs[:, None], np.zeros(count))
    groups[depth.max() + 1, AFFINE] = [(outputs, network.size + np.arange(count))]
    limit = LARGEST if arithmetic == "real" else min(overflow_limit(network.element_type), LARGEST)
    found: list[Stage] = []
    for (_, kind), layers in sorted(groups.items()):
        found.append(_stage(kind, layers, [network.inputs, *(each.neurons for each in found)], arithmetic, limit))
    return found


def _terms(kind: str, layers: Sequence[Placed]) -> tuple[NDArray[np.intp], Neurons, Floats, Floats]:
    """The row, the neuron and the weight of every term of the operands, and each row's bias."""
    if kind != AFFINE:
        operands = np.concatenate([layer.operands for layer, _ in layers]).T.ravel()
        return np.arange(len(operands)), operands, np.ones(len(operands)), np.zeros(len(operands))
    lengths, neurons, weights, biases = [], [], [], []
    for layer, _ in layers:
        assert isinstance(layer, Affine)
        groups, channels, width = layer.weights.shape
        lengths += [width] * layer.size
        neurons.append(layer.operands.repeat(channels, axis=0).ravel())
        weights.append(np.tile(layer.weights.ravel(), len(layer.operands) // groups))
        biases.append(layer.bias)
    rows = np.arange(len(lengths)).repeat(lengths)
    return rows, np.concatenate(neurons), np.concatenate(weights), np.concatenate(biases)


def _stage(
    kind: str, layers: Sequence[Placed], earlier: Sequence[Neurons], arithmetic: Arithmetic, limit: float
) -> Stage:
    rows, operands, weights, bias = _terms(kind, layers)
    sources, columns = np.unique(operands, return_inverse=True)

    def matrix(entries: Floats) -> Floats:
        flat = np.bincount(columns * len(bias) + rows, entries, len(sources) * len(bias))
        return flat.reshape(len(sources), len(bias)).astype(np.float64)

    positive, negative = matrix(np.maximum(weights, 0)), matrix(np.minimum(weights, 0))
    reads, copies = [], None
    for number, neurons in enumerate(earlier):
        if (read := np.isin(neurons, sources)).any():
            block = np.zeros((len(bias), len(neurons)))
            block[:, read] = (positive + negative)[np.searchsorted(sources, neurons[read])].T
            reads.append((number, block))
            copies = number if kind != AFFINE and np.array_equal(operands, neurons) else copies
    errors = np.concatenate([_errors(layer, arithmetic, limit) for layer, _ in layers], axis=1)
    errors[1] += TINY * weights[abs(weights) < TINY].any()  # only then can a weight times a bound underflow
    offsets = bias, np.concatenate([[], *(layer.thresholds for layer, _ in layers if isinstance(layer, Staircase))])
    signed = np.block([[positive, negative], [negative, positive]])
    neurons, counts = np.concatenate([neurons for _, neurons in layers]), matrix(np.ones(len(weights)))
    return Stage(kind, neurons, sources, columns, reads, copies, signed, positive - negative, counts, *offsets, *errors)


def _errors(layer: Layer, arithmetic: Arithmetic, limit: float) -> Floats:
    rounding, slack = layer_errors(layer, arithmetic)
    sums = [
        INFLATION * (getattr(rounding, part) + getattr(slack, part)) for part in ("relative", "absolute", "per_term")
    ]
    return np.array([np.broadcast_to(each, layer.size) for each in (*sums, LARGEST if rounding is EXACT else limit)])
