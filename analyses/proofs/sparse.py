"""The backward pass with default lines again, for wide layers whose neurons each depend on few others."""

import numpy as np
from scipy.sparse import csr_array

from analyses.proofs.enclosure import Enclosure
from analyses.proofs.lines import TINY
from encoders.network import Affine, Floats, Neurons

MOST_TERMS = 1 << 19


def neuron_bounds(known: Enclosure, boxes: np.ndarray, neurons: Neurons, top: int) -> Floats:
    """Lower bounds of each neuron and then of its negation, in a box that is sound."""
    lanes = 2 * len(neurons)
    signs = np.tile([1.0, -1.0], len(neurons)), neurons.repeat(2), np.arange(lanes + 1)
    bound = _least(known, boxes.repeat(2), csr_array(signs, shape=(lanes, known.rules.network.size)), top)
    return np.where(abs(bound) < 1e300, bound - TINY, -np.inf)


def _least(known: Enclosure, boxes: np.ndarray, terms: csr_array, top: int) -> Floats:
    lanes, constant = len(boxes), np.zeros(len(boxes))
    for index in range(top, -1, -1):
        if terms.nnz > MOST_TERMS and lanes > 1:
            halves = slice(lanes // 2), slice(lanes // 2, lanes)
            return constant + np.concatenate([_least(known, boxes[half], terms[half], index) for half in halves])
        step = known.rules.steps[index]
        layer, of_layer, terms = step.layer, terms[:, step.start :], terms[:, : step.start]
        lane, neuron = np.arange(lanes).repeat(np.diff(of_layer.indptr)), of_layer.indices.astype(np.intp)
        box, amount = boxes.take(lane), of_layer.data
        if isinstance(layer, Affine):
            groups, channels, width = layer.weights.shape
            operands = layer.operands.take(neuron // channels, axis=0)
            slopes = layer.weights.reshape(-1, width).take(neuron % (groups * channels), axis=0)
            error = known.error.take(box * known.rules.network.size + step.start + neuron)
            gain = amount * layer.bias.take(neuron) - abs(amount) * error
        else:
            lines = known.lines[index]
            lines = lines.reshape(2, len(lines[0]), -1).take(box * layer.size + neuron, axis=2)
            lines = np.where(amount < 0, lines[1], lines[0])
            operands, slopes, gain = layer.operands.take(neuron, axis=0), lines[:-1].T, amount * lines[-1]
        constant += np.bincount(lane, gain, lanes)
        # The sum merges the terms that name one neuron, and drops those that are zero.
        added = (amount[:, None] * slopes).ravel(), operands.ravel(), of_layer.indptr * slopes.shape[1]
        terms = terms + csr_array(added, shape=terms.shape)
    inputs = terms.tocoo()
    where, slope = (boxes[inputs.row], inputs.col), inputs.data
    gain = slope * np.where(slope > 0, known.low[where], known.high[where]) - abs(slope) * known.error[where]
    return constant + np.bincount(inputs.row, gain, lanes)
