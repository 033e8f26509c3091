"""|x'_i - x_i| <= reach_i for each input gives |run(x') - run(x)| <= tolerance for each output, on a box."""

from collections.abc import Mapping
from fractions import Fraction

import numpy as np

from analyses.claims.argument import MEAN_VALUE, Argument, Claim, Lazy, Rule
from analyses.claims.builder import ClaimBuilder
from analyses.claims.deviation import Deviation
from analyses.claims.pairs import Pair
from analyses.claims.slopes import gradients
from analyses.claims.subject import Subject
from analyses.claims.terms import Box, term_of, times
from encoders.directed import directed
from specs.formula import all_of, any_of, weighted_sum

ByIndex = Mapping[int, Fraction]


def nearby(subject: Subject, box: Box, reach: ByIndex, tolerances: ByIndex) -> Pair:
    """The claim's last inputs are the offsets x'_i - x_i of the inputs in `reach`."""
    second = [term_of(1 + index) for index in range(len(box))]
    for offset, index in enumerate(reach, 1 + len(box)):
        second[index] = weighted_sum([(1, second[index]), (1, term_of(offset))])
    offsets = [(-distance, distance) for distance in reach.values()]
    return Pair((subject, subject), [*box, *offsets], second, tolerances, limits=box)


def by_slopes(deviation: Deviation, reach: ByIndex, tolerances: ByIndex, rounding: ByIndex) -> Argument:
    """By the mean value theorem, |ideal(x') - ideal(x)| <= the largest sum_i reach_i |d ideal / d x_i| on the box.

    `rounding` is the part of each tolerance that one run may use.
    """
    slopes = Lazy(lambda: slope_claim(deviation, reach, tolerances, rounding))
    return deviation.chained(Rule(MEAN_VALUE, slopes), rounding)


def slope_claim(deviation: Deviation, reach: ByIndex, tolerances: ByIndex, rounding: ByIndex) -> Claim:
    """sum_i reach_i |d ideal / d x_i| <= tolerance - 2 rounding on the box, for each output."""
    limits = {output: tolerance - 2 * rounding[output] for output, tolerance in tolerances.items()}
    subject = deviation.subject
    claims = ClaimBuilder(subject.inputs.names, subject.element_type)
    builder, weights = claims.builder, directed(list(reach.values()), np.inf)
    too_steep = []
    found = gradients(builder, deviation.network, builder.inputs, [*limits], reach, deviation.factored)
    for output, gradient in zip(limits, found, strict=True):
        slopes = gradient[list(reach)]
        operands = np.append(builder.elementwise("slope", "relu", slopes), slopes)
        (change,) = builder.affine("slope", [np.append(2 * weights, -weights)], operands)  # |s| = 2 relu(s) - s
        too_steep.append(claims.exceeds(times(subject.outputs.stds[output], term_of(change)), limits[output]))
    claim = claims.claim(all_of([claims.within(deviation.box), any_of(too_steep)])).named("slopes")
    return claim.restricted(subject.inputs.codings.without(*reach))
