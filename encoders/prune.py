"""Drops the neurons that nothing uses."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from encoders.network import Affine, Ensemble, Error, Layer, Network, Staircase
from encoders.spans import layer_spans

# The name of a layer that nothing reads and that always stays: no proof covers a run in which its operands are not
# finite. So they stay too, in any graph that the network becomes a part of.
GUARD = "values that must be finite"


def prune(network: Network) -> Network:
    """An affine layer loses whole positions and whole channels only, so that its weights stay shared."""
    used = np.zeros(network.size, bool)
    used[: network.starts[0]] = used[network.outputs] = True
    layers = []
    for layer, span in reversed(layer_spans(network)):
        wanted = used[span]
        wanted |= layer.name == GUARD
        if wanted.any():
            layers.append(layer if wanted.all() else narrow(layer, wanted))
            used[layers[-1].operands] = True
    if used.all():
        return network
    renamed = np.cumsum(used) - 1
    kept = tuple(replace(layer, operands=renamed[layer.operands]) for layer in reversed(layers))
    return replace(network, layers=kept, outputs=renamed[network.outputs])


def select_error(error: Error, index: NDArray) -> Error:
    """The error of some of a layer's neurons."""
    parts = error.relative, error.absolute
    if not any(map(np.ndim, parts)):
        return error
    relative, absolute = (part[index] if isinstance(part, np.ndarray) else part for part in parts)
    return replace(error, relative=relative, absolute=absolute)


def narrow(layer: Layer, used: NDArray[np.bool_]) -> Layer:
    """The part of the layer that covers `used`, which is widened in place to the neurons that stay."""
    if isinstance(layer, Staircase):
        return replace(layer, operands=layer.operands[used], thresholds=layer.thresholds[used])
    if isinstance(layer, Ensemble):
        return replace(layer, values=layer.values[:, used], rounding=select_error(layer.rounding, used))
    if not isinstance(layer, Affine):
        return replace(layer, operands=layer.operands[used], rounding=select_error(layer.rounding, used))
    groups, width, _ = layer.weights.shape
    grid = used.reshape(-1, groups, width)
    repeats, kept_groups, channels = grid.any(axis=(1, 2)), grid.any(axis=(0, 2)), grid.any(axis=(0, 1))
    positions = np.outer(repeats, kept_groups).ravel()
    used[:] = np.outer(positions, channels).ravel()
    weights = np.ascontiguousarray(layer.weights[kept_groups][:, channels])
    errors = select_error(layer.rounding, used), select_error(layer.slack, used)
    return Affine(layer.name, weights, layer.operands[positions], layer.bias[used], *errors)
