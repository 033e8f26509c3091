"""Closes cases by the ranges that operators guarantee: a Clip's limits exactly, and a gated state's by its corners."""

from fractions import Fraction
from functools import cache
from itertools import product

import numpy as np

from analyses.proofs.cases import starting_bounds
from analyses.proofs.enclosure import Enclosure
from analyses.proofs.rules import CASE_ROWS, Rules, is_relu
from encoders.blends import Term, blends
from encoders.network import EXACT, Affine, Floats, layer_errors
from specs.query import Region, Row

EXACT_DEPTH, EXACT_TERMS = 8, 4


def closed_cases(rules: Rules, region: Region) -> list[int]:
    """Those with a row that the ranges of its variables refute. None where the model may overflow or be undefined."""
    known, blended = Enclosure(rules, *starting_bounds(rules, [region])), blends(rules.network)
    for index in range(len(rules.steps)):
        known.enclose(index)
        if term := blended.get(index):
            known.narrow((slice(None), term.neurons), *_corner_range(known, term))
    if not known.sound[0]:
        return []

    @cache
    def ends(neuron: int, depth: int) -> tuple[Fraction, Fraction]:
        """In rational numbers through the last layers that have no error, since float64 bounds pass a limit."""
        low, high = Fraction(known.low[0, neuron]), Fraction(known.high[0, neuron])
        if not depth or (index := int(rules.layer_of(neuron))) < 0:
            return low, high
        layer, at = rules.network.layers[index], neuron - rules.network.starts[index]
        if is_relu(layer):
            least, most = (max(end, Fraction()) for end in ends(int(layer.operands[at]), depth - 1))
        elif isinstance(layer, Affine) and layer.weights.shape[2] <= EXACT_TERMS and _is_exact(rules, layer):
            position, channel = divmod(at, layer.weights.shape[1])
            terms = zip(layer.operands[position], layer.weights[position % len(layer.weights), channel], strict=True)
            parts = [[Fraction(weight) * end for end in ends(int(operand), depth - 1)] for operand, weight in terms]
            least, most = (sum(map(pick, parts), Fraction(layer.bias[at])) for pick in (min, max))
        else:
            return low, high
        return max(low, least), min(high, most)

    def is_refuted(row: Row) -> bool:
        least = Fraction()
        for variable, coefficient in row.terms:
            if variable < len(region.lower):
                least += coefficient * (region.lower if coefficient > 0 else region.upper)[variable]
            else:
                least += coefficient * ends(int(rules.variables[variable]), EXACT_DEPTH)[coefficient < 0]
        return least >= row.bound if row.strict else least > row.bound

    return [number for number, case in enumerate(region.cases) if any(map(is_refuted, case[:CASE_ROWS]))]


def _is_exact(rules: Rules, layer: Affine) -> bool:
    return all(error is EXACT for error in layer_errors(layer, rules.arithmetic))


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
