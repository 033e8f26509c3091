"""Finds the cases that need no search, because an operator's own range rules them out."""

import numpy as np

from encoders.blends import blends
from encoders.network import EXACT, Arithmetic, Network
from specs.query import Query


def guaranteed_cases(network: Network, query: Query, arithmetic: Arithmetic) -> list[list[int]]:
    """For each region. It is tried only where it can beat the searches: at a limit that is exact, or with gates."""
    layers = np.searchsorted(network.starts, network.outputs, side="right") - 1
    ends_exactly = any(index >= 0 and network.layers[index].rounding is EXACT for index in set(layers.tolist()))
    rows = (row for region in query.regions for case in region.cases for row in case)
    if not ((ends_exactly and any(row.strict for row in rows)) or blends(network)):
        return [[] for _ in query.regions]
    from analyses.proofs.guarantees import closed_cases
    from analyses.proofs.rules import Rules

    rules = Rules(network, arithmetic)
    with np.errstate(all="ignore"):
        return [closed_cases(rules, region) for region in query.regions]
