"""Where each part lies in a flat vector: a port among a model's inputs, or a layer among a network's neurons."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from encoders.network import Layer, Network


def consecutive(sizes: Iterable[int]) -> list[slice]:
    """Slices of these sizes, one after the other from 0."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def layer_spans(network: "Network") -> list[tuple["Layer", slice]]:
    """Each layer with its neurons, in topological order."""
    return [(layer, slice(*ends)) for layer, ends in zip(network.layers, pairwise(network.starts), strict=True)]
