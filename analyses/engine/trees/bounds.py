"""Interval bounds for a network with tree ensembles."""

import numpy as np

from analyses.proofs.trees.intervals import enclose
from encoders.evaluate import weighted_sums
from encoders.network import Affine, Arithmetic, Elementwise, Floats, Network
from encoders.spans import layer_spans


def interval_bounds(network: Network, arithmetic: Arithmetic, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """`low <= neuron <= high` [neurons] for all real inputs of a box; infinite if any may be undefined or overflow."""
    low, high = network.input_layer(arithmetic).bounds(lower, upper)
    known = enclose(network, arithmetic, low[:, None], high[:, None]).of_box(0)
    endless = np.full(network.size, np.inf)
    return (known.low, known.high) if known.is_defined else (-endless, endless)


def rounding_estimates(network: Network, arithmetic: Arithmetic, lower: Floats, upper: Floats) -> Floats:
    """About how far rounding can move each output, given the leaves reached. No proof rests on it."""
    errors = enclose(network, arithmetic, lower[:, None], upper[:, None]).error
    for layer, span in layer_spans(network):
        if isinstance(layer, Affine):
            errors[span] += weighted_sums(abs(layer.weights), layer.operands, errors)
        elif isinstance(layer, Elementwise):
            errors[span] += errors[layer.operands] * (0.25 if layer.function in ("sigmoid", "reciprocal") else 1.0)
    return np.nan_to_num(errors[network.outputs, 0], posinf=0.0)
