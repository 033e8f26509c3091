"""Evaluates a network, and its gradient, in float64 on a batch of inputs.

Inside, arrays are [neuron, row], so that gathering operands copies whole rows.
"""

import numpy as np

from encoders.functions import FUNCTIONS, WHOLE_THRESHOLDS
from encoders.network import LEAF, Affine, Elementwise, Ensemble, Floats, Layer, Network, Neurons, Staircase
from encoders.spans import layer_spans

GATHER_LIMIT = 1 << 21  # operand values gathered at once: a convolution's windows repeat each input many times


def neuron_values(network: Network, inputs: Floats) -> Floats:
    """[B, input_count] -> [B, size]. Undefined values are NaN."""
    values = np.empty((network.size, len(inputs)))
    values[0] = 0.0
    values[1 : network.starts[0]] = np.transpose(inputs)
    with np.errstate(all="ignore"):
        for layer, span in layer_spans(network):
            values[span] = layer_values(layer, values)
    return values.T


def output_values(network: Network, inputs: Floats) -> Floats:
    """[B, input_count] -> [B, outputs]."""
    return neuron_values(network, inputs)[:, network.outputs]


def input_gradient(network: Network, values: Floats, seeds: Floats) -> Floats:
    """The gradient [B, input_count] of `sum(seeds * values)`, where both are [B, size]."""
    values = np.ascontiguousarray(values.T)
    adjoints = np.array(seeds.T, dtype=np.float64, order="C")
    with np.errstate(all="ignore"):
        for layer, span in reversed(layer_spans(network)):
            pull_back(layer, values, adjoints[span], adjoints)
    return adjoints[1 : network.starts[0]].T


def layer_values(layer: Layer, values: Floats) -> Floats:
    """[size, B] -> [layer.size, B]."""
    if isinstance(layer, Affine):
        return weighted_sums(layer.weights, layer.operands, values) + layer.bias[:, None]
    if isinstance(layer, Staircase):
        return layer.values(values.take(layer.operands, axis=0).T).T
    if isinstance(layer, Elementwise):
        return FUNCTIONS[layer.function].value(values.take(layer.operands, axis=0))
    if isinstance(layer, Ensemble):
        return tree_sums(layer, values[layer.operands])[0]
    return values[layer.operands[:, 0]] * values[layer.operands[:, 1]]


def tree_sums(layer: Ensemble, features: Floats, radii: Floats | None = None) -> tuple[Floats, Floats]:
    """[F, B] -> the sums [C, B], and for each row whether a feature is within its radius of a threshold on the way."""
    rows = features.shape[1]
    sums, unsure = np.zeros((rows, layer.size)), np.zeros(rows, bool)
    step = max(1, GATHER_LIMIT // (len(layer.roots) * layer.size))
    for first in range(0, rows, step):
        block = np.arange(first, min(first + step, rows))
        nodes = np.tile(layer.roots, len(block))
        walking = np.flatnonzero(layer.feature[nodes] != LEAF)
        while len(walking):
            at, row = nodes[walking], first + walking // len(layer.roots)
            value = features[layer.feature[at], row]
            if radii is not None:
                unsure[row[abs(value - layer.threshold[at]) < radii[layer.feature[at], row]]] = True
            nodes[walking] = layer.children[at, (value > layer.threshold[at]).astype(np.int64)]
            walking = walking[layer.feature[nodes[walking]] != LEAF]
        sums[block] = layer.values[nodes].reshape(len(block), -1, layer.size).sum(axis=1)
    sums[np.isnan(features).any(axis=0)] = np.nan
    return sums.T, unsure


def weighted_sums(weights: Floats, operands: Neurons, values: Floats) -> Floats:
    """An affine layer without its bias: [size, B] -> [P * C, B]."""
    (groups, channels, width), rows = weights.shape, values.shape[1]
    sums = np.empty((len(operands), channels, rows))
    for part in _position_blocks(operands, groups, rows):
        named = operands[part].reshape(-1, groups, width)
        if channels == 1 and groups > 1:
            sums[part] = np.einsum("gk,qgkb->qgb", weights[:, 0], values.take(named, axis=0)).reshape(-1, 1, rows)
        else:  # positions that share weights share one matrix product
            products = weights @ values.take(named.transpose(1, 2, 0), axis=0).reshape(groups, width, -1)
            by_position = products.reshape(groups * channels, len(named), rows).swapaxes(0, 1)
            sums[part] = by_position.reshape(-1, channels, rows)
    return sums.reshape(-1, rows)


def _position_blocks(operands: Neurons, groups: int, rows: int) -> list[slice]:
    step = groups * max(1, GATHER_LIMIT // max(1, groups * operands.shape[1] * rows))
    return [slice(first, first + step) for first in range(0, len(operands), step)]


def pull_back(layer: Layer, values: Floats, incoming: Floats, adjoints: Floats) -> None:
    """One step of reverse-mode differentiation: add to the operands' `adjoints` what the layer's `incoming` give."""
    if isinstance(layer, Affine):
        (groups, channels, _), rows = layer.weights.shape, incoming.shape[1]
        by_position, weights = incoming.reshape(-1, channels, rows), layer.weights
        for part in _position_blocks(layer.operands, groups, rows):
            block = by_position[part].reshape(-1, groups, channels, rows)
            if channels == 1:
                amounts = weights.swapaxes(1, 2) * block
            else:
                products = block.transpose(1, 0, 3, 2).reshape(groups, -1, channels) @ weights
                amounts = products.reshape(groups, len(block), rows, -1).transpose(1, 0, 3, 2)
            _accumulate(adjoints, layer.operands[part], amounts)
    elif isinstance(layer, Staircase):
        if layer.function in WHOLE_THRESHOLDS:  # straight through a rounding; a step has no slope
            _accumulate(adjoints, layer.operands, incoming)
    elif isinstance(layer, Elementwise):
        slopes = FUNCTIONS[layer.function].derivative(values.take(layer.operands, axis=0))
        _accumulate(adjoints, layer.operands, incoming * slopes)
    elif not isinstance(layer, Ensemble):  # which is flat between its thresholds
        _accumulate(adjoints, layer.operands, incoming[:, None] * values[layer.operands[:, ::-1]])


def _accumulate(adjoints: Floats, neurons: Neurons, amounts: Floats) -> None:
    """`adjoints[neurons] += amounts`, where a neuron may be named many times."""
    neurons, rows = neurons.ravel(), adjoints.shape[1]
    if (neurons[1:] > neurons[:-1]).all():
        adjoints[neurons] += amounts.reshape(-1, rows)
    else:
        np.add.at(adjoints.reshape(-1), (neurons[:, None] * rows + np.arange(rows)).ravel(), amounts.ravel())
