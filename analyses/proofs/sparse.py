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
        layer, own, terms = step.layer, terms[:, step.start :].tocoo(), terms[:, : step.start]
        box, neuron, amount = boxes[own.row], own.col, own.data
        if isinstance(layer, Affine):
            position, channel = np.divmod(neuron, layer.weights.shape[1])
            operands, slopes = layer.operands[position], layer.weights[position % len(layer.weights), channel]
            gain = amount * layer.bias[neuron] - abs(amount) * known.error[box, step.start + neuron]
        else:
            lines = known.lines[index][(amount < 0).astype(int), :, box, neuron]
            operands, slopes, gain = layer.operands[neuron], lines[:, :-1], amount * lines[:, -1]
        constant += np.bincount(own.row, gain, lanes)
        places = own.row.repeat(slopes.shape[1]), operands.ravel()
        terms += csr_array(((amount[:, None] * slopes).ravel(), places), shape=terms.shape)
    inputs = terms.tocoo()
    where, slope = (boxes[inputs.row], inputs.col), inputs.data
    gain = slope * np.where(slope > 0, known.low[where], known.high[where]) - abs(slope) * known.error[where]
    return constant + np.bincount(inputs.row, gain, lanes)
