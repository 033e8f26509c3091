"""How far a run can be from the ideal network. A proof about the ideal network's slopes needs this beside it."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from analyses.claims.argument import AllOf, Argument, Claim, Lazy, Rule
from analyses.claims.builder import ClaimBuilder
from analyses.claims.slopes import difference, ideal
from analyses.claims.subject import Subject
from analyses.claims.terms import Box, outside, term_of, times
from encoders.network import ZERO, Network
from specs.formula import Linear, all_of, any_of

CHAINING = "chaining of tolerances"


@dataclass
class Deviation:
    subject: Subject
    network: Network  # one of the subject's
    box: Box
    factored: bool = True  # for the claims about slopes beside it: see `derivative`

    @cached_property
    def terms(self) -> tuple[ClaimBuilder, list[Linear]]:
        """run(x) - ideal(x) for each output, in its unit."""
        claims = ClaimBuilder(self.subject.inputs.names, self.subject.element_type)
        inputs, networks = claims.builder.inputs, (ideal(self.network), self.subject.at_arithmetic(self.network))
        _, change = difference(claims.builder, networks, (inputs, inputs), np.full(len(inputs), ZERO))
        return claims, [times(std, term_of(gap)) for std, gap in zip(self.subject.outputs.stds, change, strict=True)]

    def claim(self, limits: Mapping[int, Fraction]) -> Claim:
        """|run(x) - ideal(x)| <= limit on the box, for these outputs."""
        claims, deviations = self.terms
        too_far = any_of(outside(deviations[output], -limit, limit) for output, limit in limits.items())
        return claims.claim(all_of([claims.within(self.box), too_far])).named("rounding")

    def chained(self, about_ideal: Argument, limits: Mapping[int, Fraction]) -> Argument:
        """If ideal(x') - ideal(x) <= t - 2 d and |run - ideal| <= d, then run(x') - run(x) <= t, for d in `limits`."""
        return Rule(CHAINING, AllOf((about_ideal, Lazy(lambda: self.claim(limits)))))
