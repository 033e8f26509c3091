"""sign (run(x') - run(x)) >= -tolerance on a box, where x' is x with one input raised.

In floating point a tolerance of zero is nearly always false by a rounding error.
"""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from analyses.claims.argument import MEAN_VALUE, AllOf, AnyOf, Argument, Claim, Lazy, Rule, Witness, only_refuting
from analyses.claims.builder import ClaimBuilder
from analyses.claims.deviation import Deviation
from analyses.claims.pairs import Pair, varying
from analyses.claims.slopes import derivative, gate_sizes, sloped
from analyses.claims.subject import Subject
from analyses.claims.terms import Box, term_of, times
from encoders.evaluate import output_values
from encoders.network import ZERO, Floats
from specs.formula import all_of, compare


def ideal_output(subject: Subject, output: int, points: Floats) -> Floats:
    """[rows, inputs] -> [rows]: the ideal network's output in float64, without its declared mean."""
    return output_values(sloped(subject, subject.network), points)[:, output] * float(subject.outputs.stds[output])


def present_box(subject: Subject, box: Box, axis: int) -> Box:
    """The box without the code for a missing value on one axis, since that is neither lower nor higher than any."""
    coding = subject.inputs.codings.get(axis)
    return [*box[:axis], (coding.missing.lowest, box[axis][1]), *box[axis + 1 :]] if coding and coding.missing else box


@dataclass
class Monotonicity:
    subject: Subject
    box: Box
    output: int
    axis: int
    sign: int
    tolerance: Fraction
    rounding: Fraction  # the part of the tolerance that one run may use
    deviation: Deviation | None  # None for a black box, and where the output jumps along the input
    negligible: Fraction | None = None  # if the tolerance excuses rounding alone: the ideal network's largest reversal
    gated: bool = True  # see `gate_sizes`

    @cached_property
    def argument(self) -> Argument:
        """By the mean value theorem, sign d ideal / d x_i >= -r / (the range of x_i) gives a reversal of at most r.

        Two copies do not tell rounding from a reversal of the ideal network, so with `negligible` they only refute.
        Where there is no slope, two copies of the ideal network do.
        """
        if self.deviation is None:
            return self.copies if self.negligible is None else AllOf((self.copies, self.ideal_copies))
        by_slope = self.deviation.chained(Rule(MEAN_VALUE, self.slope), {self.output: self.rounding})
        defined = self.pair.defined(by_slope)
        return AnyOf((defined, self.copies if self.negligible is None else only_refuting(self.copies)))

    @property
    def name(self) -> str:
        return self.subject.inputs.names[self.axis]

    @cached_property
    def pair(self) -> Pair:
        pair = varying(self.subject, self.box, [self.axis], {self.output: self.tolerance})
        rises = compare("<=", term_of(1 + self.axis), pair.second[self.axis])
        return replace(pair, constraint=rises, signs=(-self.sign,), rising=self.axis)

    @cached_property
    def copies(self) -> Claim:
        return replace(self.pair.copies, is_violation=self._is_violation, name=f"two copies along {self.name}")

    @cached_property
    def ideal_copies(self) -> Claim:
        """The ideal network reverses by no more than `negligible`."""
        pair = replace(self.pair, tolerances={self.output: self.negligible or Fraction()}, is_ideal=True)
        return replace(pair.copies, is_violation=self._is_violation, name=f"ideal copies along {self.name}")

    @cached_property
    def slope(self) -> Lazy:
        return Lazy(lambda: self.slope_claim)

    def _is_violation(self, witness: Witness) -> bool:
        """The runtime reverses by more than the tolerance, or at all where the ideal network does too."""
        if witness[self.axis] > witness[-1]:
            return False
        excess = self.pair.excess(witness)[self.output]
        if excess > 0 or self.negligible is None:
            return excess > 0
        points = np.array(self.pair.points(witness), dtype=float)
        before, after = self.sign * ideal_output(self.subject, self.output, points)
        return excess > -self.tolerance and float(before - after) > self.negligible

    @cached_property
    def slope_claim(self) -> Claim:
        """-sign (d ideal / d x_i) (the range of x_i) <= tolerance - 2 rounding, and <= `negligible`, on the box."""
        subject, box, network = self.subject, self.box, sloped(self.subject, self.subject.network)
        claims = ClaimBuilder(subject.inputs.names, subject.element_type)
        direction = np.full(len(box), ZERO)
        direction[self.axis] = claims.builder.constant("slope", [1.0])[0]
        gates = gate_sizes(network, self.axis, self.output, self.sign) if self.gated else None
        factored = self.deviation is not None and self.deviation.factored
        slopes = derivative(claims.builder, network, claims.builder.inputs, direction, gates, factored)
        slope = term_of(slopes[self.output])
        low, high = box[self.axis]
        length = high - low + (abs(low) + abs(high)) * Fraction(float(np.finfo(subject.element_type).eps))
        fall = times(-self.sign * length * subject.outputs.stds[self.output], slope)
        left = self.tolerance - 2 * self.rounding
        too_steep = claims.exceeds(fall, left if self.negligible is None else min(left, self.negligible))
        claim = claims.claim(all_of([claims.within(box), too_steep])).named(f"slope along {self.name}")
        return claim.restricted(subject.inputs.codings.without(self.axis))
