"""Two runs of one model with trees, which share what they compute from the same values.

A tree jumps at its thresholds. So two copies that each had a rounding error of their own could part ways at any test.
"""

from dataclasses import replace

import numpy as np

from analyses.claims.slopes import embed_all, reads_any
from analyses.claims.terms import Box, term_of
from analyses.proofs.rules import is_relu
from analyses.proofs.trees.intervals import enclose
from encoders.builder import NetworkBuilder
from encoders.directed import outward
from encoders.evaluate import weighted_sums
from encoders.network import ZERO, Affine, Ensemble, Network, Neurons, Staircase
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


def kept_order(network: Network, runs: tuple[Neurons, Neurons], axis: int, box: Box) -> Formula:
    """What follows for the trees' features if one input is no lower in the second run, and both runs are in the box.

    A scaling, a shift, a ReLU and a staircase each keep or reverse the order of two numbers, also when they round.
    """
    lower, upper = network.input_layer("model").bounds(*outward(*zip(*box, strict=True)))
    known = enclose(network, "model", lower[:, None], upper[:, None])
    counts = ((known.low != 0) | (known.high != 0)) * 1.0  # adding a zero changes nothing
    signs = np.zeros((network.size, 1))  # 1 for a neuron that is no lower in the second run, -1 for no higher
    signs[1 + axis] = 1.0
    features: set[int] = set()
    for layer, span in layer_spans(network):
        if isinstance(layer, Affine):
            is_single = weighted_sums(layer.weights != 0, layer.operands, counts) == 1
            signs[span] = is_single * weighted_sums(np.sign(layer.weights), layer.operands, signs * counts)
        elif isinstance(layer, Staircase) or is_relu(layer):
            signs[span] = signs[layer.operands]
        elif isinstance(layer, Ensemble):
            features.update(layer.operands.tolist())
    ordered = [neuron for neuron in sorted(features) if signs[neuron, 0] and neuron > network.input_count]
    return all_of(compare("<=" if signs[n, 0] > 0 else ">=", *(term_of(run[n]) for run in runs)) for n in ordered)
