"""A model beside a compressed twin whose layers differ, with the change between them carried through their activations.

As in `slopes.difference`, f(z') = k f(z) + f'(c) (z' - k z) for some c between, where k = 1 or f is a ReLU and k > 0.
Here the twin's activation is replaced by that formula, and a backward pass cancels what the two runs share. The
formula is true of any two neurons, so a poor match can only lose a proof.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from analyses.claims.slopes import NAME, change_of_function, embed_all
from encoders.builder import NetworkBuilder
from encoders.network import EXACT, ZERO, Elementwise, Error, Layer, Network, Neurons
from encoders.spans import layer_spans


class Match(NamedTuple):
    """The operands of the twin's layer are about `factor` times those of the parent's."""

    parent: int
    twin: int
    factor: float


def can_match(one: Layer, other: Layer, factor: float) -> bool:
    if type(one) is not Elementwise or type(other) is not Elementwise:
        return False
    is_homogeneous = factor == 1 or (one.function == "relu" and 0 < factor < np.inf)
    return one.function == other.function and one.size == other.size and is_homogeneous


def beside(
    builder: NetworkBuilder,
    networks: tuple[Network, Network],
    inputs: tuple[Neurons, Neurons],
    matches: Sequence[Match],
) -> tuple[Neurons, Neurons]:
    """The outputs of the parent and of the twin, errors included."""
    parent, twin = networks
    own, by_layer = embed_all(builder, parent, inputs[0]), {match.twin: match for match in matches}
    renamed = np.full(twin.size, ZERO)
    renamed[twin.inputs] = inputs[1]
    builder.embed(replace(twin, layers=(), outputs=twin.inputs), inputs[1])  # for its input layer
    for index, (layer, span) in enumerate(layer_spans(twin)):
        operands, match = renamed[layer.operands], by_layer.get(index)
        if (
            match is None
            or match.parent < 0
            or not can_match(source := parent.layers[match.parent], layer, match.factor)
        ):
            renamed[span] = builder.add(replace(layer, operands=operands))
            continue
        assert isinstance(layer, Elementwise)
        before, factor = own[source.operands], match.factor
        gap = builder.combine(NAME, [(1.0, operands), (-factor, before)])
        change = change_of_function(builder, layer.function, (factor, before), gap)
        base = own[parent.starts[match.parent] : parent.starts[match.parent + 1]]
        if source.rounding is not EXACT:  # the formula needs f(z), which is near the parent's neuron
            base = builder.combine(NAME, [(1.0, base)], rounding=_doubled(source.rounding))
        renamed[span] = builder.combine(layer.name, [(factor, base), (1.0, change)], rounding=layer.rounding)
    return own[parent.outputs], renamed[twin.outputs]


def _doubled(error: Error) -> Error:
    """If |y - f| <= r |f| + a with r <= 1/2, then |y - f| <= 2 r |y| + 2 a."""
    assert np.max(error.relative) <= 1 / 2
    return Error(2 * error.relative, 2 * error.absolute)
