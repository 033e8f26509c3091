"""Closes cases by the ranges that operators guarantee: a Clip's limits exactly, and a gated state's by its corners."""

from fractions import Fraction
from itertools import product

import numpy as np

from analyses.proofs.cases import starting_bounds
from analyses.proofs.enclosure import Enclosure
from analyses.proofs.reader import Reader
from analyses.proofs.rules import Rules
from encoders.blends import Term, blends
from encoders.exact_ranges import ExactRanges
from encoders.network import Floats
from specs.errors import EvidenceError
from specs.query import Region


def closed_cases(rules: Rules, region: Region) -> list[int]:
    """Those with a row that the ranges of its variables refute. None where the model may overflow or be undefined."""
    known, blended = Enclosure(rules, *starting_bounds(rules, [region])), blends(rules.network)
    for index in range(len(rules.steps)):
        known.enclose(index)
        if term := blended.get(index):
            known.narrow((slice(None), term.neurons), *_corner_range(known, term))
    if not known.sound[0]:
        return []
    ranges = ExactRanges(
        rules.network, rules.arithmetic, lambda n: (Fraction(known.low[0, n]), Fraction(known.high[0, n]))
    )
    return [number for number, case in enumerate(region.cases) if any(ranges.refute(row, region) for row in case)]


def without_closed_cases(rules: Rules, region: Region, reader: Reader) -> Region:
    """Less the cases that a certificate lists, once they are seen to be closed."""
    listed = set(reader.integers("cases", 0, len(region.cases), len(region.cases)).tolist())
    if still_open := listed.difference(closed_cases(rules, region)):
        raise EvidenceError(f"the operators' ranges do not rule out case {min(still_open)}")
    return region.without(listed)


def _corner_range(known: Enclosure, top: Term) -> tuple[Floats, Floats]:
    """Each leaf is at one end throughout. A neuron's `error` also covers the roundoff of evaluating it here."""

    def ends(term: Term, is_high: dict[bytes, bool]) -> Floats:
        if not term.parts:
            return np.array([(known.high if is_high[term.leaves[0]] else known.low)[0, term.neurons]] * 2)
        parts = np.array([ends(part, is_high) for part in term.parts])  # [part, end, neuron]
        if term.weights is None:
            values = (parts[0][:, None] * parts[1]).reshape(4, -1)
        else:
            values = np.sort(parts * term.weights.T[:, None], axis=1).sum(axis=0) + term.bias
        error = known.error[0, term.neurons]
        return np.array([values.min(axis=0) - error, values.max(axis=0) + error])

    leaves = list(dict.fromkeys(top.leaves))
    corners = product((False, True), repeat=len(leaves))
    values = np.concatenate([ends(top, dict(zip(leaves, corner, strict=True))) for corner in corners])
    return values.min(axis=0), values.max(axis=0)
