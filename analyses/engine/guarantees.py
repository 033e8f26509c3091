"""Finds the cases that need no search, because an operator's own range rules them out."""

from contextlib import suppress
from weakref import WeakKeyDictionary

import numpy as np

from encoders.blends import blends
from encoders.exact_ranges import ExactRanges
from encoders.network import Arithmetic, Network
from specs.query import Region

MOST_ROWS = 4096

_HAS_BLENDS: WeakKeyDictionary[Network, bool] = WeakKeyDictionary()  # thousands of regions may share a network


def _has_blends(network: Network) -> bool:
    if network not in _HAS_BLENDS:
        _HAS_BLENDS[network] = bool(blends(network))
    return _HAS_BLENDS[network]


def guaranteed_cases(network: Network, region: Region, arithmetic: Arithmetic) -> list[int]:
    """It costs a pass of the checker, so it is tried only for limits on single values, after a Clip or gates."""
    limits = [row for case in region.cases[:MOST_ROWS] for row in case if len(row.terms) == 1]
    limits = [row for row in limits[:MOST_ROWS] if row.terms[0][0] >= network.input_count]
    always = ExactRanges(network, arithmetic)
    with suppress(OverflowError), np.errstate(all="ignore"):
        if limits and (any(row.strict and always.refute(row, region) for row in limits) or _has_blends(network)):
            from analyses.proofs.guarantees import closed_cases
            from analyses.proofs.rules import Rules

            return closed_cases(Rules(network, arithmetic), region)
    return []
