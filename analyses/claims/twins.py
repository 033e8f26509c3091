"""Two runs of one model with trees, which share what they compute from the same values.

A tree jumps at its thresholds. So two copies that each had a rounding error of their own could part ways at any test.
"""

from dataclasses import replace

import numpy as np

from analyses.claims.slopes import embed_all, reads_any
from analyses.claims.terms import term_of
from encoders.builder import NetworkBuilder
from encoders.evaluate import weighted_sums
from encoders.network import ZERO, Affine, Elementwise, Ensemble, Layer, Network, Neurons, Staircase
from encoders.spans import layer_spans
from specs.formula import Formula, all_of, compare


def embed_twice(builder: NetworkBuilder, network: Network, one: Neurons, other: Neurons) -> tuple[Neurons, Neurons]:
    """Append a run on each list of inputs, and return the new number of each of the network's neurons in each.

    A neuron whose operands are the same in both runs is the same in both.
    """
    first = embed_all(builder, network, one)
    second = np.concatenate([[ZERO], other, first[network.starts[0] :]])
    for layer, span in layer_spans(network):
        differs = reads_any(layer, first != second)
        second[span] = np.where(differs, builder.add(replace(layer, operands=second[layer.operands])), first[span])
    return first, second


def kept_order(network: Network, runs: tuple[Neurons, Neurons], axis: int) -> Formula:
    """What follows for the trees' features if one input is no lower in the second run, and the others are the same.

    A scaling, a shift, a ReLU and a staircase each keep or reverse the order of two numbers, also when they round.
    """
    signs = np.zeros(network.size)  # 1 for a neuron that is no lower in the second run, -1 for one that is no higher
    signs[1 + axis] = 1.0
    features: set[int] = set()
    for layer, span in layer_spans(network):
        signs[span] = _signs(layer, signs)
        features.update(layer.operands.tolist() if isinstance(layer, Ensemble) else ())
    ordered = [neuron for neuron in sorted(features) if signs[neuron] and neuron > network.input_count]
    return all_of(compare("<=" if signs[n] > 0 else ">=", *(term_of(run[n]) for run in runs)) for n in ordered)


def _signs(layer: Layer, signs: np.ndarray) -> np.ndarray:
    if isinstance(layer, Affine):
        terms = weighted_sums(layer.weights != 0, layer.operands, np.minimum(np.arange(len(signs)), 1.0)[:, None])
        return np.where(terms == 1, weighted_sums(np.sign(layer.weights), layer.operands, signs[:, None]), 0.0)[:, 0]
    if isinstance(layer, Elementwise) and (layer.function == "relu" or isinstance(layer, Staircase)):
        return np.asarray(signs[layer.operands])
    return np.zeros(layer.size)
