"""How far floating-point execution can stray from a network's value at given points."""

import numpy as np

from encoders.evaluate import tree_sums, weighted_sums
from encoders.functions import FUNCTIONS
from encoders.network import EXACT, Affine, Elementwise, Ensemble, Floats, Layer, Network, Staircase
from encoders.precision import overflow_limit, worst_relative
from encoders.spans import layer_spans

EVALUATION_ROUNDING = 2.0**-52  # of each float64 operation in `neuron_values`
# The worst case grows so fast with depth that it would excuse anything. So a gap is tolerated up to this multiple of
# what each layer's worst errors add up to when they are independent.
INDEPENDENT_MARGIN = 16


def deviations(network: Network, values: Floats, norm: int = 1) -> Floats:
    """For each neuron of `values` [B, size], a bound on its error. It is infinite in a row where any is.

    With `norm` 2 the errors of a sum's terms add in squares, which gives an estimate instead.
    """
    radii = neuron_deviations(network, values, norm)
    radii[~(np.isfinite(radii) & np.isfinite(values)).all(axis=1)] = np.inf
    return radii


def neuron_deviations(network: Network, values: Floats, norm: int = 1) -> Floats:
    """As `deviations`, but a value that is undefined or may overflow spoils only the neurons that depend on it."""
    centres = values.T
    radii, powers, reach = np.zeros_like(centres), np.zeros_like(centres), np.abs(centres)
    limit = overflow_limit(network.element_type)
    with np.errstate(all="ignore"):
        for layer, span in layer_spans(network):
            carried = _carried(layer, centres, powers, norm)
            if isinstance(layer, Affine):
                terms, errors = layer.operands.shape[1], [layer.rounding, layer.slack]
                magnitude = weighted_sums(np.abs(layer.weights), layer.operands, reach) + np.abs(layer.bias)[:, None]
            else:
                terms, errors, magnitude = 0, [layer.rounding], reach[span] + carried
            relative = sum(worst_relative(error, terms) for error in errors) + (terms + 4) * EVALUATION_ROUNDING
            absolute = sum(error.absolute for error in errors)
            radii[span] = carried + np.reshape(relative, (-1, 1)) * magnitude + np.reshape(absolute, (-1, 1))
            if layer.rounding is not EXACT:
                radii[span][magnitude > limit] = np.inf
            reach[span] += radii[span]
            powers[span] = radii[span] ** norm
    return radii.T


def _carried(layer: Layer, centres: Floats, powers: Floats, norm: int) -> Floats:
    """What the errors of its operands can do to a layer's formula. `powers` are those errors to the `norm`."""
    if isinstance(layer, Affine):
        return weighted_sums(np.abs(layer.weights) ** norm, layer.operands, powers) ** (1 / norm)
    centre, radius = centres.take(layer.operands, axis=0), powers.take(layer.operands, axis=0) ** (1 / norm)
    if isinstance(layer, Ensemble):
        return np.tile(np.where(tree_sums(layer, centre, radius)[1], np.inf, 0.0), (layer.size, 1))
    if not isinstance(layer, Elementwise):
        return (np.abs(centre) * radius[:, ::-1]).sum(axis=1) + radius[:, 0] * radius[:, 1]
    if isinstance(layer, Staircase):
        if norm != 1:  # a margin on the result cannot make up for a jump that the estimate fell short of
            radius = radius * INDEPENDENT_MARGIN
        least, most = (
            layer.values(np.nextafter(centre + side * radius, centre + 2 * side * radius).T) for side in (-1, 1)
        )
        return (most - least).T
    function = FUNCTIONS[layer.function]
    if function.period:
        return radius
    middle = function.value(centre)
    change = np.maximum(*(np.abs(function.value(centre + side * radius) - middle) for side in (-1, 1)))
    return np.where(function.pole & (radius >= np.abs(centre)), np.inf, change)
